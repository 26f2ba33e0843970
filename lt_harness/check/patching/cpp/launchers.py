"""Mends what a CUDA launcher chooses: its grid, its shared memory, or the 32-bit instance of a template."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lt_harness.check.patching.cpp.names import (
    NARROW,
    WIDE,
    Function,
    Names,
    declarations_in,
    function_at,
)
from lt_harness.check.patching.cpp.syntax import CppFile, Node, closing_angle, listed
from lt_harness.check.patching.cpp.widening import callee
from lt_harness.check.patching.edits import Candidate, Change, Edit, Flaw, NoSafeEdit
from lt_harness.model.launches import GRID_LIMIT

_MOST_VARIABLES = 3  # between a launch and the expression that gives one of its figures


@dataclass(frozen=True)
class _Launch:
    file: CppFile
    opening: Node  # its <<<

    @property
    def geometry(self) -> list[list[Node]]:
        node, nodes = self.opening.beside(1), []
        while node.text not in (">>>", ""):
            nodes.append(node)
            node = node.beside(1)
        return listed(nodes)


def _kernel_and_launches(names: Names, file: CppFile, flaw: Flaw) -> tuple[Function, list[_Launch]]:
    name = flaw.kernels[0].name if len(flaw.kernels) == 1 else ""
    definitions = [each for each in names.functions(file, name) if each.body] if name else []
    files = names.files_with(name, file) if definitions else []
    launches = [
        _Launch(each, node) for each in files for node in each.nodes if node.text == "<<<" and callee(node).text == name
    ]
    if len(definitions) != 1 or not launches:
        raise NoSafeEdit("the project does not show one definition of the kernel, with its launches")
    return definitions[0], launches


def _value(names: Names, file: CppFile, nodes: list[Node]) -> list[Node]:
    """Follows a variable to what it is made from."""
    for _ in range(_MOST_VARIABLES):
        declared = names.declaration(file, nodes[0]) if len(nodes) == 1 and nodes[0].is_name else None
        if declared is None or declared.name.group is None or declared.file is not file:
            break
        following = declared.name.beside(1)
        nodes = [following] if following.text in ("(", "{") else declared.initial_value or nodes
    return nodes


def _extents(names: Names, launch: _Launch) -> list[list[Node]]:
    grid = launch.geometry[0]
    declared = names.declaration(launch.file, grid[0]) if len(grid) == 1 else None
    if grid[0].text != "dim3" and not (declared and declared.type_name in ("dim3", "auto")):
        return [grid]
    value = _value(names, launch.file, grid)
    is_list = value[-1].text in ("(", "{") and value[0].text in ("dim3", "(", "{") and len(value) <= 2
    return listed(value[-1].inner) if is_list else [value]


def _one(approach: str, edits: list[Edit], names: Names, flaws: Sequence[Flaw]) -> Candidate:
    place = names.texts.read(edits[0].file).place(edits[0].start)
    return Candidate(approach, [Change(place, approach, list(dict.fromkeys(edits)), list(flaws))])


def long_grid_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    kernel, launches = _kernel_and_launches(names, file, flaws[0])
    assert kernel.body
    axes = sorted({flaw.axis for flaw in flaws if flaw.axis})
    grids = [(launch.file, _extents(names, launch)) for launch in launches]
    if any(len(extents) <= axes[-1] for _, extents in grids):
        raise NoSafeEdit("the grid is not written out as one dim3")
    body, letters = kernel.file.quote([kernel.body]), ["xyz"[axis] for axis in axes]
    if all(re.search(rf"\+=[^;]*\bgridDim\.{letter}\b", body) for letter in letters):
        edits = [
            edit
            for each, extents in grids
            for axis in axes
            for edit in _wrapped(each, extents[axis], "std::min<int64_t>(", f", {GRID_LIMIT[axis]})")
        ]
        return [_one("cap the grid, since the kernel loops over the rest", edits, names, flaws)]
    if len(axes) > 1:
        raise NoSafeEdit("two axes are too long, and the kernel does not loop over them")
    other = {"x": letters[0], letters[0]: "x"}
    edits = [
        each.replace(extents[old], each.quote(extents[new]))
        for each, extents in grids
        for old, new in ((0, axes[0]), (axes[0], 0))
    ]
    for node in kernel.body.within():
        if node.text in other and node.beside(-2).text in ("blockIdx", "gridDim"):
            edits.append(kernel.file.replace([node], other[node.text]))
    return [_one(f"swap the grid's axes x and {letters[0]}", edits, names, flaws)]


def _wrapped(file: CppFile, nodes: Sequence[Node], before: str, after: str) -> list[Edit]:
    return [file.insert(nodes[0].start, before), file.insert(nodes[-1].end, after)]


def short_grid_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    """An extent that is capped or rounded down leaves the end of the output unwritten."""
    candidates = {}
    for launch in _kernel_and_launches(names, file, flaws[0])[1]:
        source = launch.file
        for extent in _extents(names, launch):
            nodes = _value(names, source, extent)
            while nodes[0].text == "static_cast" and len(nodes) > 1 and nodes[-1].text == "(":
                nodes = nodes[-1].inner
            where, value = source.source.place(nodes[0].start), source.whole(nodes)
            if value and value.symbol == "/" and len(value.sides[1].nodes) == 1 and value.sides[0].nodes[0].text != "(":
                edits = _wrapped(source, value.sides[0].nodes, "(", f" + {source.quote(value.sides[1].nodes)} - 1)")
                candidates[where] = _one(f"round the grid up at {where}", edits, names, flaws)
            elif nodes[-1].text == "(" and callee(nodes[-1]).text == "min":
                sizes = [each for each in listed(nodes[-1].inner) if not _is_number(_value(names, source, each))]
                if len(sizes) == 1:
                    edits = [source.replace(nodes, source.quote(sizes[0]))]
                    candidates[where] = _one(f"take the cap off the grid at {where}", edits, names, flaws)
    if not candidates:
        raise NoSafeEdit("no extent of the grid is capped or rounded down")
    return list(candidates.values())


def _is_number(nodes: Sequence[Node]) -> bool:
    return not any(each.is_name and not each.text.isupper() for each in nodes)


def shared_memory_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    """Shared memory that is sized with `sizeof(int)` is too small where the kernel keeps a wider index there."""
    kernel, launches = _kernel_and_launches(names, file, flaws[0])
    assert kernel.body
    body = kernel.file.quote([kernel.body])
    kept = [name for name in re.findall(r"(\w+)\s*\*\s*[>)]|extern\s+__shared__\s+(\w+)", body) if "__shared__" in body]
    candidates = []
    for name in dict.fromkeys(first or second for first, second in kept):
        if name in kernel.type_parameters or WIDE.fullmatch(name) or name.endswith("_t"):
            edits = [edit for launch in launches for edit in _resized(names, kernel, launch, name)]
            candidates += [_one(f"size shared memory by `{name}`", edits, names, flaws)] if edits else []
    if not candidates:
        raise NoSafeEdit("only shared memory that is sized by too narrow a type has a known edit")
    return candidates


def _resized(names: Names, kernel: Function, launch: _Launch, name: str) -> Iterator[Edit]:
    file = launch.file
    if name in kernel.type_parameters:  # the launcher may have another name for it
        arguments = _template_arguments(callee(launch.opening))[kernel.type_parameters.index(name) :]
        name = file.quote(arguments[0]) if arguments else name
    size = _value(names, file, launch.geometry[2]) if len(launch.geometry) > 2 else []
    nodes = [each for node in size for each in (node, *node.within())]
    types = [each.inner for each in nodes if each.beside(-1).text == "sizeof" and each.inner]
    if name not in map(file.quote, types):
        yield from (file.replace(each, name) for each in types if NARROW.fullmatch(file.quote(each)))


def _template_arguments(name: Node) -> list[list[Node]]:
    closing = closing_angle(name.beside(1)) if name.beside(1).text == "<" else None
    return listed([name.beside(step) for step in range(2, closing.index - name.index)]) if closing else []


def dispatch_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    """A launcher that chooses 32-bit indices from one tensor's size is made to ask the same of its other tensors."""
    function = function_at(file, file.source.offset_of(flaws[0].place))
    if not function or not function.type_parameters:
        return []
    edits = [edit for node in file.nodes if node.text == "if" for edit in _stricter(names, file, node)]
    return [_one("choose 32-bit indices only if every tensor allows them", edits, names, flaws)] if edits else []


