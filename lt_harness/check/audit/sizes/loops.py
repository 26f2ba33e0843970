"""Reads from a loop's source what it builds, which decides whether it may be cut short."""

import ast
from typing import NamedTuple

from lt_harness.check.audit.sizes import syntax
from lt_harness.model.python_names import last_name

Comprehension = ast.ListComp | ast.GeneratorExp

_ADDS = ("append", "extend", "add", "insert", "update", "setdefault")
_JOINS = ("stack", "cat", "concat", "vstack", "hstack", "sum")
_LEAVES_NOTHING = ("print", "backward", "synchronize", "record", "manual_seed")


class LoopFacts(NamedTuple):
    builds: tuple[str, ...] = ()  # the variables that would be left unfinished
    joined: tuple[str, ...] = ()  # the lists among them that only go into `stack` or its like
    is_opaque: bool = False  # it may also build something that has no name here
    is_repeat: bool = False  # it does the same at every turn


def facts_of_loop(loop: ast.For, scope: ast.AST) -> LoopFacts:
    changed, rebound, is_opaque = set(), set(), False
    for node in (each for statement in loop.body for each in ast.walk(statement)):
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed.add(syntax.first_name(node))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            rebound.add(node.target.id)
        elif isinstance(node, ast.Assign):
            rebound |= {name for name in syntax.bound_names(node) if syntax.reads(node.value, name)}
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            is_opaque = True
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            name = last_name(node.value)
            if isinstance(node.value.func, ast.Attribute) and (name in _ADDS or name.endswith("_")):
                changed.add(syntax.first_name(node.value.func))
            elif not name.startswith("assert") and name not in _LEAVES_NOTHING:
                is_opaque = True
    own = set(syntax.bound_names(loop.target))
    is_opaque |= bool(changed & {"", *own})
    later = {
        name for name in rebound if any(each.lineno > (loop.end_lineno or 0) for each in syntax.reads(scope, name))
    }
    builds = tuple(sorted(changed | later))
    joined = tuple(name for name in sorted(changed) if _is_only_joined(name, scope, loop.end_lineno or 0))
    is_repeat = not changed and not rebound and not any(syntax.reads(loop, name) for name in own)
    return LoopFacts(builds, joined, is_opaque, is_repeat)


def is_only_joined(comprehension: Comprehension, scope: ast.AST) -> bool:
    if any(each is comprehension for each in _joined_in(scope)):
        return True
    statements = [each for each in ast.walk(scope) if isinstance(each, ast.stmt)]
    names = [name for name, value in syntax.assignments(statements) if value is comprehension]
    return any(_is_only_joined(name, scope, comprehension.end_lineno or 0) for name in names)


def _is_only_joined(name: str, scope: ast.AST, after_line: int) -> bool:
    joined = _joined_in(scope)
    later = [each for each in syntax.reads(scope, name) if each.lineno > after_line]
    return bool(later) and all(each in joined for each in later)


def _joined_in(scope: ast.AST) -> list[ast.expr]:
    calls = [each for each in ast.walk(scope) if isinstance(each, ast.Call) and last_name(each) in _JOINS]
    lists = [call.args[0] for call in calls if call.args]
    return [each.value if isinstance(each, ast.Subscript) else each for each in lists]
