"""Mends the grid of a CUDA kernel that is too long on y or z, or too short for its output."""

import re
from collections.abc import Sequence

from lt_harness.check.patching.cpp.launches import CudaLaunch, kernel_and_launches, made_from, single_change
from lt_harness.check.patching.cpp.names import (
    Function,
    Names,
)
from lt_harness.check.patching.cpp.syntax import CppFile, Node, listed
from lt_harness.check.patching.cpp.widening import callee
from lt_harness.check.patching.edits import Candidate, Edit, Flaw, NoSafeEdit
from lt_harness.model.launches import GRID_LIMIT

_LETTERS = "xyz"
_GRID_VARIABLES = ("blockIdx", "gridDim")
_FOLDED_EXTENT = "grid_x"
_Grids = dict[CudaLaunch, list[list[Node]]]  # the extents of each


def _extents(names: Names, launch: CudaLaunch) -> list[list[Node]]:
    grid = launch.geometry[0]
    declared = names.declaration(launch.file, grid[0]) if len(grid) == 1 else None
    if grid[0].text != "dim3" and not (declared and declared.type_name in ("dim3", "auto")):
        return [grid]
    value = made_from(names, launch.file, grid)
    is_list = value[-1].text in ("(", "{") and value[0].text in ("dim3", "(", "{") and len(value) <= 2
    return listed(value[-1].inner) if is_list else [value]


def long_grid_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    kernel, launches = kernel_and_launches(names, file, flaws[0])
    assert kernel.body
    axes = sorted({flaw.axis for flaw in flaws if flaw.axis})
    grids = {launch: _extents(names, launch) for launch in launches}
    if any(len(extents) <= axes[-1] for extents in grids.values()):
        raise NoSafeEdit("the grid is not written out as one dim3")
    _require_own_grids(names, launches)
    body, letters = kernel.file.quote([kernel.body]), [_LETTERS[axis] for axis in axes]
    if all(re.search(rf"\+=[^;]*\bgridDim\.{letter}\b", body) for letter in letters):
        edits = [
            edit
            for launch, extents in grids.items()
            for axis in axes
            for edit in _wrapped(launch.file, extents[axis], "std::min<int64_t>(", f", {GRID_LIMIT[axis]})")
        ]
        return [single_change("cap the grid, since the kernel loops over the rest", edits, names, flaws)]
    if len(axes) > 1:
        raise NoSafeEdit("two axes are too long, and the kernel does not loop over them")
    queries = _axis_queries(names, kernel)
    swap = single_change(
        f"swap the grid's axes x and {letters[0]}", _swap(kernel, queries, grids, axes[0]), names, flaws
    )
    if len(names.functions(kernel.file, kernel.name.text)) > 1 or _FOLDED_EXTENT in body:
        return [swap]  # a prototype would need the new parameter too
    edits = _fold(kernel, queries, grids, axes[0])
    return [swap, single_change(f"fold the grid's axis {letters[0]} into x", edits, names, flaws)]


def _require_own_grids(names: Names, launches: list[CudaLaunch]) -> None:
    own = [launch.geometry[0][0] for launch in launches]
    for launch, first in zip(launches, own, strict=True):
        declared = names.declaration(launch.file, first) if len(launch.geometry[0]) == 1 else None
        for file, use in names.uses(declared) if declared else ():
            if use not in own:
                raise NoSafeEdit(f"{file.source.place(use.start)} uses the grid too")


def _axis_queries(names: Names, kernel: Function) -> list[Node]:
    """Returns the `x`, `y` and `z` of each `blockIdx` and `gridDim` in the kernel."""
    assert kernel.body
    nodes = list(kernel.body.within())
    for name in {node.text for node in nodes if node.is_name and node.beside(1).text in ("(", "<")}:
        for helper in names.functions(kernel.file, name):
            if helper.body and any(each.text in _GRID_VARIABLES for each in helper.body.within()):
                raise NoSafeEdit(f"`{name}` reads the grid too, and other kernels may call it")
    return [node.beside(2) for node in nodes if node.text in _GRID_VARIABLES]


