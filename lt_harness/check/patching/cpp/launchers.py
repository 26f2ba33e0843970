"""Mends what a CUDA launcher chooses by an index's width: its shared memory, or the instance of a template."""

import re
from collections.abc import Iterator, Sequence

from lt_harness.check.patching.cpp.launches import CudaLaunch, kernel_and_launches, made_from, single_change
from lt_harness.check.patching.cpp.names import (
    NARROW,
    WIDE,
    Function,
    Names,
    declarations_in,
    function_at,
    functions_in,
)
from lt_harness.check.patching.cpp.syntax import CppFile, Node, closing_angle, listed
from lt_harness.check.patching.cpp.widening import callee
from lt_harness.check.patching.edits import Candidate, Edit, Flaw, NoSafeEdit


def shared_memory_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    """Shared memory that is sized with `sizeof(int)` is too small where the kernel keeps a wider index there."""
    kernel, launches = kernel_and_launches(names, file, flaws[0])
    assert kernel.body
    body = kernel.file.quote([kernel.body])
    kept = [name for name in re.findall(r"(\w+)\s*\*\s*[>)]|extern\s+__shared__\s+(\w+)", body) if "__shared__" in body]
    candidates = []
    for name in dict.fromkeys(first or second for first, second in kept):
        if name in kernel.type_parameters or WIDE.fullmatch(name) or name.endswith("_t"):
            edits = [edit for launch in launches for edit in _resized(names, kernel, launch, name)]
            candidates += [single_change(f"size shared memory by `{name}`", edits, names, flaws)] if edits else []
    if not candidates:
        raise NoSafeEdit("only shared memory that is sized by too narrow a type has a known edit")
    return candidates


def _resized(names: Names, kernel: Function, launch: CudaLaunch, name: str) -> Iterator[Edit]:
    file = launch.file
    if name in kernel.type_parameters:  # the launcher may have another name for it
        arguments = _template_arguments(callee(launch.opening))[kernel.type_parameters.index(name) :]
        name = file.quote(arguments[0]) if arguments else name
    size = made_from(names, file, launch.geometry[2]) if len(launch.geometry) > 2 else []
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
    name = function.name.text
    callers = {each.name.text for each in functions_in(file) if each.body and name in file.quote([each.body])}
    choices = [
        node
        for node in file.nodes
        if node.text == "if" and any(each.text in (name, *callers) for each in node.beside(2).within())
    ]
    edits = [edit for node in choices for edit in _stricter(names, file, node)]
    return (
        [single_change("choose 32-bit indices only if every tensor allows them", edits, names, flaws)] if edits else []
    )


def _stricter(names: Names, file: CppFile, keyword: Node) -> Iterator[Edit]:
    condition, chosen, other = keyword.beside(1), keyword.beside(2), keyword.beside(4)
    if keyword.beside(3).text != "else" or not condition.inner:
        return
    is_narrow, is_other_narrow = (_index_width(file, block) for block in (chosen, other))
    if {is_narrow, is_other_narrow} != {True, False}:
        return
    test = made_from(names, file, condition.inner)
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
