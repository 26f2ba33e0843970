"""Works out from a Triton function's source which of its integers have 64 bits, once some are cast."""

import ast
import enum
import functools
from collections.abc import Iterator

from lt_harness.check.patching.triton.syntax import PythonFile, argument, nodes_of
from lt_harness.check.patching.triton.variables import Assignment, Variables
from lt_harness.model.python_names import last_name

GROWING = (ast.Add, ast.Sub, ast.Mult, ast.LShift)
DIVIDING = (ast.FloorDiv, ast.Mod)
NARROW_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32")
WIDE_TYPES = ("int64", "uint64")
HINTS = ("multiple_of", "max_contiguous", "max_constancy")
_KEEP_TYPE = (*HINTS, "minimum", "maximum", "min", "max", "cdiv", "abs", "sum", "cumsum", "expand_dims", "reshape")
_TYPE_POSITIONS = {"zeros": 1, "full": 2}
_OFFSET_POSITIONS = {"make_block_ptr": 3, "advance": 1}


class ValueOrigin(enum.IntEnum):
    """Where a value comes from. The later ones are more like an index, and so are the ones to widen."""

    CONSTANT = enum.auto()
    PARAMETER = enum.auto()
    LANE = enum.auto()
    LOOP = enum.auto()
    PROGRAM = enum.auto()  # a program's number, or what it loads


def type_argument(node: ast.AST) -> ast.expr | None:
    """Returns the dtype that a cast, `zeros` or `full` names."""
    if not isinstance(node, ast.Call):
        return None
    if last_name(node) in _TYPE_POSITIONS:
        return argument(node, _TYPE_POSITIONS[last_name(node)], "dtype")
    operand = cast_operand(node)
    return operand and argument(node, int(operand in node.args), "dtype")


def cast_operand(node: ast.AST) -> ast.expr | None:
    if not isinstance(node, ast.Call) or last_name(node) not in ("to", "cast"):
        return None
    is_function = last_name(node) == "cast" and (
        len(node.args) > 1 or any(each.arg == "dtype" for each in node.keywords)
    )
    if is_function and node.args:
        return node.args[0]
    return node.func.value if isinstance(node.func, ast.Attribute) else None


def is_access(node: ast.Call) -> bool:
    return bool(node.args) and (last_name(node) in ("load", "store") or last_name(node).startswith("atomic_"))


