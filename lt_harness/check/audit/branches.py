"""Finds the arms of a Triton kernel that no test compiled. A `constexpr` rules them out, so no site stands for them."""

import ast
import linecache
import warnings
from collections.abc import Iterable, Iterator, Sequence

from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import KernelId

_ACCESSES = ("load", "store", "atomic_", "make_block_ptr")


def branches_never_compiled(kernel: KernelId, lines: set[int]) -> Iterator[Doubt]:
    """`lines` are those of the kernel's file that some launch had."""
    if not lines or not kernel.file.endswith(".py"):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(linecache.getlines(kernel.file)))
    except (SyntaxError, ValueError):
        return

    def ran(nodes: Sequence[ast.stmt]) -> bool:
        return any(nodes[0].lineno <= line <= (nodes[-1].end_lineno or 0) for line in lines)

    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    accessing = {function.name for function in functions if any(_accesses(function.body, set()))}
    for function in (each for each in functions if ran(each.body)):
        addresses = _names_in_addresses(function, accessing)
        branches = [node for node in ast.walk(function) if isinstance(node, ast.If)]
        arms = [arm for node in branches for arm in (node.body, node.orelse) if arm]
        reported = 0  # the last line of the last such arm, within which others may lie
        for arm in sorted(arms, key=lambda arm: arm[0].lineno):
            if arm[0].lineno > reported and not ran(arm) and (what := _what_may_overflow(arm, accessing, addresses)):
                reported = arm[-1].end_lineno or 0
                yield Doubt(DoubtKind.BRANCH_NOT_TAKEN, what, Place(kernel.file, arm[0].lineno))


def _what_may_overflow(arm: Sequence[ast.stmt], accessing: set[str], addresses: set[str]) -> str:
    if any(_accesses(arm, accessing)):
        return "a load or a store"
    offsets = [value for names, value in _assignments(arm) if names & addresses]
    products = [node for node in _walk(offsets) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)]
    may_be_narrow = any(
        "int64" not in ast.unparse(each) and not all(map(str.isupper, _names([each]))) for each in products
    )
    return "a product that goes into an address" if may_be_narrow else ""


def _names_in_addresses(function: ast.FunctionDef, accessing: set[str]) -> set[str]:
    found = _names(argument for call in _accesses(function.body, accessing) for argument in call.args[:1])
    assignments = list(_assignments(function.body))
    while more := _names(value for names, value in assignments if names & found) - found:
        found |= more
    return found


def _accesses(statements: Sequence[ast.stmt], helpers: set[str]) -> Iterator[ast.Call]:
    for call in (node for node in _walk(statements) if isinstance(node, ast.Call)):
        if getattr(call.func, "attr", "").startswith(_ACCESSES) or getattr(call.func, "id", "") in helpers:
            yield call


def _assignments(statements: Sequence[ast.stmt]) -> Iterator[tuple[set[str], ast.expr]]:
    for node in _walk(statements):
        if isinstance(node, ast.Assign):
            yield _names(node.targets), node.value
        elif isinstance(node, ast.AugAssign):
            yield _names([node.target]), node.value


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _walk(nodes) if isinstance(node, ast.Name)}


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (each for node in nodes for each in ast.walk(node))
