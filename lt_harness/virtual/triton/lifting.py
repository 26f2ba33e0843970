"""Lets one translation serve many values of a `constexpr` size, by passing the kernel that size as an argument.

An audit tries hundreds of values, and compiling each was most of its time. A constant expression is lifted only where
Triton would make an int32 of it anyway. Python still works it out, so it cannot overflow, as it cannot in Triton.
"""

import ast
import copy
import functools
import re
from collections.abc import Iterator
from inspect import Parameter
from typing import Any, NamedTuple

from triton.compiler import ASTSource
from triton.runtime.jit import KernelParam

_LARGEST_OWN_VALUE = 2**16  # a larger one may be a hash's multiplier, which sim's rules must see as a constant
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_GIVE_TENSORS = ("program_id", "num_programs", "arange", "load")
_HAVE_SHAPE_AND_STRIDES = ("make_block_ptr", "make_tensor_descriptor")
# A constant takes on the type of a short integer, where an argument would widen that.
_SHORT_INTEGER = re.compile(r"\*k?[iu](8|16)\b|int(8|16)")

_own_sizes: dict[object, frozenset[str]] = {}  # by kernel, its small integer constants at the test's own sizes


class Lifted(NamedTuple):
    source: Any  # to compile
    constants: dict[Any, Any]  # those that still decide the translation
    arguments: tuple[int, ...]  # that follow the kernel's own


def note_own_sizes(source: Any) -> None:
    small = frozenset(name for name, value in _integers(source).items() if value <= _LARGEST_OWN_VALUE)
    _own_sizes[source.fn] = small & _own_sizes.get(source.fn, small)


def lift(source: Any) -> Lifted | None:
    """Returns None if the kernel has to be compiled with these very constants."""
    function, integers = source.fn, _integers(source)
    sizes = _own_sizes.get(function, frozenset()) & integers.keys()
    if not sizes or _SHORT_INTEGER.search(f"{function.src} {source.signature} {source.constants}"):
        return None
    tensors = frozenset(name for name, of in source.signature.items() if isinstance(of, str) and of != "constexpr")
    plan = _plan(function, frozenset(sizes), tensors)
    try:
        arguments, deciding = (tuple(_value(node, integers) for node in nodes) for nodes in (plan.lifted, plan.kept))
    except ZeroDivisionError:
        return None
    if not arguments or not all(0 < value < 2**31 for value in arguments):
        return None
    signature = source.signature | dict.fromkeys(plan.function.arg_names[len(function.arg_names) :], "i32")
    others = {path: value for path, value in source.constants.items() if function.arg_names[path[0]] not in sizes}
    constants = others | {tuple(sorted(sizes)): deciding}
    return Lifted(ASTSource(plan.function, signature, source.constants), constants, arguments)


def _integers(source: Any) -> dict[str, int]:
    declared = ((source.fn.params[path[0]], value) for path, value in source.constants.items() if len(path) == 1)
    return {parameter.name: value for parameter, value in declared if parameter.is_constexpr and type(value) is int}


class _Plan(NamedTuple):
    function: Any  # a copy, with an argument in place of each lifted expression
    lifted: list[ast.expr]
    kept: list[ast.expr]  # such as `width > 64` or a tile's shape


@functools.cache
def _plan(function: Any, sizes: frozenset[str], tensors: frozenset[str]) -> _Plan:
    tree = function.parse()
    definition = tree.body[0]
    uses = _Uses(definition, sizes, tensors)
    found = [node for statement in definition.body for node in uses.constant_expressions(statement)]
    liftable = uses.liftable()
    # A size that is also a tile's shape needs a translation for each value anyway, so sim may as well see it.
    fixed = {node.id for node in found if isinstance(node, ast.Name) and node not in liftable}
    lifted = [node for node in found if node in liftable and _names(node) & sizes - fixed]
    distinct = {ast.unparse(node): node for node in lifted}
    names = {text: f"lifted_size_{number}" for number, text in enumerate(distinct)}
    _Replacer({node: names[ast.unparse(node)] for node in lifted}).visit(definition)
    definition.args.args += [ast.copy_location(ast.arg(name), definition) for name in names.values()]
    definition.args.defaults = []  # a launch has given every argument

    changed = copy.copy(function)
    changed.arg_names = [*function.arg_names, *names.values()]
    added = (Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names.values())
    changed.params = [*function.params]
    changed.params += (
        KernelParam(number, each, False, False) for number, each in enumerate(added, len(function.params))
    )
    changed.parse = lambda: tree
    return _Plan(changed, list(distinct.values()), [node for node in found if node not in lifted])


