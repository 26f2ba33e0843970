"""Mends the grid of a Triton kernel that is too long on y or z, or too short for its output."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lt_harness.check.patching.edits import Candidate, Change, Edit, Flaw, NoSafeEdit
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton.launches import KernelSource, LaunchSource, kernel_of, launches_of
from lt_harness.check.patching.triton.syntax import argument, is_jitted, names_in, nodes_of, parsed
from lt_harness.check.patching.triton.variables import Variables
from lt_harness.model.python_names import last_name

_AXIS_QUERIES = ("program_id", "num_programs")


@dataclass(frozen=True)
class _Grid:
    launch: LaunchSource
    extents: ast.Tuple | ast.List
    tuning: str  # the parameter of a grid that is a function of the kernel's configuration
    is_shared: bool  # something other than this kernel's launches uses it

    def depends_on_tuning(self, axis: int) -> bool:
        return self.tuning in names_in(self.extents.elts[axis])

    def extent(self, axis: int, as_factor: bool = False) -> str:
        if self.is_shared and not self.tuning:
            return f"{self.launch.file.quote(self.launch.grid)}[{axis}]"
        return (self.launch.file.as_factor if as_factor else self.launch.file.quote)(self.extents.elts[axis])

    def rewritten(self, extents: list[str]) -> list[Edit]:
        file, text = self.launch.file, f"({', '.join(extents)}{',' * (len(extents) == 1)})"
        if self.is_shared:
            return [file.replace(self.launch.grid, f"lambda {self.tuning}: {text}" if self.tuning else text)]
        if len(extents) == len(self.extents.elts):
            return [file.replace(*pair) for pair in zip(self.extents.elts, extents, strict=True)]
        return [file.replace(self.extents, text)]


def _grid_of(launch: LaunchSource, launches: Sequence[LaunchSource]) -> _Grid:
    file, scope = launch.file, launch.file.scope_of(launch.call)
    node: ast.AST | None = launch.grid
    is_shared, tuning = False, ""
    if isinstance(node, ast.Name):
        name = node.id
        uses = [each for each in nodes_of(scope, ast.Name) if each.id == name and isinstance(each.ctx, ast.Load)]
        value = launch.variables.only_value(node)
        same = [each for each in uses if value is None or launch.variables.only_value(each) in (value, None)]
        is_shared = not set(same) <= {each.grid for each in launches}
        functions = [each for each in nodes_of(scope, ast.FunctionDef) if each.name == name]
        node = value or (functions[0] if len(functions) == 1 else None)
    if isinstance(node, ast.Lambda) and node.args.args:
        tuning, node = node.args.args[0].arg, node.body
    elif isinstance(node, ast.FunctionDef) and node.args.args and isinstance(node.body[0], ast.Return):
        tuning, node = node.args.args[0].arg, node.body[0].value
    if not isinstance(node, ast.Tuple | ast.List) or any(isinstance(each, ast.Starred) for each in node.elts):
        raise NoSafeEdit(f"the grid at {file.place(launch.call)} is not written out as one tuple")
    return _Grid(launch, node, tuning, is_shared)


def long_grid_candidates(texts: ProjectTexts, flaws: Sequence[Flaw]) -> list[Candidate]:
    axes = sorted({flaw.axis for flaw in flaws if flaw.axis})
    kernel = kernel_of(texts, flaws[0])
    launches = launches_of(texts, kernel)
    grids = [_grid_of(launch, launches) for launch in launches]
    if not grids or any(len(grid.extents.elts) <= axes[-1] for grid in grids):
        raise NoSafeEdit("not every launch of the kernel has that axis")
    queries = _axis_queries(texts, kernel)
    place = grids[0].launch.file.place(grids[0].extents)
    candidates = []
    # After a swap the first extent must stay below 65,536, which a plain size would not.
    if len(axes) == 1 and not any(isinstance(grid.extents.elts[0], ast.Name | ast.BinOp) for grid in grids):
        summary = f"swap the grid's axes x and {'xyz'[axes[0]]}"
        candidates.append(
            Candidate("swap axes", [Change(place, summary, _swap(kernel, queries, grids, axes[0]), list(flaws))])
        )
    try:
        summary = f"fold the grid's axis {' and '.join('xyz'[axis] for axis in axes)} into x"
        candidates.append(
            Candidate("fold axes", [Change(place, summary, _fold(kernel, queries, grids, axes), list(flaws))])
        )
    except NoSafeEdit:
        if not candidates:
            raise
    return candidates


def _axis_queries(texts: ProjectTexts, kernel: KernelSource) -> dict[ast.Call, ast.Constant]:
    """Returns the kernel's calls of `program_id` and `num_programs`, each with its axis."""
    seen, waiting = {kernel.function.name}, [kernel.function]
    while waiting:
        for name in {last_name(each) for each in nodes_of(waiting.pop(), ast.Call)} - seen:
            seen.add(name)
            files = [parsed(source) for source in texts.mentioning(f"def {name}", (".py",))]
            for helper in (each for file in files for each in file.functions if each.name == name and is_jitted(each)):
                if any(last_name(each) in _AXIS_QUERIES for each in nodes_of(helper, ast.Call)):
                    raise NoSafeEdit(f"`{name}` reads the grid too, and other kernels may call it")
                waiting.append(helper)
    queries = {}
    for call in nodes_of(kernel.function, ast.Call):
        if last_name(call) in _AXIS_QUERIES:
            if not isinstance(axis := argument(call, 0, "axis"), ast.Constant):
                raise NoSafeEdit(f"the axis at {kernel.file.place(call)} is not a plain number")
            queries[call] = axis
    return queries


