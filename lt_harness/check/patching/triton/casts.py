"""Spells a cast to 64 bits in the way that a file already does."""

import ast

from lt_harness.check.patching.edits import Edit
from lt_harness.check.patching.triton.syntax import PythonFile, nodes_of
from lt_harness.check.patching.triton.widths import (
    NARROW_TYPES,
    WIDE_TYPES,
    ValueOrigin,
    Widths,
    cast_operand,
    type_argument,
)
from lt_harness.model.python_names import last_name


def casting(widths: Widths, node: ast.expr, is_unsigned: bool) -> list[Edit]:
    """Triton does not divide signed by unsigned integers, so an unsigned one stays so."""
    file = widths.file
    wide = f"{file.language}.{'uint64' if is_unsigned else 'int64'}"
    if (dtype := type_argument(node)) and last_name(dtype) in NARROW_TYPES:
        operand = cast_operand(node)
        return (
            _without_cast(file, node, operand) if operand and widths.is_wide(operand) else [file.replace(dtype, wide)]
        )
    start, end = file.start(node), file.end(node)
    method = _usual_method(file) if _is_tensor(widths, node) else None
    if method is None:
        return [file.insert(start, f"{file.language}.cast("), file.insert(end, f", {wide})")]
    if isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Attribute) or file.is_bracketed(node):
        return [file.insert(end + file.is_bracketed(node), f".{method}({wide})")]
    return [file.insert(start, "("), file.insert(end, f").{method}({wide})")]


def describe_cast(widths: Widths, node: ast.expr) -> str:
    for name, assignments in widths.variables.assignments.items():
        if any(each.value is node for each in assignments if isinstance(each.statement, ast.Assign)):
            return f"widen `{name}` to 64 bits"
    return f"widen `{ast.unparse(cast_operand(node) or node)}` to 64 bits"


def _without_cast(file: PythonFile, cast: ast.expr, operand: ast.expr) -> list[Edit]:
    is_within_operation = isinstance(file.parent(cast), ast.expr) and not isinstance(file.parent(cast), ast.Call)
    needs_brackets = isinstance(operand, ast.BinOp) and (is_within_operation or operand.lineno != operand.end_lineno)
    before, after = ("(", ")") if needs_brackets else ("", "")
    return [
        Edit(file.name, file.start(cast), file.start(operand), before),
        Edit(file.name, file.end(operand), file.end(cast), after),
    ]


def _is_tensor(widths: Widths, node: ast.expr) -> bool:
    """Only a tensor has `.to`. An argument that equals 1 is a constant, and the interpreter's loops count in ints."""
    return (
        isinstance(node, ast.Subscript)
        or widths.origin(node) is ValueOrigin.LANE
        or (widths.origin(node) is ValueOrigin.PROGRAM and not _is_loop_counter(widths, node))
    )


def _is_loop_counter(widths: Widths, node: ast.expr) -> bool:
    assignments = widths.variables.reaching(node)[0] if isinstance(node, ast.Name) else []
    return any(isinstance(each.statement, ast.For) for each in assignments)


def _usual_method(file: PythonFile) -> str | None:
    """Returns `to` or `cast`, or None if the file mostly calls `tl.cast`."""
    casts = [each for each in nodes_of(file.tree, ast.Call) if last_name(type_argument(each)) in WIDE_TYPES]
    of_calls = [each for each in casts if isinstance(cast_operand(each), ast.Call)]
    methods = [None if cast_operand(each) in each.args else last_name(each) for each in of_calls]
    return max(("to", "cast", None), key=methods.count)