class _Uses:
    """Tells, from a kernel's source alone, which expressions are constant and which are surely tensors."""

    def __init__(self, definition: ast.FunctionDef, sizes: frozenset[str], tensors: frozenset[str]) -> None:
        self._nodes = list(ast.walk(definition))
        stored = {node.id for node in self._nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        # Triton makes a tensor of whatever number is assigned, unless it is annotated or counts an unrolled loop.
        annotated = [node.target for node in self._nodes if isinstance(node, ast.AnnAssign)]
        unrolled = [node.target for node in self._nodes if isinstance(node, ast.For) and _callee(node.iter) != "range"]
        counted = [node.target for node in self._nodes if isinstance(node, ast.comprehension)]
        assigned = stored - {name for node in (*annotated, *unrolled, *counted) for name in _names(node)}
        parameters = {each.arg for each in definition.args.args}
        self._sizes, self._reassigned = sizes, stored
        self._tensors = (assigned - parameters) | tensors

    def constant_expressions(self, node: ast.AST) -> Iterator[ast.expr]:
        """Yields the largest ones within it that have a size."""
        if isinstance(node, ast.expr) and (self._is_constant(node) or getattr(node, "id", "") in self._sizes):
            yield from [node] if _names(node) & self._sizes else ()
        else:
            for child in ast.iter_child_nodes(node):
                yield from self.constant_expressions(child)

    def liftable(self) -> set[ast.expr]:
        places = (place for node in self._nodes for place in self._operands_made_tensors(node))
        return {each for each in places if self._is_constant(each) and not isinstance(each, ast.Compare)}

    def _operands_made_tensors(self, node: ast.AST) -> Iterator[ast.expr]:
        match node:
            case ast.BinOp(left, ast.Mod()) if self._is_tensor(left) and _has_product(left):
                pass  # sim excuses this as a hash only if it sees that the table's size is a constant
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right) if isinstance(op, (*_ARITHMETIC, ast.Div)):
                yield from (one for one, other in ((left, right), (right, left)) if self._is_tensor(other))
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()], [right]):
                yield from (one for one, other in ((left, right), (right, left)) if self._is_tensor(other))
            case ast.Assign([ast.Name()], value):
                yield value
            case ast.For(iter=ast.Call(args=bounds)) if _callee(node.iter) == "range":
                yield from bounds[:2]
            case ast.Call(args=arguments, keywords=keywords) if _callee(node) in _HAVE_SHAPE_AND_STRIDES:
                named = (each.value for each in keywords if each.arg in ("shape", "strides"))
                yield from (size for each in (*arguments[1:3], *named) for size in getattr(each, "elts", ()))

    def _is_constant(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(name):
                return name in self._sizes and name not in self._reassigned
            case ast.Constant(value):
                return type(value) is int
            case ast.BinOp(left, op, right):
                return isinstance(op, _ARITHMETIC) and self._is_constant(left) and self._is_constant(right)
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()], [right]):
                return self._is_constant(left) and self._is_constant(right)
        return False

    def _is_tensor(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(name):
                return name in self._tensors
            case ast.BinOp(left, _, right):
                return self._is_tensor(left) or self._is_tensor(right)
            case ast.Subscript(value, ast.Tuple()) | ast.Call(ast.Attribute(value, "to")):
                return self._is_tensor(value)
        return _callee(node) in _GIVE_TENSORS


class _Replacer(ast.NodeTransformer):
    def __init__(self, names: dict[ast.expr, str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and node in self._names:
            return ast.copy_location(ast.Name(self._names[node], ast.Load()), node)
        return self.generic_visit(node)


def _value(node: ast.expr, integers: dict[str, int]) -> int:
    """The expression has only these names, integers and operators."""
    return integers[node.id] if isinstance(node, ast.Name) else int(eval(_code(node), {}, integers))


@functools.cache
def _code(node: ast.expr) -> Any:
    return compile(ast.Expression(node), "<a constant of a kernel>", "eval")


def _has_product(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Mult) for each in ast.walk(node))


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _callee(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")