class Widths:
    """`cast` has the expressions that are to be taken as 64-bit."""

    def __init__(self, file: PythonFile, function: ast.FunctionDef) -> None:
        self.file, self.function = file, function
        self.variables = Variables(file, function)
        self._origins: dict[ast.expr, ValueOrigin] = {}
        self._wide: dict[tuple[ast.expr, frozenset[ast.expr]], bool] = {}

    def is_wide(self, node: ast.expr, cast: frozenset[ast.expr] = frozenset()) -> bool:
        if (node, cast) not in self._wide:
            self._wide[node, cast] = node in cast or self._is_wide(node, cast)
        return self._wide[node, cast]

    def _is_wide(self, node: ast.expr, cast: frozenset[ast.expr]) -> bool:
        if dtype := type_argument(node):
            return last_name(dtype) in WIDE_TYPES
        if isinstance(node, ast.Name):
            assignments, may_be_parameter = self.variables.reaching(node)
            if may_be_parameter and last_name(self.variables.parameters[node.id].annotation) not in WIDE_TYPES:
                return False
            return all(self.assigns_wide(each, cast) for each in assignments) if assignments else may_be_parameter
        if isinstance(node, ast.IfExp):
            return self.is_wide(node.body, cast) and self.is_wide(node.orelse, cast)
        return any(self.is_wide(each, cast) for each in operands(node))

    def assigns_wide(self, assignment: Assignment, cast: frozenset[ast.expr]) -> bool:
        return any(self.is_wide(each, cast) for each in sources(assignment))

    def origin(self, node: ast.expr) -> ValueOrigin:
        if node not in self._origins:
            self._origins[node] = self._origin(node)
        return self._origins[node]

    def _origin(self, node: ast.expr) -> ValueOrigin:
        if isinstance(node, ast.Name):
            assignments, may_be_parameter = self.variables.reaching(node)
            origins = [self._assigned_origin(each) for each in assignments]
            if may_be_parameter and last_name(self.variables.parameters[node.id].annotation) != "constexpr":
                origins.append(ValueOrigin.PARAMETER)
            return max(origins, default=ValueOrigin.CONSTANT)
        if operand := cast_operand(node):
            return max(self.origin(operand), ValueOrigin.PARAMETER)
        if isinstance(node, ast.Call) and not operands(node):
            return ValueOrigin.LANE if last_name(node) in ("arange", *_TYPE_POSITIONS) else ValueOrigin.PROGRAM
        return max(map(self.origin, operands(node)), default=ValueOrigin.CONSTANT)

    def _assigned_origin(self, assignment: Assignment) -> ValueOrigin:
        if isinstance(assignment.statement, ast.For):
            if last_name(assignment.value) == "static_range":
                return ValueOrigin.CONSTANT
            return max([ValueOrigin.LOOP, *map(self.origin, sources(assignment)[:-1])])
        return max(map(self.origin, sources(assignment)), default=ValueOrigin.PROGRAM)

    @functools.cached_property
    def pointers(self) -> set[str]:
        """The variables from which addresses are made."""
        calls = nodes_of(self.function, ast.Call)
        bases = [
            call.args[0] for call in calls if is_access(call) or (last_name(call).startswith("make_") and call.args)
        ]
        found: set[str] = set()
        while bases:
            if (name := self.base_of(bases.pop())) and name.id not in found:
                found.add(name.id)
                assignments = self.variables.assignments.get(name.id, [])
                bases += [each.value for each in assignments if each.value and isinstance(each.statement, ast.Assign)]
        return found

    def base_of(self, address: ast.expr) -> ast.Name | None:
        """Returns the pointer among the terms of an address."""
        match address:
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self.base_of(left) or self.base_of(right)
            case ast.Subscript(value):
                return self.base_of(value)
            case ast.Name():
                assignments, may_be_parameter = self.variables.reaching(address)
                values = (sources(each)[0] for each in assignments if each.value and sources(each))
                return address if may_be_parameter or any(map(self.base_of, values)) else None
        return None

    def is_integer(self, node: ast.expr) -> bool:
        """Whether the source shows that it is neither a pointer, nor a float, nor a mask."""
        if dtype := type_argument(node):
            return last_name(dtype) in (*NARROW_TYPES, *WIDE_TYPES)
        if isinstance(node, ast.Constant):
            return type(node.value) is int
        if isinstance(node, ast.Name):
            assignments, _ = self.variables.reaching(node)
            values = [value for each in assignments for value in sources(each)]
            return node.id not in self.pointers and all(map(self.is_integer, values))
        if isinstance(node, ast.Compare) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)):
            return False
        if isinstance(node, ast.Call) and not operands(node):
            return last_name(node) in ("program_id", "num_programs", "arange") or node in self._indices
        return all(map(self.is_integer, operands(node)))

    @functools.cached_property
    def _indices(self) -> set[ast.expr]:
        """The expressions that go into an address or a loop's bounds. Only these loads are known to give integers."""
        calls = nodes_of(self.function, ast.Call)
        waiting = [call.args[0] for call in calls if is_access(call)]
        waiting += [bound for call in calls if last_name(call) == "range" for bound in call.args]
        found: set[ast.expr] = set()
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                assignments = self.variables.reaching(node)[0] if isinstance(node, ast.Name) else []
                waiting += [*operands(node), *(value for each in assignments for value in sources(each))]
        return found

    def wide_divisions(self, cast: frozenset[ast.expr]) -> int:
        divisions = [each for each in nodes_of(self.function, ast.BinOp) if isinstance(each.op, DIVIDING)]
        roundings = [each for each in nodes_of(self.function, ast.Call) if last_name(each) == "cdiv"]
        return sum(any(self.is_wide(side, cast) for side in operands(each)) for each in (*divisions, *roundings))

    def wide_block_offsets(self, cast: frozenset[ast.expr]) -> int:
        """Triton takes only 32 bits for the offsets of a block pointer or a descriptor."""
        return sum(self.is_wide(each, cast) for each in self._block_offsets())

    def _block_offsets(self) -> Iterator[ast.expr]:
        for call in nodes_of(self.function, ast.Call):
            position = 0 if is_access(call) else _OFFSET_POSITIONS.get(last_name(call))
            offsets = None if position is None else argument(call, position, "offsets")
            yield from offsets.elts if isinstance(offsets, ast.Tuple | ast.List) else ()


def sources(assignment: Assignment) -> list[ast.expr]:
    """Returns the expressions whose widths decide the variable's."""
    statement, target, value = assignment
    if isinstance(statement, ast.For):
        return list(value.args) if isinstance(value, ast.Call) else []
    return [*([target] if isinstance(statement, ast.AugAssign) else []), *([value] if value else [])]


def operands(node: ast.expr) -> list[ast.expr]:
    """Returns the parts of an expression, of which one wide one makes it wide."""
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.UnaryOp(_, value) | ast.Subscript(value):
            return [value]
        case ast.Call(_, args) if last_name(node) == "where":
            return args[1:]
        case ast.Call(_, args) if last_name(node) in _KEEP_TYPE:
            return args[:1] if last_name(node) in HINTS else args[:2]
    return []
