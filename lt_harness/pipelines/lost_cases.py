"""Finds the cases that head removes or shrinks. `ab` runs only head's, so each revision's are listed apart.

As a program, this lists the cases of the project that it is started in, as JSON in the file that is named first.
"""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from lt_harness.errors import Exit, UsageError
from lt_harness.run.discovery.entries import Entry, LaunchFileEntry
from lt_harness.run.discovery.name_filter import parse_name_filter
from lt_harness.run.discovery.suites import collect
from lt_harness.text import printable


@dataclass
class Outline:
    """An outline holds as much of a case as tells whether another one covers it."""

    name: str
    op: str
    form: str  # its inputs' shapes and dtypes, and its parameters; empty for a launch file
    elements: list[int]  # of each input, or of a launch file's largest tensor


@dataclass
class SuiteChanges:
    lost: dict[str, str]  # each case that was removed or shrunk, and how
    renamed: dict[str, str]  # the new name of each old one


def suite_changes(
    base: Sequence[Outline], head: Sequence[Outline], expression: str, names: Sequence[str]
) -> SuiteChanges:
    """Only a case that -k and --case choose can be lost."""
    matches = parse_name_filter(expression)
    in_head = {case.name: case for case in head}
    base_names = {case.name for case in base}
    base_ops, head_ops = ({case.op for case in side} for side in (base, head))
    newcomers: dict[str, list[Outline]] = {}
    for case in sorted(head, key=lambda case: case.elements):
        if case.name not in base_names:
            newcomers.setdefault(case.form, []).append(case)

    def is_renamed(old: Outline, new: Outline) -> bool:
        same_op = old.op == new.op or (old.op not in head_ops and new.op not in base_ops)
        return same_op and not _shrinking(old, new)

    lost, renamed = {}, {}
    for old in base:
        if old.name in in_head:
            how = _shrinking(old, in_head[old.name])
        elif successor := next((new for new in newcomers.get(old.form, []) if is_renamed(old, new)), None):
            newcomers[old.form].remove(successor)
            renamed[old.name], how = successor.name, ""
        else:
            how = "removed from these suites"
        if how and matches(f"{old.name} {old.op}") and (not names or old.name in names):
            lost[old.name] = how
    return SuiteChanges(lost, renamed)


def _shrinking(old: Outline, new: Outline) -> str:
    sizes = [(max(old.elements, default=0), max(new.elements, default=0))]
    if len(old.elements) == len(new.elements):
        sizes += zip(old.elements, new.elements, strict=True)
    return next((f"shrunk from {before:,} to {after:,} elements" for before, after in sizes if after < before), "")


def _outline(entry: Entry) -> Outline:
    if isinstance(entry, LaunchFileEntry):
        return Outline(entry.name, entry.op, "", [entry.largest_elements()])
    case = entry.case
    form = repr(([(tuple(item.shape), item.dtype.name) for item in case.inputs], sorted(case.params.items())))
    return Outline(case.name, case.op, form, [int(math.prod(item.shape)) for item in case.inputs])


def main(out: str, *targets: str) -> None:
    try:
        outlines = [asdict(_outline(entry)) for entry in collect(targets)]
    except UsageError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(Exit.USAGE)
    Path(out).write_text(json.dumps(outlines))


if __name__ == "__main__":
    main(*sys.argv[1:])