def _swap(kernel: KernelSource, queries: dict[ast.Call, ast.Constant], grids: list[_Grid], axis: int) -> list[Edit]:
    other: dict[object, int] = {0: axis, axis: 0}
    edits = [kernel.file.replace(each, str(other[each.value])) for each in queries.values() if each.value in other]
    for grid in grids:
        edits += grid.rewritten([grid.extent(other.get(each, each)) for each in range(len(grid.extents.elts))])
    return edits


def _fold(
    kernel: KernelSource, queries: dict[ast.Call, ast.Constant], grids: list[_Grid], axes: list[int]
) -> list[Edit]:
    """The kernel is told all of the folded extents but one, which may depend on its configuration."""
    folded, file, arguments = [0, *axes], kernel.file, kernel.function.args
    tuned = [axis for axis in folded if any(grid.depends_on_tuning(axis) for grid in grids)]
    if len(tuned) > 1:
        raise NoSafeEdit("two axes of the grid depend on the kernel's configuration")
    last = tuned[0] if tuned else folded[-1]
    names = {axis: f"grid_{'xyz'[axis]}" for axis in folded if axis != last}
    if (
        arguments.vararg
        or arguments.kwarg
        or set(names.values()) & (names_in(kernel.function) | {each.arg for each in arguments.args})
    ):
        raise NoSafeEdit("the kernel cannot be given another parameter")

    program, programs = (f"{file.language}.{query}(0)" for query in _AXIS_QUERIES)
    texts: dict[tuple[str, object], str] = {}
    for axis, name in names.items():
        texts["program_id", axis], texts["num_programs", axis] = f"{program} % {name}", name
        program, programs = f"{program} // {name}", f"{programs} // {name}"
    texts["program_id", last], texts["num_programs", last] = program, programs
    edits = []
    for call, number in queries.items():
        if text := texts.get((last_name(call), number.value)):
            is_alone = isinstance(file.parent(call), ast.Assign | ast.Tuple) or text.isidentifier()
            edits.append(Edit(file.name, file.start(call), file.end(call), text if is_alone else f"({text})", is_alone))

    default = "=1" if arguments.defaults else ""
    edits += [file.append_parameter(kernel.function, name + default) for name in names.values()]
    for grid in grids:
        extents = ["1" if axis in folded else grid.extent(axis) for axis in range(len(grid.extents.elts))]
        extents[0] = " * ".join(grid.extent(axis, as_factor=True) for axis in folded)
        while extents[-1] == "1":
            extents.pop()
        edits += grid.rewritten(extents)
        call = grid.launch.call
        _require_same_values(grid)
        edits += [grid.launch.file.append_argument(call, f"{name}={grid.extent(axis)}") for axis, name in names.items()]
    return edits


def _require_same_values(grid: _Grid) -> None:
    """The launch repeats an extent, so its variables must not change after the grid is made."""
    file, variables = grid.launch.file, grid.launch.variables
    for name in () if grid.tuning or grid.is_shared else names_in(grid.extents):
        for each in variables.assignments.get(name, []):
            if file.end(grid.extents) < file.start(each.statement) < file.start(grid.launch.call):
                raise NoSafeEdit(f"`{name}` changes between the grid and the launch")


def short_grid_candidates(texts: ProjectTexts, flaws: Sequence[Flaw]) -> list[Candidate]:
    """An extent that is capped or rounded down leaves the end of the output unwritten."""
    launches = launches_of(texts, kernel_of(texts, flaws[0]))
    calls = {(flaw.call.file, flaw.call.line) for flaw in flaws if flaw.call}
    candidates = []
    for launch in launches:
        if not any(
            (launch.file.name, line) in calls for line in range(launch.call.lineno, (launch.call.end_lineno or 0) + 1)
        ):
            continue
        file = launch.file
        for extent in _grid_of(launch, launches).extents.elts:
            node = _followed(launch.variables, extent)
            if found := _covering(node, file.quote, file.alias("triton") or "triton", launch.variables):
                change = Change(file.place(node), found[0], [file.replace(node, found[1])], list(flaws))
                candidates.append(Candidate(f"{found[0]} at {change.place}:{change.place.column}", [change]))
    if not candidates:
        raise NoSafeEdit("no extent of the grid is capped or rounded down")
    return candidates


def _followed(variables: Variables, node: ast.expr) -> ast.expr:
    """Returns the value of a variable, if the launch is given nothing else that has it."""
    return (isinstance(node, ast.Name) and variables.only_value(node)) or node


def _covering(
    node: ast.expr, quote: Callable[[ast.expr], str], triton: str, variables: Variables
) -> tuple[str, str] | None:
    """Returns what the edit does, and the new extent."""
    match node:
        case ast.BinOp(left, ast.FloorDiv(), right) if not isinstance(left, ast.BinOp) or isinstance(left.op, ast.Mult):
            return "round the grid up", f"{triton}.cdiv({quote(left)}, {quote(right)})"
        case ast.Call(ast.Name("min"), [_, _] as both):
            sizes = [each for each in both if not _is_fixed(_followed(variables, each))]
            return ("take the cap off the grid", quote(sizes[0])) if len(sizes) == 1 else None
    return None


def _is_fixed(node: ast.expr) -> bool:
    return all(name.isupper() for name in names_in(node))
