"""Says which kernels an edit can change: their own code, or only the way in which they are launched."""

import ast
import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from lt_harness.check.patching.cpp import syntax as cpp
from lt_harness.check.patching.cpp.names import function_at, functions_in
from lt_harness.check.patching.edits import Edit, NoSafeEdit
from lt_harness.check.patching.rules import is_cpp
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton import syntax as python
from lt_harness.model.python_names import last_name
from lt_harness.verdicts.records import KernelId


def recompiled(texts: ProjectTexts, edits: Iterable[Edit], kernels: Collection[KernelId]) -> set[KernelId]:
    """Returns the kernels whose code has one of the edits, or calls a function that has."""
    found = set()
    for edit in edits:
        source = texts.read(edit.file)
        place = source.place(edit.start)
        if is_cpp(texts, place):
            inner = function_at(cpp.parsed(source), edit.start)
            name = inner.name.text if inner else ""
        else:
            function = python.parsed(source).function_at(place.line)
            name = function.name if function and function.decorator_list else " "
        near = [each for each in kernels if each.file == edit.file or _may_import(texts, each, edit.file, name)]
        found |= {each for each in near if not name or name in _reached_from(texts, each, edit.file)}
    return found


def affected(texts: ProjectTexts, edits: Collection[Edit], kernels: Collection[KernelId]) -> set[KernelId]:
    """Also returns the kernels that an edited C++ file names, since its host code may launch them."""
    places = (texts.read(edit.file).place(edit.start) for edit in edits)
    hosts = [texts.read(file).text for file in {place.file for place in places if is_cpp(texts, place)}]
    named = {each for each in kernels if any(re.search(rf"\b{each.name}\b", text) for text in hosts)}
    return recompiled(texts, edits, kernels) | named


def _may_import(texts: ProjectTexts, kernel: KernelId, file: str, name: str) -> bool:
    """A namesake in the kernel's own file hides the edited function."""
    if kernel.file not in texts.files or name in _mentions(texts, kernel.file):
        return False
    return file.endswith(".py") == kernel.file.endswith(".py") and (bool(name) or not file.endswith((".cu", ".py")))


def _reached_from(texts: ProjectTexts, kernel: KernelId, other_file: str) -> set[str]:
    mentions = _mentions(texts, other_file) | _mentions(texts, kernel.file)
    reached, waiting = {kernel.name}, [kernel.name]
    while waiting:
        fresh = mentions.get(waiting.pop(), set()) - reached
        reached |= fresh
        waiting += fresh
    return reached


@functools.lru_cache(maxsize=256)
def _mentions(texts: ProjectTexts, file: str) -> dict[str, set[str]]:
    """Returns the names that each function of a file mentions."""
    found: dict[str, set[str]] = defaultdict(set)
    with contextlib.suppress(NoSafeEdit):  # a file that cannot be read is taken to call nothing
        source = texts.read(file)
        for function in python.parsed(source).functions if file.endswith(".py") else ():
            found[function.name].update(map(last_name, ast.walk(function)))
        for each in functions_in(cpp.parsed(source)):
            if each.body:
                found[each.name.text].update(node.text for node in each.body.within())
    return dict(found)
