"""Says which assignments can give a variable the value that it has at one place of a function."""

import ast
from collections import defaultdict
from typing import NamedTuple

from lt_harness.check.patching.triton.syntax import PythonFile, nodes_of


class Assignment(NamedTuple):
    statement: ast.stmt
    target: ast.Name
    value: ast.expr | None  # None if it is one of several results of a call; for a loop, what it runs over


class Variables:
    def __init__(self, file: PythonFile, scope: ast.FunctionDef | ast.Module) -> None:
        self._file = file
        self.parameters = {each.arg: each for each in nodes_of(getattr(scope, "args", ast.Pass()), ast.arg)}
        self.assignments: dict[str, list[Assignment]] = defaultdict(list)
        for statement in nodes_of(scope, ast.stmt):
            if file.scope_of(statement) is not scope:
                continue
            match statement:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._add(statement, target, value)
                case ast.AnnAssign(target, _, value) | ast.AugAssign(target, _, value) | ast.For(target, value):
                    self._add(statement, target, value)

    def _add(self, statement: ast.stmt, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            self.assignments[target.id].append(Assignment(statement, target, value))
        elif isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts) else []
            for position, each in enumerate(target.elts):
                self._add(statement, each, values[position] if values else None)

    def reaching(self, use: ast.Name) -> tuple[list[Assignment], bool]:
        """Returns the earlier assignments whose value it may have, and whether it may still be a parameter's."""
        found = []
        for each in reversed(self.assignments.get(use.id, [])):
            last = each.statement.iter if isinstance(each.statement, ast.For) else each.statement
            if self._file.end(last) <= self._file.start(use) and not self._exclude_each_other(each.statement, use):
                found.append(each)
                if self._always_precedes(each.statement, use):
                    return found, False
        return found, use.id in self.parameters

    def only_value(self, use: ast.Name) -> ast.expr | None:
        found, may_be_parameter = self.reaching(use)
        is_plain = len(found) == 1 and isinstance(found[0].statement, ast.Assign | ast.AnnAssign)
        return found[0].value if is_plain and not may_be_parameter else None

    def _always_precedes(self, statement: ast.stmt, use: ast.Name) -> bool:
        around = set(self._file.ancestors(use))
        return statement in around if isinstance(statement, ast.For) else self._file.parent(statement) in around

    def _exclude_each_other(self, statement: ast.stmt, use: ast.Name) -> bool:
        first, second = {statement, *self._file.ancestors(statement)}, set(self._file.ancestors(use))
        branches = (each for each in first & second if isinstance(each, ast.If))
        return any(not first.isdisjoint(each.body) and not second.isdisjoint(each.orelse) for each in branches)
