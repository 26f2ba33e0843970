"""Chooses which expressions of a Triton function to cast, so that its faulty operations have 64 bits."""

import ast
import itertools
from collections.abc import Callable, Sequence
from enum import StrEnum

from lt_harness.check.patching.edits import Candidate, Change, Flaw, NoSafeEdit
from lt_harness.check.patching.triton.casts import casting, describe_cast
from lt_harness.check.patching.triton.syntax import nodes_of
from lt_harness.check.patching.triton.variables import Assignment
from lt_harness.check.patching.triton.widths import (
    DIVIDING,
    GROWING,
    HINTS,
    NARROW_TYPES,
    ValueOrigin,
    Widths,
    cast_operand,
    operands,
    sources,
    type_argument,
)
from lt_harness.model.python_names import last_name
from lt_harness.verdicts.kinds import FindingKind

Casts = frozenset[ast.expr]
_DEEPEST = 8  # assignments between an index's birth and its use


class Approach(StrEnum):
    BELOW_DIVISION = "widen the index as early as adds no 64-bit division"
    BIRTH = "widen the index where it is born"
    OPERAND = "widen an operand of each faulty operation"


def widening_candidates(widths: Widths, flaws: Sequence[Flaw]) -> list[Candidate]:
    return [_Widening(widths, approach).candidate(flaws) for approach in Approach]


