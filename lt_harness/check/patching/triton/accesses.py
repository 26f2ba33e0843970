"""Mends one load, store or parameter of a Triton kernel: its mask, or the type that it keeps an index in."""

import ast
from collections.abc import Sequence

from lt_harness.check.patching.edits import Candidate, Change, Edit, Flaw, NoSafeEdit
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton.launches import LaunchSource, kernel_of, launches_of
from lt_harness.check.patching.triton.syntax import argument, names_in, nodes_of
from lt_harness.check.patching.triton.widths import NARROW_TYPES, ValueOrigin, Widths, is_access
from lt_harness.model.python_names import last_name

_NARROW_DTYPES = (*NARROW_TYPES, "int", "short")
_MASK_POSITIONS = {"load": 1}  # the others have a value first


def access_at(widths: Widths, flaw: Flaw) -> ast.Call | None:
    line, offset = flaw.place.line, widths.file.source.offset_of(flaw.place)
    calls = [each for each in nodes_of(widths.function, ast.Call) if is_access(each)]
    on_line = [each for each in calls if each.lineno <= line <= (each.end_lineno or 0)]
    exact = [each for each in on_line if widths.file.start(each) == offset]
    return next(iter(exact or on_line), None)


def mask_candidates(widths: Widths, flaws: Sequence[Flaw]) -> list[Candidate]:
    """An access with no mask gets the bounds that the function already tests its indices against."""
    candidate, file = Candidate("add a mask", []), widths.file
    for flaw in flaws:
        call = access_at(widths, flaw)
        if not call or argument(call, _MASK_POSITIONS.get(last_name(call), 2), "mask"):
            candidate.left[flaw] = "only a missing mask has a known edit"
        elif mask := _mask_for(widths, call):
            other = ", other=0" if last_name(call) == "load" else ""
            edit = file.append_argument(call, f"mask={mask}{other}")
            candidate.changes.append(
                Change(file.place(call), f"mask the {last_name(call)} with `{mask}`", [edit], [flaw])
            )
        else:
            candidate.left[flaw] = "the kernel has no bound for this index that a mask could use"
    return [candidate]


def _mask_for(widths: Widths, call: ast.Call) -> str:
    file, address = widths.file, call.args[0]
    for other in nodes_of(widths.function, ast.Call):  # another access at the same offsets
        mask = argument(other, _MASK_POSITIONS.get(last_name(other), 2), "mask") if is_access(other) else None
        if mask and _offsets(widths, other) == _offsets(widths, call) and _is_assigned_before(widths, mask, call):
            return file.quote(mask)
    tests = {}
    for name in nodes_of(address, ast.Name):
        parent = file.parent(name)
        index = parent if isinstance(parent, ast.Subscript) else name
        for test in nodes_of(widths.function, ast.Compare) if widths.origin(name) >= ValueOrigin.LANE else ():
            tested = test.left.value if isinstance(test.left, ast.Subscript) else test.left
            is_bound = isinstance(test.ops[0], ast.Lt) and widths.origin(test.comparators[0]) <= ValueOrigin.PARAMETER
            if is_bound and isinstance(tested, ast.Name) and tested.id == name.id:
                tests[name.id] = f"{file.quote(index)} < {file.quote(test.comparators[0])}"
    return " & ".join(f"({test})" if len(tests) > 1 else test for test in tests.values())


def _offsets(widths: Widths, call: ast.Call) -> set[str]:
    return names_in(call.args[0]) - widths.pointers


def _is_assigned_before(widths: Widths, mask: ast.expr, call: ast.Call) -> bool:
    assignments = widths.variables.assignments.get(last_name(mask), [])
    return len(assignments) == 1 and widths.file.end(assignments[0].statement) < widths.file.start(call)


def buffer_candidates(texts: ProjectTexts, widths: Widths, flaws: Sequence[Flaw]) -> list[Candidate]:
    """An index or a count that is stored in a narrow tensor needs a wider one, if that tensor is the library's own."""
    candidate = Candidate("widen a tensor", [])
    for flaw in flaws:
        try:
            candidate.changes.append(_wider_buffer(texts, widths, flaw))
        except NoSafeEdit as reason:
            candidate.left[flaw] = str(reason)
    return [candidate]


def _wider_buffer(texts: ProjectTexts, widths: Widths, flaw: Flaw) -> Change:
    call, kernel = access_at(widths, flaw), kernel_of(texts, flaw)
    base = call and widths.base_of(call.args[0])
    while base and (value := widths.variables.only_value(base)):
        base = widths.base_of(value)
    if not base or kernel.function is not widths.function:
        raise NoSafeEdit("the source does not show which tensor this is")
    edits = [
        _wider_dtype(launch, kernel.argument_of(launch, base.id), base.id) for launch in launches_of(texts, kernel)
    ]
    if not edits:
        raise NoSafeEdit("the project does not show the kernel's launch")
    return Change(
        texts.read(edits[0].file).place(edits[0].start),
        f"make the tensor for `{base.id}` int64",
        edits,
        [flaw],
        base.id,
    )


def _wider_dtype(launch: LaunchSource, tensor: ast.expr | None, parameter: str) -> Edit:
    file = launch.file
    interface = f"the dtype of `{parameter}` is part of the library's interface"
    allocation = launch.variables.only_value(tensor) if isinstance(tensor, ast.Name) else None
    dtypes = (
        [each.value for each in allocation.keywords if each.arg == "dtype"] if isinstance(allocation, ast.Call) else []
    )
    if not dtypes or last_name(dtypes[0]) not in _NARROW_DTYPES or not isinstance(dtypes[0], ast.Attribute):
        raise NoSafeEdit(f"{interface}: the launch at {file.place(launch.call)} does not allocate it")
    for statement in nodes_of(file.scope_of(launch.call), ast.Return):
        for name in nodes_of(statement, ast.Name):
            if name.id == last_name(tensor) and not _is_only_an_index(file.parent(name), name):
                raise NoSafeEdit(f"{interface}: {file.place(statement)} returns it")
    return file.replace(dtypes[0], f"{file.quote(dtypes[0].value)}.int64")


def _is_only_an_index(parent: ast.AST | None, name: ast.Name) -> bool:
    return (isinstance(parent, ast.Subscript) and parent.slice is name) or last_name(parent) in ("item", "long")


def parameter_candidates(texts: ProjectTexts, flaws: Sequence[Flaw]) -> list[Candidate]:
    """A launch names only its first argument that does not fit, so after two of them all are widened."""
    kernel, named = kernel_of(texts, flaws[0]), {flaw.parameter for flaw in flaws}
    file = kernel.file
    narrow = [each for each in kernel.function.args.args if last_name(each.annotation) in _NARROW_DTYPES]
    chosen = [each for each in narrow if each.arg in named or len(named) > 1]
    if not chosen:
        raise NoSafeEdit("the kernel does not declare that parameter's type")
    edits = [file.replace(each.annotation, f"{file.language}.int64") for each in chosen if each.annotation]
    summary = f"widen {', '.join(f'`{each.arg}`' for each in chosen)} to 64 bits"
    return [Candidate("widen parameters", [Change(file.place(chosen[0]), summary, edits, list(flaws))])]
