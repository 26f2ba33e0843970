"""Finds a CUDA kernel's definition and its launches in the project's source."""

from collections.abc import Sequence
from dataclasses import dataclass

from lt_harness.check.patching.cpp.names import (
    Function,
    Names,
)
from lt_harness.check.patching.cpp.syntax import CppFile, Node, listed
from lt_harness.check.patching.cpp.widening import callee
from lt_harness.check.patching.edits import Candidate, Change, Edit, Flaw, NoSafeEdit

_MOST_VARIABLES = 3  # between a launch and the expression that gives one of its figures


@dataclass(frozen=True)
class CudaLaunch:
    file: CppFile
    opening: Node  # its <<<

    @property
    def geometry(self) -> list[list[Node]]:
        node, nodes = self.opening.beside(1), []
        while node.text not in (">>>", ""):
            nodes.append(node)
            node = node.beside(1)
        return listed(nodes)

    @property
    def arguments(self) -> Node:
        return self.geometry[-1][-1].beside(2)


def kernel_and_launches(names: Names, file: CppFile, flaw: Flaw) -> tuple[Function, list[CudaLaunch]]:
    name = flaw.kernels[0].name if len(flaw.kernels) == 1 else ""
    definitions = [each for each in names.functions(file, name) if each.body] if name else []
    files = names.files_with(name, file) if definitions else []
    launches = [
        CudaLaunch(each, node)
        for each in files
        for node in each.nodes
        if node.text == "<<<" and callee(node).text == name
    ]
    if len(definitions) != 1 or not launches:
        raise NoSafeEdit("the project does not show one definition of the kernel, with its launches")
    return definitions[0], launches


def made_from(names: Names, file: CppFile, nodes: list[Node]) -> list[Node]:
    """Follows a variable to what it is made from."""
    for _ in range(_MOST_VARIABLES):
        declared = names.declaration(file, nodes[0]) if len(nodes) == 1 and nodes[0].is_name else None
        if declared is None or declared.name.group is None or declared.file is not file:
            break
        following = declared.name.beside(1)
        nodes = [following] if following.text in ("(", "{") else declared.initial_value or nodes
    return nodes


def single_change(approach: str, edits: list[Edit], names: Names, flaws: Sequence[Flaw]) -> Candidate:
    place = names.texts.read(edits[0].file).place(edits[0].start)
    return Candidate(approach, [Change(place, approach, list(dict.fromkeys(edits)), list(flaws))])
