"""What an entry of the file of accepted findings covers, and what an update may change."""

import tomllib
from pathlib import Path

import pytest

from lt_harness.check.audit.accepted import AcceptedFile
from lt_harness.check.audit.outcome import Audit, AuditedFinding, AuditedKernel, State
from lt_harness.check.audit.results import FailingCall, Reach, SubjectResult
from lt_harness.check.audit.selection import Selection
from lt_harness.errors import UsageError
from lt_harness.model.places import Place
from lt_harness.units import GIB
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import KernelId

# As the first release wrote it, with none of the optional keys.
OLD_FILE = """# Findings and gaps that `lt-harness audit --accepted` lets pass. Give each its reason.
[[finding]]
file = "op.py"
kernel = "gate"
kind = "signed-overflow"
source = "x += row * stride"
reason = "too large"

[[gap]]
file = "op.py"
kernel = "unused"
state = "not-reached"
reason = "for another card"

[[test]]
name = "tests/test_op.py::test_shards"
reason = "needs NCCL"
"""
NO_NCCL = "RuntimeError at tests/test_op.py:4: no NCCL in /env/lib for 2 ranks"
WRONG = "AssertionError at tests/test_op.py:9: Tensor-likes are not close!"
ALL = Selection(("tests",))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tests/more").mkdir(parents=True)
    files = {"op.py": "x += row * stride", "tests/test_op.py": "", "tests/more/test_b.py": "", "a.toml": OLD_FILE}
    for name, text in files.items():
        Path(name).write_text(text)


def audited(nbytes=16 * GIB, reason=NO_NCCL, **states):
    gate = KernelId("op.py", "gate")
    finding = Finding(FindingKind.SIGNED_OVERFLOW, Place("op.py", 1), "it fails")
    call = FailingCall("test", "rows", 1, nbytes, {}, finding, None, "")
    states = {"gate": State.FAULT if nbytes else State.CLEAN, "unused": State.NOT_REACHED} | states
    test = SubjectResult("tests/test_op.py::test_shards", "tests/test_op.py", "failed" if reason else "", reason)
    test.reaches = [Reach(gate, 1)]
    kernels = [AuditedKernel(KernelId("op.py", name), 1, state) for name, state in states.items()]
    kernels[0].tests = [test.name]
    return Audit([AuditedFinding([gate], [call])] if nbytes else [], kernels, [test])


def verdict(audit):
    AcceptedFile(Path("a.toml"), may_be_missing=False).apply(audit, ALL)
    return audit.verdict


def update(audit, selection=ALL):
    Path("a.toml").write_text(AcceptedFile(Path("a.toml"), may_be_missing=True).update(audit, selection))
    return tomllib.loads(Path("a.toml").read_text())


def test_an_old_file_accepts_what_it_did_but_no_wrong_result():
    assert verdict(audited()) == "clean"
    assert verdict(wrong := audited(reason=WRONG)) == "inconclusive" and "not close" in wrong.notes[0]


def test_an_update_adds_the_details_and_keeps_the_reasons():
    file = update(audited())
    assert (file["finding"][0]["bytes"], file["finding"][0]["reason"]) == (16 * GIB, "too large")
    assert file["test"][0]["problem"] == "failed: RuntimeError: no NCCL in * for * ranks"
    assert file["paths"] == ["tests"] and update(audited(nbytes=8 * GIB)) == file


def test_a_finding_is_new_again_once_it_needs_far_less_memory():
    update(audited())
    assert verdict(audited(nbytes=6 * GIB)) == "clean"
    assert verdict(small := audited(nbytes=GIB)) == "fault" and "16.0 GiB then, and 1.0 GiB now" in small.notes[0]
    (entry,) = update(audited(nbytes=GIB))["finding"]
    assert entry["bytes"] == GIB and entry["reason"].startswith("not reviewed yet")


def test_an_entry_covers_only_the_problem_that_was_accepted():
    update(audited())
    assert verdict(audited(reason="RuntimeError at tests/test_op.py:40: no NCCL in /opt/lib for 8 ranks")) == "clean"
    assert verdict(audited(reason="RuntimeError at tests/test_op.py:4: shapes differ")) == "inconclusive"
    assert update(audited(reason=WRONG))["test"][0]["reason"] == "not reviewed yet; before it changed: needs NCCL"
    assert verdict(audited(reason=WRONG)) == "clean"


@pytest.mark.parametrize("has_paths", [False, True])
@pytest.mark.parametrize(
    "part",
    [Selection(("tests",), "plain"), Selection(("tests/test_op.py::test_shards[1]",)), Selection(("tests/more",))],
)
def test_an_audit_of_some_tests_changes_only_what_it_audited(part, has_paths):
    before = update(audited()) if has_paths else tomllib.loads(OLD_FILE)
    audit = audited(nbytes=0, reason="", other=State.NOT_REACHED)
    audit.tests = [] if part.has_all_rows else audit.tests
    assert update(audit, part) == before and "1 kernel that it did not reach" in audit.notes[0]
    whole = update(audited(nbytes=0, reason="", other=State.NOT_REACHED))
    assert not whole.get("finding") and not whole.get("test")
    assert [entry["kernel"] for entry in whole["gap"]] == ["unused", "other"]


def test_a_project_may_always_audit_the_same_part_of_its_tests():
    Path("a.toml").unlink()
    part = Selection(("tests/more",))
    update(audited(), part)
    assert len(update(audited(other=State.NOT_REACHED), part)["gap"]) == 2


@pytest.mark.parametrize("text", [OLD_FILE + "bytes = 1", OLD_FILE + "problem = 1", "paths = 'tests'"])
def test_a_wrong_optional_key_is_named(text):
    Path("a.toml").write_text(text)
    with pytest.raises(UsageError, match=r"may have problem|list of texts"):
        AcceptedFile(Path("a.toml"), may_be_missing=False)
