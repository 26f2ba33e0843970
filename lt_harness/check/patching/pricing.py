"""Has the real compilers count what kernels take with and without edits, in processes that can be stopped."""

import os
import queue
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from lt_harness.check.patching.edits import Change
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.children.linked import LinkedChild
from lt_harness.model.cards import Card
from lt_harness.model.kernels import KernelUse
from lt_harness.text import clip, one_line
from lt_harness.verdicts.records import KernelId
from lt_harness.virtual.recipes import Recipe, best_recipes

_SECONDS = 120  # for one kernel
_LONGEST_REASON = 200


class NotCounted(NamedTuple):
    reason: str
    is_refusal: bool = False  # the compiler found an error


Count = KernelUse | NotCounted
Variant = tuple[KernelId, Sequence[Change]]


class _Order(NamedTuple):
    recipe: Recipe
    card: Card
    folder: Path
    texts: Mapping[str, str]  # of the files that are not to be read from the folder
    wide_tensors: Sequence[str]


class Pricer:
    def __init__(self, texts: ProjectTexts, recipes: Path, card: Card, processes: int) -> None:
        self._texts, self._folder, self._card, self._processes = texts, recipes, card, processes
        self._recipes: dict[KernelId, Recipe] = {}
        self._idle: queue.SimpleQueue[LinkedChild] = queue.SimpleQueue()
        self._children: list[LinkedChild] = []
        self._counts: dict[object, Count] = {}
        self._edited_files: set[str] = set()

    def count(self, variants: Sequence[Variant]) -> list[Count]:
        """A kernel keeps the recipe that it was first counted with, so that its counts can be compared."""
        if any(kernel not in self._recipes for kernel, _ in variants):
            found = {
                KernelId(self._texts.own_name(file), name): each
                for (file, name), each in best_recipes(self._folder).items()
            }
            self._recipes = found | self._recipes
        self._edited_files |= {edit.file for _, changes in variants for change in changes for edit in change.edits}
        keys = [
            (kernel, frozenset(edit for change in changes for edit in change.edits)) for kernel, changes in variants
        ]
        fresh = {
            key: variant
            for key, variant in zip(keys, variants, strict=True)
            if key not in self._counts and key[0] in self._recipes
        }
        with ThreadPoolExecutor(self._processes) as pool:
            try:
                self._counts |= zip(fresh, pool.map(self._compile, map(self._order, fresh.values())), strict=True)
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.close()
                raise
        return [self._counts.get(key, NotCounted("no launch of it was recorded")) for key in keys]

    def _order(self, variant: Variant) -> _Order:
        kernel, changes = variant
        # A recipe from the patched copy has edited source, so the originals are given too.
        texts = {file: self._texts.read(file).text for file in self._edited_files}
        texts |= self._texts.edited(edit for change in changes for edit in change.edits)
        recipe = self._recipes[kernel]
        if kernel.file in texts:  # it may have been launched from an installed copy
            texts[recipe.kernel.file] = texts[kernel.file]
        return _Order(recipe, self._card, self._texts.folder, texts, [change.wide_tensor for change in changes])

    def _compile(self, order: _Order) -> Count:
        try:
            child = self._idle.get_nowait()
        except queue.Empty:
            child = self._start()
        try:
            child.link.send(order)
            if child.link.poll(_SECONDS):
                count: Count = child.link.recv()
                self._idle.put(child)
                return count
            reason = f"the compiler had not ended after {_SECONDS} s"
        except (EOFError, OSError):
            reason = "the compiler crashed"
        child.kill()
        return NotCounted(reason)

    def _start(self) -> LinkedChild:
        with Path(os.devnull).open("wb") as nowhere:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            self._children.append(
                child := LinkedChild(command, {**os.environ, "TRITON_INTERPRET": "0"}, output=nowhere)
            )
        return child

    def close(self) -> None:
        while self._children:
            self._children.pop().stop()


def serve() -> None:
    """Answers orders until the pipe closes, as it does when the parent ends."""
    link = Connection(int(sys.argv.pop()))
    while True:
        order = link.recv()
        try:
            link.send(_count(order))
        except Exception as error:  # the compilers raise many kinds
            lines = str(error).strip().splitlines() or [type(error).__name__]
            said = next((line.partition("error")[2].lstrip(": ") for line in lines if "error:" in line), lines[-1])
            link.send(NotCounted(f"the compiler says: {clip(one_line(said), _LONGEST_REASON)}", is_refusal=True))


def _count(order: _Order) -> Count:
    recipe = order.recipe
    if not recipe.content:
        return NotCounted("it names an object that cannot be taken to the compiler's process")
    if isinstance(recipe.content, bytes):
        from lt_harness.virtual.triton.portable import unpacked_kernel
        from lt_harness.virtual.triton.real_compiler import compile_for, use_of

        source, options = unpacked_kernel(recipe.content, order.texts, order.wide_tensors)
        return use_of(compile_for(order.card, source, options), order.card)
    from lt_harness.check.patching.cpp.device_code import cuda_use
    from lt_harness.toolchain.nvrtc import has_nvrtc

    if not has_nvrtc():
        return NotCounted("that needs NVRTC, from the extra [cuda12] or [cuda13]")
    return cuda_use(recipe, recipe.content, order.card, order.folder, order.texts)
