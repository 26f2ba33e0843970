"""Puts the first k of every row in order: the host code behind topk, the sorts and take's gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

import lt_harness as lt

from ._layout import THREADS, WARP, Around, cdiv, divisor, pack, power_of_two_above

SMALL_K_KERNELS = lt.Source(Path(__file__).with_name("small_k.cu"))
SORT_KERNELS = lt.Source(Path(__file__).with_name("merge_sort.cu"))
SMALL_K = 16
SHORT_ROW = 64
WARPS_TO_FILL_A_GPU = 8192
ELEMENTS_PER_WARP = 2048
PARTS_TO_FILL_A_GPU = 1024
SHORTEST_PART = 32768
SORT_TILE = 2048
PLACE_BYTES = 2


class Winners(NamedTuple):
    """The tensors that receive each row's first k. A mask must start as zeros."""

    values: lt.Tensor | None = None
    indices: lt.Tensor | None = None
    mask: lt.Tensor | None = None


def index_dtype(dev: lt.Device, dtype: str | None, length: int) -> lt.DType:
    """The build's index output type, or `dtype` if it holds every index of the axis exactly."""
    if dtype is None:
        return dev.index_output_dtype
    chosen = np.dtype(dtype)
    largest = 2 ** (ml_dtypes.finfo(chosen).nmant + 1) if lt.is_float(chosen) else np.iinfo(chosen).max  # type: ignore[no-untyped-call]
    if length - 1 > largest:
        raise ValueError(f"dtype {chosen} holds indices up to {largest:,}, but the axis has {length:,} elements")
    return chosen


def select(dev: lt.Device, data: lt.Tensor, axis: Around, k: int, winners: Winners, *, descending: bool) -> None:
    if not axis.rows or not k:
        return
    selection = _Selection(dev, axis, k, descending, with_indices=bool(winners.indices or winners.mask))
    source, target = _Stage(Winners(data), axis.length, axis.inner), _Stage(winners, k, axis.inner)
    if k > SMALL_K:
        selection.sort(source, target)
    elif axis.length <= SHORT_ROW or (axis.inner >= WARP and axis.rows >= WARPS_TO_FILL_A_GPU):
        selection.by_thread(source, target)
    else:
        selection.by_block(source, target)


class _Stage(NamedTuple):
    """Rows that a kernel reads or writes."""

    tensors: Winners
    length: int
    inner: int = 1


@dataclass(frozen=True)
class _Selection:
    dev: lt.Device
    axis: Around
    k: int
    descending: bool
    with_indices: bool

    def by_thread(self, source: _Stage, target: _Stage) -> None:
        list_bytes = self._list_bytes(source)
        threads = min(THREADS, lt.SHARED_LIMIT // list_bytes // WARP * WARP)
        kernel = SMALL_K_KERNELS.kernel("select_by_thread", *self._types(source, target))
        arguments = (*self._step(source, target), self.axis.rows, threads, self.k)
        grid = cdiv(self.axis.rows, threads)
        self.dev.launch(kernel, grid, threads, *arguments, shared_bytes=threads * list_bytes, any_block_size=True)

    def by_block(self, source: _Stage, target: _Stage) -> None:
        """Long rows that are too few to fill a GPU are cut into parts, whose winners then meet in a second round."""
        parts = min(PARTS_TO_FILL_A_GPU // self.axis.rows, source.length // SHORTEST_PART)
        if parts > 1:
            candidates = self._workspace(source, parts * self.k)
            self._scan(source, candidates, parts)
            source = candidates
        self._scan(source, target, 1)

    def sort(self, source: _Stage, target: _Stage) -> None:
        tile = min(SORT_TILE, power_of_two_above(source.length))
        tiles, run = cdiv(source.length, tile), min(self.k, tile)
        runs = target if tiles == 1 else self._workspace(source, _survivors(source.length, tile, run))
        types = self._types(source, runs)
        self.dev.launch(
            SORT_KERNELS.kernel("sort_tiles", *types),
            self.axis.rows * tiles,
            _sorting_threads(tile),
            *(*self._step(source, runs), self._divisor(tiles), tile, run),
            shared_bytes=2 * tile * (types[0].itemsize + PLACE_BYTES),
            host_kernel=SORT_KERNELS.kernel("sort_tiles_on_host", *types, SORT_TILE),
        )
        while runs is not target:
            kept = min(self.k, 2 * run)
            is_last = runs.length <= 2 * run
            merged = target if is_last else self._workspace(source, _survivors(runs.length, 2 * run, kept))
            self._merge(runs, merged, run, kept)
            runs, run = merged, kept

    def _scan(self, source: _Stage, target: _Stage, parts: int) -> None:
        blocks, part_length = self.axis.rows * parts, source.length // parts
        warps = max(1, min(32, part_length // ELEMENTS_PER_WARP, cdiv(WARPS_TO_FILL_A_GPU, blocks)))
        self.dev.launch(
            SMALL_K_KERNELS.kernel("select_by_block", *self._types(source, target), source.inner == 1),
            blocks,
            warps * WARP,
            *(*self._step(source, target), source.tensors.indices, self._divisor(parts), part_length, self.k),
            shared_bytes=warps * self._list_bytes(source),
            any_block_size=True,
        )

    def _merge(self, source: _Stage, target: _Stage, run: int, kept: int) -> None:
        tile = min(SORT_TILE, power_of_two_above(kept))
        whole_pairs, rest = divmod(target.length, kept)
        per_pair = cdiv(kept, tile)
        per_row = whole_pairs * per_pair + cdiv(rest, tile)
        types = self._types(source, target)
        self.dev.launch(
            SORT_KERNELS.kernel("merge_runs", *types),
            self.axis.rows * per_row,
            _sorting_threads(tile),
            *self._step(source, target),
            *(source.tensors.indices, self._divisor(per_row), self._divisor(per_pair), tile, run, kept),
            shared_bytes=tile * (types[0].itemsize + PLACE_BYTES),
            any_block_size=True,
        )

    def _list_bytes(self, source: _Stage) -> int:
        """The lists hold index_t, whatever type the indices are returned in."""
        return self.k * (_values(source).dtype.itemsize + self.dev.index_dtype.itemsize)

    def _workspace(self, source: _Stage, length: int) -> _Stage:
        shape, reach = (self.axis.rows, length), (0, self.axis.length - 1)
        indices = self.dev.empty(shape, self.dev.index_dtype, range=reach) if self.with_indices else None
        return _Stage(Winners(self.dev.empty(shape, _values(source).dtype), indices), length)

    def _types(self, source: _Stage, target: _Stage) -> tuple[lt.DType, lt.DType]:
        indices = target.tensors.indices
        return _values(source).dtype, indices.dtype if indices else self.dev.index_dtype

    def _step(self, source: _Stage, target: _Stage) -> Sequence[lt.Tensor | lt.Array | None]:
        """The arguments with which every selection kernel begins."""
        rows = (field for stage in (source, target) for field in (stage.length, *divisor(self.dev, stage.inner)))
        return *target.tensors, _values(source), pack(self.dev, *rows, self.axis.length, self.descending)

    def _divisor(self, value: int) -> lt.Array:
        return pack(self.dev, *divisor(self.dev, value))


def _values(stage: _Stage) -> lt.Tensor:
    assert stage.tensors.values
    return stage.tensors.values


def _survivors(length: int, group: int, kept: int) -> int:
    """How many elements remain when each `group` of a row keeps its first `kept`."""
    return length // group * kept + min(kept, length % group)


def _sorting_threads(tile: int) -> int:
    return max(WARP, tile // 8)