def _stricter(names: Names, file: CppFile, keyword: Node) -> Iterator[Edit]:
    condition, chosen, other = keyword.beside(1), keyword.beside(2), keyword.beside(4)
    if keyword.beside(3).text != "else" or not condition.inner:
        return
    is_narrow, is_other_narrow = (_index_width(file, block) for block in (chosen, other))
    if {is_narrow, is_other_narrow} != {True, False}:
        return
    test = _value(names, file, condition.inner)
    tensors = dict.fromkeys(each.text for each in chosen.within() if _is_tensor(names, file, each, test[0]))
    asked = {each.text for node in test for each in (node, *node.within())} & tensors.keys()
    if len(asked) == 1 and len(tensors) > 1 and not any(each.text in ("&&", "||", "?") for each in test):
        name, joint = asked.pop(), " && " if is_narrow else " || "
        more = [re.sub(rf"(?<![.\w]){name}\b", each, file.quote(test)) for each in tensors if each != name]
        yield file.insert(test[-1].end, "".join(joint + each for each in more))


def _index_width(file: CppFile, block: Node) -> bool | None:
    """Returns whether the block instantiates a template for a narrow integer, or None if for no integer."""
    types = [file.quote(each) for node in block.within() if node.is_name for each in _template_arguments(node) if each]
    return (
        True
        if any(map(NARROW.fullmatch, types)) and not any(map(WIDE.fullmatch, types))
        else False
        if any(map(WIDE.fullmatch, types))
        else None
    )


def _is_tensor(names: Names, file: CppFile, use: Node, before: Node) -> bool:
    declared = names.declaration(file, use) if use.is_name and use.beside(-1).text not in (".", "->") else None
    if declared is None or declared not in declarations_in(file) or declared.name.start > before.start:
        return False
    made = file.quote(declared.initial_value) if declared.initial_value else ""
    return declared.type_name.endswith("Tensor") or bool(
        re.search(r"(empty|zeros|full)(_like)?\(|\.contiguous\(", made)
    )
