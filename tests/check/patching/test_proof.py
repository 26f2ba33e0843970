"""What the run of a patched copy must show, against a library that is only arithmetic."""

import pytest

from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.search.passes import audit_subject
from lt_harness.check.audit.trials import Ending, Row, Subject, Trial
from lt_harness.check.patching.proof import ProofJob, prove
from lt_harness.model.places import Place
from lt_harness.verdicts.findings import ExcusedWrap, Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched

SUBJECT = Subject("test", "test_op.py", (Row("test", {}, {}),))
HASH = ExcusedWrap("hash", Finding(FindingKind.UNSIGNED_WRAP, Place("op.cu", 7), ""))


def library(*excused):
    launch = Launched("dropout", Place("op.cu", 1), 1, 1, excused=excused)
    return lambda attempt: Trial(Ending.FINISHED, records=(launch,))


@pytest.mark.parametrize(("excused", "is_refused"), [((HASH,), False), ((), True)])
def test_an_edit_that_widens_a_hash_is_refused(excused, is_refused):
    job = ProofJob(audit_subject(SUBJECT, library(HASH), Limits()), [], lambda shown: True)
    assert ("meant to wrap" in prove(SUBJECT, library(*excused), Limits(), job, ()).objection) == is_refused
