"""Edits of source text. Every position is one in the user's own file, however many other edits there are."""

import difflib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import KernelId

_GRID_AXIS = re.compile(r"\bgrid\.([xyz]) is [1-9]")
_PARAMETER = re.compile(r"the parameter `(\w+)`")


class NoSafeEdit(Exception):
    """Its text tells the user why."""


@dataclass(frozen=True, order=True)
class Edit:
    file: str
    start: int  # in characters
    end: int
    text: str
    is_loose: bool = False  # the text needs brackets if another edit adds to its end


@dataclass(frozen=True)
class Flaw:
    """What the rules need to know of a finding. One line may have several, in different columns."""

    kind: FindingKind
    place: Place
    axis: int | None = None  # of a grid that is too long
    parameter: str = ""  # that an argument does not fit
    kernels: tuple[KernelId, ...] = field(default=(), compare=False)
    call: Place | None = field(default=None, compare=False)  # the launch

    @classmethod
    def of(cls, finding: Finding, place: Place, kernels: Iterable[KernelId], call: Place | None) -> "Flaw":
        axis, parameter = _GRID_AXIS.search(finding.headline), _PARAMETER.search(finding.headline)
        return cls(
            finding.kind,
            plain_place(place),
            "xyz".index(axis[1]) if axis else None,
            parameter[1] if parameter else "",
            tuple(kernels),
            call,
        )


def plain_place(place: Place) -> Place:
    """Drops its callers. Releases of Triton differ in their columns, so in Python it is its expression's start."""
    start = place.span if place.span and place.file.endswith(".py") else place
    return Place(place.file, start.line, start.column)


@dataclass
class Change:
    """The edits that stand or fall together."""

    place: Place  # of the main one
    summary: str
    edits: list[Edit]
    flaws: list[Flaw]
    wide_tensor: str = ""  # the parameter of a Triton kernel that now gets an int64 tensor


@dataclass
class Candidate:
    """One way to mend the flaws of one function."""

    approach: str
    changes: list[Change]
    left: dict[Flaw, str] = field(default_factory=dict)  # why each of these has no edit

    @property
    def edits(self) -> frozenset[Edit]:
        return frozenset(edit for change in self.changes for edit in change.edits)


def overlap(edits: Iterable[Edit]) -> bool:
    return any(a.file == b.file and b.start < a.end for a, b in itertools.pairwise(sorted(set(edits))))


def _in_order(edits: Iterable[Edit]) -> list[tuple[Edit, str]]:
    ordered = sorted(set(edits))
    additions = {edit.start for edit in ordered if edit.start == edit.end}
    return [(edit, f"({edit.text})" if edit.is_loose and edit.end in additions else edit.text) for edit in ordered]


def applied(text: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for edit, new in _in_order(edits):
        pieces += [text[position : edit.start], new]
        position = edit.end
    return "".join([*pieces, text[position:]])


def offset_before(offset: int, edits: Iterable[Edit]) -> int:
    """Returns where an offset of the edited text lay before. New text lies where its edit starts."""
    shift = 0
    for edit, new in _in_order(edits):
        if offset < edit.start + shift:
            break
        if offset < edit.start + shift + len(new):
            return edit.start
        shift += len(new) - (edit.end - edit.start)
    return offset - shift


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, it agrees with compilers and git about form feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def differences(file: str, old: str, new: str) -> list[Edit]:
    """Returns edits of whole lines that turn one text into the other."""
    before, after = lines_of(old), lines_of(new)
    starts = [0, *itertools.accumulate(map(len, before))]
    return [
        Edit(file, starts[first], starts[last], "".join(after[new_first:new_last]))
        for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, before, after, False).get_opcodes()
        if tag != "equal"
    ]


def unified_diff(file: str, old: str, new: str, context: int = 3) -> str:
    """It has no `diff --git` line, with which git would take its paths from the top of the repository."""
    end = "\t" if " " in file else ""
    lines = difflib.unified_diff(lines_of(old), lines_of(new), f"a/{file}{end}", f"b/{file}{end}", n=context)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
