"""Finds the kinds of finding that a report names. It carries their entries, since its reader may have no manual."""

import re

from lt_harness.reports.document import Report
from lt_harness.verdicts.kinds import FindingKind

TITLE = "What each kind of finding means"
# A stored result has its finding only as text, in which the kind ends the first line.
NAMED_KIND = re.compile(rf"(?<= \[)({'|'.join(FindingKind)})(?=\]$)", re.MULTILINE)


def kinds_in(report: Report) -> list[FindingKind]:
    named: set[str] = set()
    for section in report.sections:
        named.update(kind for callout in section.callouts for kind in NAMED_KIND.findall(callout.detail))
        for column in section.table.columns if section.table else ():
            named.update(kind for kind in FindingKind if kind_anchor(kind) in column.links)
    return [kind for kind in FindingKind if kind in named]


def kind_anchor(kind: str) -> str:
    return f"kind-{kind}"
