"""Has the real compilers count what kernels take with and without edits, in processes that can be stopped."""

import contextlib
import importlib
import os
import queue
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from lt_harness.check.patching.edits import Change, Edit
from lt_harness.check.patching.reach import recompiled
from lt_harness.check.patching.remedies import Price
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.children.linked import LinkedChild
from lt_harness.model.cards import ARCHITECTURES, Card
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


class Compilers:
    """They start at once, so that they have loaded Triton by the time that the audit ends."""

    def __init__(self, processes: int) -> None:
        self._pool = ThreadPoolExecutor(processes)
        self._idle: queue.LifoQueue[LinkedChild] = queue.LifoQueue()
        self._children: list[LinkedChild] = []
        self._start()

    def submit(self, order: _Order) -> Future[Count]:
        return self._pool.submit(self._compile, order)

    def _compile(self, order: _Order) -> Count:
        while True:
            try:
                child = self._idle.get_nowait()
                break
            except queue.Empty:
                self._start()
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

    def _start(self) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        with Path(os.devnull).open("wb") as nowhere:
            self._children.append(
                child := LinkedChild(command, {**os.environ, "TRITON_INTERPRET": "0"}, output=nowhere)
            )
        self._idle.put(child)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for child in self._children:
            child.kill()
        self._pool.shutdown()
        for child in self._children:
            child.stop()


class Pricer:
    def __init__(
        self, texts: ProjectTexts, kernels: Collection[KernelId], recipes: Path, card: Card, compilers: Compilers
    ) -> None:
        """`kernels` are those that the tests launch."""
        self._texts, self._kernels, self._folder, self._card, self._compilers = texts, kernels, recipes, card, compilers
        self._recipes: dict[KernelId, Recipe] = {}
        self._counts: dict[tuple[KernelId, frozenset[Edit]], Future[Count]] = {}
        self._edited_files: set[str] = set()

    def kernels_of(self, change: Change) -> list[KernelId]:
        """Returns those whose machine code the change alters."""
        retyped = {kernel for flaw in change.flaws for kernel in flaw.kernels if change.wide_tensor}
        return sorted(recompiled(self._texts, change.edits, self._kernels) | retyped)

    def before_and_after(self, changes: Iterable[Change]) -> list[Variant]:
        by_kernel: dict[KernelId, list[Change]] = defaultdict(list)
        for change in changes:
            for kernel in self.kernels_of(change):
                by_kernel[kernel].append(change)
        return [variant for kernel, its in by_kernel.items() for variant in ((kernel, []), (kernel, its))]

    def prices(self, changes: Iterable[Change]) -> dict[KernelId, Price]:
        variants = self.before_and_after(changes)
        counts, prices = self.count(variants), {}
        for (kernel, _), before, after in zip(variants[::2], counts[::2], counts[1::2], strict=True):
            if isinstance(before, KernelUse) and isinstance(after, KernelUse):
                prices[kernel] = Price(kernel.name, before, after)
            else:
                reason = next(each.reason for each in (before, after) if isinstance(each, NotCounted))
                prices[kernel] = Price(kernel.name, None, None, reason)
        return prices

    def count(self, variants: Sequence[Variant]) -> list[Count]:
        return [each.result() if each else NotCounted("no launch of it was recorded") for each in self.begin(variants)]

    def begin(self, variants: Sequence[Variant]) -> list[Future[Count] | None]:
        """A kernel keeps the recipe that it was first counted with, so that its counts can be compared."""
        if any(kernel not in self._recipes for kernel, _ in variants):
            for (file, name), recipe in best_recipes(self._folder).items():
                self._recipes.setdefault(KernelId(self._texts.own_name(file), name), recipe)
        keys = [(kernel, frozenset(edit for each in changes for edit in each.edits)) for kernel, changes in variants]
        self._edited_files |= {edit.file for _, edits in keys for edit in edits}
        for key, variant in zip(keys, variants, strict=True):
            if key not in self._counts and key[0] in self._recipes:
                self._counts[key] = self._compilers.submit(self._order(*variant))
        return [self._counts.get(key) for key in keys]

    def _order(self, kernel: KernelId, changes: Sequence[Change]) -> _Order:
        # A recipe from the patched copy has edited source, so the originals are given too.
        texts = {file: self._texts.read(file).text for file in self._edited_files}
        texts |= self._texts.edited(edit for change in changes for edit in change.edits)
        recipe = self._recipes[kernel]
        if kernel.file in texts:  # it may have been launched from an installed copy
            texts[recipe.kernel.file] = texts[kernel.file]
        card = self._card if recipe.arch == self._card.arch else ARCHITECTURES[recipe.arch]
        return _Order(recipe, card, self._texts.folder, texts, [change.wide_tensor for change in changes])


def serve() -> None:
    """Answers orders until the pipe closes, as it does when the parent ends."""
    link = Connection(int(sys.argv.pop()))
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("triton.runtime.cache").triton_key()  # it hashes the whole compiler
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
