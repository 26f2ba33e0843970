"""Says which rule mends which kind of finding, and what each proposes. All of this reads only the source."""

import ast
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from lt_harness.check.patching.cpp import grids as cuda_grids
from lt_harness.check.patching.cpp import launchers
from lt_harness.check.patching.cpp import syntax as cpp
from lt_harness.check.patching.cpp.integers import integer_candidates
from lt_harness.check.patching.cpp.names import Names, function_at
from lt_harness.check.patching.edits import Candidate, Flaw, NoSafeEdit, overlap
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton import accesses, grids
from lt_harness.check.patching.triton import syntax as python
from lt_harness.check.patching.triton.widening import widening_candidates
from lt_harness.check.patching.triton.widths import NARROW_TYPES, Widths, type_argument
from lt_harness.model.places import Place
from lt_harness.model.python_names import last_name
from lt_harness.verdicts.kinds import FindingKind


class Rule(Enum):
    WIDEN = auto()
    WIDEN_TENSOR = auto()
    WIDEN_PARAMETER = auto()
    LONG_GRID = auto()
    SHORT_GRID = auto()
    BOUNDS = auto()
    NONE = auto()


_RULES = {
    FindingKind.SIGNED_OVERFLOW: Rule.WIDEN,
    FindingKind.UNSIGNED_WRAP: Rule.WIDEN,
    FindingKind.NARROWING: Rule.WIDEN,
    FindingKind.DOES_NOT_COMPILE: Rule.WIDEN,
    FindingKind.COUNTER_OVERFLOW: Rule.WIDEN_TENSOR,
    FindingKind.ARGUMENT: Rule.WIDEN_PARAMETER,
    FindingKind.UNWRITTEN: Rule.SHORT_GRID,
    FindingKind.OUT_OF_BOUNDS: Rule.BOUNDS,
}
_OF_LAUNCHES = (Rule.WIDEN_PARAMETER, Rule.LONG_GRID, Rule.SHORT_GRID)


class Target(NamedTuple):
    """The flaws of one function that one rule mends are mended together."""

    file: str
    function: str
    rule: Rule
    line: int = 0  # of the function, which may have namesakes


def target_of(texts: ProjectTexts, flaw: Flaw) -> Target:
    file, rule = flaw.place.file, Rule.LONG_GRID if flaw.axis else _RULES.get(flaw.kind, Rule.NONE)
    if rule in _OF_LAUNCHES and len(flaw.kernels) == 1:
        return Target(*flaw.kernels[0], rule)
    try:
        texts.require_editable(file)
        source = texts.read(file)
        if is_cpp(texts, flaw.place):
            found = function_at(cpp.parsed(source), source.offset_of(flaw.place))
            return (
                Target(file, found.name.text, rule, source.place(found.name.start).line)
                if found
                else Target(file, "", rule)
            )
        if function := python.parsed(source).function_at(flaw.place.line):
            is_stored = flaw.kind is FindingKind.NARROWING and _is_narrowed_by_a_store(
                python.parsed(source), function, flaw
            )
            return Target(file, function.name, Rule.WIDEN_TENSOR if is_stored else rule, function.lineno)
    except NoSafeEdit:
        pass  # `candidates` gives the reason
    return Target(file, "", rule, flaw.place.line)


def is_cpp(texts: ProjectTexts, place: Place) -> bool:
    if not place.file.endswith(".py"):
        return True
    source = texts.read(place.file)
    return any(source.offset_of(place) in span for span in cpp.cuda_strings(source))


def _is_narrowed_by_a_store(file: python.PythonFile, function: ast.FunctionDef, flaw: Flaw) -> bool:
    access = accesses.access_at(Widths(file, function), flaw)
    calls = [
        each for each in python.nodes_of(function, ast.Call) if each.lineno <= flaw.place.line <= (each.end_lineno or 0)
    ]
    has_cast = any(last_name(type_argument(each)) in NARROW_TYPES for each in calls)
    return access is not None and last_name(access) != "load" and not has_cast


def candidates(texts: ProjectTexts, target: Target, flaws: Sequence[Flaw]) -> list[Candidate]:
    """Returns at least one, which may have no edit. Those that mend most with the fewest edits come first."""
    try:
        if target.rule is Rule.NONE:
            is_refusal = flaws[0].kind is FindingKind.LAUNCH_LIMIT
            what = "a refused launch, unless its grid is too long on y or z" if is_refusal else "this kind of finding"
            raise NoSafeEdit(f"no edit is known for {what}")
        texts.require_editable(flaws[0].place.file)
        propose = _for_cpp if is_cpp(texts, flaws[0].place) else _for_triton
        found = [each for each in propose(texts, target, flaws) if not overlap(each.edits)]
        for edit in (edit for each in found for edit in each.edits):
            texts.require_editable(edit.file)
        if not found:
            raise NoSafeEdit("its edits would overlap")
    except NoSafeEdit as reason:
        return [Candidate("", [], dict.fromkeys(flaws, str(reason)))]
    is_widening = target.rule is Rule.WIDEN
    return sorted(found, key=lambda each: (len(each.left), len(each.changes) if is_widening else 0))


def _for_triton(texts: ProjectTexts, target: Target, flaws: Sequence[Flaw]) -> list[Candidate]:
    match target.rule:
        case Rule.LONG_GRID:
            return grids.long_grid_candidates(texts, flaws)
        case Rule.SHORT_GRID:
            return grids.short_grid_candidates(texts, flaws)
        case Rule.WIDEN_PARAMETER:
            return accesses.parameter_candidates(texts, flaws)
    file = python.parsed(texts.read(target.file))
    function = file.function_at(flaws[0].place.line)
    if function is None or not function.decorator_list:
        raise NoSafeEdit("the line is not in a Triton function")
    widths = Widths(file, function)
    if target.rule is Rule.WIDEN_TENSOR:
        return accesses.buffer_candidates(texts, widths, flaws)
    return accesses.mask_candidates(widths, flaws) if target.rule is Rule.BOUNDS else widening_candidates(widths, flaws)


def _for_cpp(texts: ProjectTexts, target: Target, flaws: Sequence[Flaw]) -> list[Candidate]:
    names, file = Names(texts), cpp.parsed(texts.read(flaws[0].place.file))
    match target.rule:
        case Rule.LONG_GRID:
            return cuda_grids.long_grid_candidates(names, file, flaws)
        case Rule.SHORT_GRID:
            return cuda_grids.short_grid_candidates(names, file, flaws)
        case Rule.BOUNDS:
            return launchers.shared_memory_candidates(names, file, flaws)
        case Rule.WIDEN_TENSOR:
            raise NoSafeEdit("the counter's type is that of a buffer, which may be part of the library's interface")
    return [*launchers.dispatch_candidates(names, file, flaws), *integer_candidates(names, file, flaws)]


def by_target(texts: ProjectTexts, flaws: Iterable[Flaw]) -> dict[Target, list[Flaw]]:
    grouped: dict[Target, list[Flaw]] = {}
    for flaw in dict.fromkeys(flaws):
        grouped.setdefault(target_of(texts, flaw), []).append(flaw)
    return grouped