class _Widening:
    def __init__(self, widths: Widths, approach: Approach) -> None:
        self._widths, self._file, self._approach = widths, widths.file, approach

    def candidate(self, flaws: Sequence[Flaw]) -> Candidate:
        candidate = Candidate(self._approach, [])
        groups: list[list[ast.expr]] = []  # each has the casts that one operation needs
        faulty: dict[Flaw, list[ast.expr]] = {}
        for flaw in sorted(flaws, key=lambda flaw: (flaw.place.line, flaw.place.column)):
            try:
                nodes, more = self._faulty_nodes(flaw), list(groups)
                for node in nodes:
                    if not self._widths.is_wide(node, _union(more)):
                        more.append(self._casts_for(node, _union(more)))
                faulty[flaw], groups = nodes, more
            except NoSafeEdit as reason:
                candidate.left[flaw] = str(reason)

        everything = [node for nodes in faulty.values() for node in nodes]
        for group in list(groups):  # a later cast, nearer to the index's birth, may have made it needless
            rest = [each for each in groups if each is not group]
            if all(self._widths.is_wide(node, _union(rest)) for node in everything):
                groups = rest
        for group in groups:
            alone, others = frozenset(group), _union([each for each in groups if each is not group])
            served = [
                flaw
                for flaw, nodes in faulty.items()
                if any(self._widths.is_wide(node, alone) or not self._widths.is_wide(node, others) for node in nodes)
            ]
            is_unsigned = any(flaw.kind is FindingKind.UNSIGNED_WRAP for flaw in served)
            edits = [edit for node in group for edit in casting(self._widths, node, is_unsigned)]
            candidate.changes.append(
                Change(self._file.place(group[0]), describe_cast(self._widths, group[0]), edits, served)
            )
        return candidate

    def _faulty_nodes(self, flaw: Flaw) -> list[ast.expr]:
        """Returns the expressions that must become wide."""
        widths, line = self._widths, flaw.place.line
        statements = [each for each in nodes_of(widths.function, ast.stmt) if each.lineno == line]
        on_line = [
            each for each in nodes_of(widths.function, ast.expr) if each.lineno <= line <= (each.end_lineno or 0)
        ]
        offset = self._file.source.offset_of(flaw.place)
        if flaw.kind is FindingKind.DOES_NOT_COMPILE:
            found = self._carried_by(statements) or list(filter(widths.is_integer, filter(self._can_overflow, on_line)))
        else:
            is_culprit: Callable[[ast.expr], bool] = (
                _is_narrowing if flaw.kind is FindingKind.NARROWING else self._can_overflow
            )
            culprits = list(filter(is_culprit, on_line))
            # All of `a * b * c` starts in one column, and widening the innermost widens the rest.
            found = [each for each in culprits if self._file.start(each) == offset][:1]
            found = found or [
                node for each in statements if self._file.start(each) == offset for node in self._counter_of(each)
            ]
            # The column may also lie within the operation.
            around = [each for each in culprits if self._file.start(each) <= offset + 1 <= self._file.end(each)]
            found = found or sorted(around, key=lambda each: len(self._file.quote(each)))[:1]
            found = found or [node for each in statements for node in self._counter_of(each)]
            found = found or self._arguments_of_library(on_line)
        if any(isinstance(getattr(self._file.parent(node), "op", None), ast.BitOr) for node in found):
            raise NoSafeEdit("the value is packed into a word with another, and other code relies on that layout")
        found = [node for node in found if not widths.is_wide(node)]
        if not found:
            raise NoSafeEdit("the line has no 32-bit operation of its own that a cast would widen")
        return found

    def _can_overflow(self, node: ast.expr) -> bool:
        widths = self._widths
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, GROWING) or widths.is_wide(node):
            return False
        base = widths.base_of(node)
        return widths.origin(node) > ValueOrigin.CONSTANT and not (base and base.id in widths.pointers)

    def _counter_of(self, statement: ast.stmt) -> list[ast.expr]:
        if isinstance(statement, ast.AugAssign) and last_name(statement.target) not in self._widths.pointers:
            return [statement.value]
        bounds = statement.iter.args if isinstance(statement, ast.For) and isinstance(statement.iter, ast.Call) else []
        return [self._likeliest_index(bounds)] if bounds else []

    def _likeliest_index(self, values: Sequence[ast.expr]) -> ast.expr:
        return max(values, key=lambda each: (self._widths.origin(each), not isinstance(each, ast.Constant)))

    def _arguments_of_library(self, on_line: list[ast.expr]) -> list[ast.expr]:
        """An overflow within `tl.cdiv` or `tl.cumsum` is placed at its call."""
        calls = [
            each for each in on_line if last_name(each) in ("cdiv", "sum", "cumsum") and isinstance(each, ast.Call)
        ]
        return [call.args[0] for call in calls if call.args and not self._widths.is_wide(call)]

    def _carried_by(self, statements: list[ast.stmt]) -> list[ast.expr]:
        """Returns the first values of the integers that a loop or a branch changes, since their types must not."""
        inner = {each for statement in statements for each in nodes_of(statement, ast.stmt)}
        found = []
        for assignments in self._widths.variables.assignments.values():
            first = assignments[0]
            is_changed = first.statement not in inner and any(each.statement in inner for each in assignments[1:])
            if (
                is_changed
                and first.value
                and isinstance(first.statement, ast.Assign)
                and self._widths.is_integer(first.value)
            ):
                found.append(first.value)
        return found

    def _casts_for(self, node: ast.expr, earlier: Casts) -> list[ast.expr]:
        widths = self._widths
        for depth in range(0 if self._approach is Approach.OPERAND else _DEEPEST, -1, -1):
            casts = self._with_companions(self._targets(node, depth, earlier), depth, earlier)
            both = earlier | frozenset(casts)
            adds_division = widths.wide_divisions(both) > widths.wide_divisions(earlier)
            if adds_division and depth and self._approach is Approach.BELOW_DIVISION:
                continue
            if widths.wide_block_offsets(both) == widths.wide_block_offsets(earlier):
                return casts
        raise NoSafeEdit(
            "the result is an offset of a block pointer or a descriptor, for which Triton takes only 32 bits"
        )

    def _targets(self, node: ast.expr, depth: int, earlier: Casts) -> list[ast.expr]:
        """Goes down to a factor, since casting a product would be too late, and back through `depth` assignments."""
        match node:
            case ast.BinOp(left, operator) if isinstance(operator, (*GROWING, *DIVIDING)):
                if isinstance(operator, DIVIDING) and self._approach is not Approach.BIRTH:
                    return [node]
                is_symmetric = isinstance(operator, ast.Add | ast.Sub | ast.Mult)
                return self._targets(
                    max(operands(node), key=self._widths.origin) if is_symmetric else left, depth, earlier
                )
            case ast.UnaryOp(_, value) | ast.Subscript(value):
                targets = self._targets(value, depth, earlier)
                return [node] if targets == [value] and isinstance(value, ast.Name) else targets
            case ast.Call(_, [value, *_]) if last_name(node) in HINTS:
                return self._targets(value, depth, earlier)
            case ast.Name() if depth:
                return self._births(node, depth - 1, earlier) or [node]
        return [node]

    def _births(self, name: ast.Name, depth: int, earlier: Casts) -> list[ast.expr]:
        assignments, may_be_parameter = self._widths.variables.reaching(name)
        if may_be_parameter or self._widths.origin(name) is ValueOrigin.CONSTANT:
            return []
        found: list[ast.expr] = []
        for each in reversed(assignments):
            # A 64-bit counter costs in every turn, so a loop's bounds are widened only by the boldest approach.
            is_counter = isinstance(each.statement, ast.For) and self._widths.origin(name) is ValueOrigin.LOOP
            if not sources(each) or (is_counter and self._approach is not Approach.BIRTH):
                return []
            if not self._widths.assigns_wide(each, earlier | frozenset(found)):
                found += self._targets(self._value_to_widen(each), depth, earlier)
        return found

    def _value_to_widen(self, assignment: Assignment) -> ast.expr:
        if isinstance(assignment.statement, ast.AugAssign):
            return (
                assignment.target
                if self._widths.variables.reaching(assignment.target)[0]
                else assignment.statement.value
            )
        return self._likeliest_index(sources(assignment))

    def _with_companions(self, casts: list[ast.expr], depth: int, earlier: Casts) -> list[ast.expr]:
        """Triton refuses a variable whose type changes in a loop or between branches, so all its values are widened."""
        widths = self._widths
        for _ in range(_DEEPEST):
            count = len(casts)
            for name, assignments in widths.variables.assignments.items():
                for each in assignments if name not in widths.pointers and self._is_carried(assignments) else ():
                    both = earlier | frozenset(casts)
                    is_mixed = any(
                        widths.assigns_wide(one, both) > widths.assigns_wide(one, earlier) for one in assignments
                    )
                    is_plain = each.value and not isinstance(each.statement, ast.For | ast.AugAssign)
                    if (
                        is_mixed
                        and is_plain
                        and not widths.assigns_wide(each, both)
                        and all(map(widths.is_integer, sources(each)))
                    ):
                        casts = [*casts, *self._targets(self._value_to_widen(each), depth, both)]
            if len(casts) == count:
                break
        return casts

    def _is_carried(self, assignments: list[Assignment]) -> bool:
        """Whether values from different blocks meet in the variable."""
        for first, second in itertools.pairwise(assignments):
            block = self._file.parent(first.statement)
            if block is not self._file.parent(second.statement):
                if block in list(self._file.ancestors(second.statement)) or isinstance(block, ast.If):
                    return True
            elif isinstance(block, ast.If) and (first.statement in block.body) != (second.statement in block.body):
                return True
        return False


def _is_narrowing(node: ast.expr) -> bool:
    return cast_operand(node) is not None and last_name(type_argument(node)) in NARROW_TYPES


def _union(groups: list[list[ast.expr]]) -> Casts:
    return frozenset(node for group in groups for node in group)