def _swap(kernel: Function, queries: list[Node], grids: _Grids, axis: int) -> list[Edit]:
    other = {"x": _LETTERS[axis], _LETTERS[axis]: "x"}
    edits = [
        launch.file.replace(extents[old], launch.file.quote(extents[new]))
        for launch, extents in grids.items()
        for old, new in ((0, axis), (axis, 0))
    ]
    return edits + [kernel.file.replace([node], other[node.text]) for node in queries if node.text in other]


def _fold(kernel: Function, queries: list[Node], grids: _Grids, axis: int) -> list[Edit]:
    edits = []
    for launch, extents in grids.items():
        file, first, folded = launch.file, extents[0], extents[axis]
        factors = [file.quote(each) if len(each) == 1 else f"({file.quote(each)})" for each in (first, folded)]
        edits += [
            file.replace(first, " * ".join(factors)),
            file.insert(launch.arguments.inner[-1].end, f", {file.quote(first)}"),
        ]
        is_last = axis == len(extents) - 1
        edits.append(
            Edit(file.name, extents[axis - 1][-1].end, folded[-1].end, "") if is_last else file.replace(folded, "1")
        )
    texts = {
        ("blockIdx", "x"): f"blockIdx.x % {_FOLDED_EXTENT}",
        ("blockIdx", _LETTERS[axis]): f"blockIdx.x / {_FOLDED_EXTENT}",
        ("gridDim", _LETTERS[axis]): f"gridDim.x / {_FOLDED_EXTENT}",
        ("gridDim", "x"): _FOLDED_EXTENT,
    }
    for node in queries:
        if text := texts.get((node.beside(-2).text, node.text)):
            is_alone = node.beside(-3).text in ("=", "") and node.beside(1).text in (";", ",", "")
            edits.append(
                kernel.file.replace([node.beside(-2), node], text if is_alone or text.isidentifier() else f"({text})")
            )
    return [*edits, kernel.file.insert(kernel.parameters[-1][-1].end, f", unsigned {_FOLDED_EXTENT}")]


def _wrapped(file: CppFile, nodes: Sequence[Node], before: str, after: str) -> list[Edit]:
    return [file.insert(nodes[0].start, before), file.insert(nodes[-1].end, after)]


def short_grid_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    """An extent that is capped or rounded down leaves the end of the output unwritten."""
    candidates = {}
    for launch in kernel_and_launches(names, file, flaws[0])[1]:
        source = launch.file
        for extent in _extents(names, launch):
            nodes = made_from(names, source, extent)
            while nodes[0].text == "static_cast" and len(nodes) > 1 and nodes[-1].text == "(":
                nodes = nodes[-1].inner
            where, value = source.source.place(nodes[0].start), source.whole(nodes)
            if value and value.symbol == "/" and len(value.sides[1].nodes) == 1 and value.sides[0].nodes[0].text != "(":
                edits = _wrapped(source, value.sides[0].nodes, "(", f" + {source.quote(value.sides[1].nodes)} - 1)")
                candidates[where] = single_change(f"round the grid up at {where}", edits, names, flaws)
            elif nodes[-1].text == "(" and callee(nodes[-1]).text == "min":
                sizes = [each for each in listed(nodes[-1].inner) if not _is_number(made_from(names, source, each))]
                if len(sizes) == 1:
                    edits = [source.replace(nodes, source.quote(sizes[0]))]
                    candidates[where] = single_change(f"take the cap off the grid at {where}", edits, names, flaws)
    if not candidates:
        raise NoSafeEdit("no extent of the grid is capped or rounded down")
    return list(candidates.values())


def _is_number(nodes: Sequence[Node]) -> bool:
    return not any(each.is_name and not each.text.isupper() for each in nodes)
