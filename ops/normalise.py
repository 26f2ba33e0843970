import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._layout import (
    FLOATS,
    PIECE,
    WARP,
    Around,
    around,
    cdiv,
    divisor,
    pack,
    power_of_two_above,
    require_dtype,
    require_packed,
)

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
LONGEST_PART, PER_THREAD = 16384, 16  # as in normalise.cu
SMALL_TEAM_BLOCK = 128
FEW_COLUMNS = 8  # up to here a CPU takes them one at a time, since most of a vector would be idle
WHOLE, MEASURE_PARTS, APPLY_TO_PARTS = range(3)
CONTIGUOUS, WIDE, COLUMNS = range(3)

Pieces = Callable[[], Iterator[lt.Array]]


def _row_statistics(
    data: lt.LazyArray, rows: Around, measure: Callable[[Pieces], tuple[lt.Array, lt.Array]]
) -> Callable[[lt.Window], tuple[lt.Array, lt.Array, lt.Array]]:
    """Gives a window's elements in float64, and `measure` of the rows that it cuts through."""
    viewed = data.reshape(*rows)

    @functools.lru_cache(maxsize=16)  # a long row has many windows
    def of_rows(outers: range, inners: range) -> tuple[lt.Array, lt.Array]:
        step = max(1, PIECE // (len(outers) * len(inners)))
        return measure(
            lambda: (
                viewed[outers.start : outers.stop, at : at + step, inners.start : inners.stop].astype(np.float64)
                for at in range(0, rows.length, step)
            )
        )

    def in_window(window: lt.Window) -> tuple[lt.Array, lt.Array, lt.Array]:
        outers, _, inners = (range(part.start, part.stop) for part in window)
        return viewed[window].astype(np.float64), *of_rows(outers, inners)

    return in_window


def _total(pieces: Iterator[lt.Array]) -> lt.Array:
    return np.asarray(sum(piece.sum(axis=1, keepdims=True) for piece in pieces))


def expect_softmax(data: lt.LazyArray, *, axis: int) -> lt.Expected:
    rows = around(data.shape, axis)

    def measure(pieces: Pieces) -> tuple[lt.Array, lt.Array]:
        top = functools.reduce(np.maximum, (piece.max(axis=1, keepdims=True) for piece in pieces()))
        return top, _total(np.exp(piece - top) for piece in pieces())

    in_window = _row_statistics(data, rows, measure)

    def values(window: lt.Window) -> lt.Array:
        x, top, total = in_window(window)
        return np.asarray(np.exp(x - top) / total)

    return lt.Expected(data.shape, values, dtype=data.dtype, view=rows, scale=1 / max(1, rows.length))


@lt.operator(windowed=expect_softmax)
def softmax(dev: lt.Device, data: lt.Tensor, *, axis: int = -1) -> lt.Tensor:
    return _normalise(dev, "softmax", data, around(data.shape, axis))


def expect_layer_norm(data: lt.LazyArray, gamma: lt.LazyArray, beta: lt.LazyArray, *, eps: float) -> lt.Expected:
    rows = around(data.shape, -1)

    def measure(pieces: Pieces) -> tuple[lt.Array, lt.Array]:
        mean = _total(pieces()) / rows.length
        return mean, _total((piece - mean) ** 2 for piece in pieces()) / rows.length

    in_window = _row_statistics(data, rows, measure)

    def values(window: lt.Window) -> lt.Array:
        x, mean, variance = in_window(window)
        gain, offset = (weights[window[1]][:, None] for weights in (gamma, beta))
        return np.asarray((x - mean) / np.sqrt(variance + np.float32(eps)) * gain + offset)

    return lt.Expected(data.shape, values, dtype=data.dtype, view=rows)


@lt.operator(windowed=expect_layer_norm)
def layer_norm(dev: lt.Device, data: lt.Tensor, gamma: lt.Tensor, beta: lt.Tensor, *, eps: float = 1e-5) -> lt.Tensor:
    """Over the last axis, with the biased variance. As in MXNet, `eps` is rounded to float32."""
    rows = around(data.shape, -1)
    if not gamma.shape == beta.shape == (rows.length,):
        raise ValueError(f"gamma {gamma.shape} and beta {beta.shape} must both have shape ({rows.length},)")
    require_packed(gamma, beta)
    return _normalise(dev, "layer_norm", data, rows, gamma, beta, eps)


def _normalise(dev: lt.Device, name: str, data: lt.Tensor, rows: Around, *extras: lt.Tensor | float) -> lt.Tensor:
    require_dtype(data, FLOATS)
    out = dev.empty(data.shape, data.dtype)
    if not out.size:
        return out
    side_by_side = min(rows.inner, WARP)  # rows that share a block, so that a warp reads neighbouring elements
    per_row = cdiv(rows.length, LONGEST_PART // power_of_two_above(side_by_side))
    part_length, total = min(rows.length, cdiv(rows.length, per_row * PER_THREAD) * PER_THREAD), rows.rows * per_row
    divisors = (field for value in (rows.inner, rows.rows, per_row) for field in divisor(dev, value))
    parts = pack(dev, rows.length, *divisors, part_length, total)
    threads = cdiv(part_length, PER_THREAD)
    if rows.inner > 1:
        threads = power_of_two_above(threads)
        teams = side_by_side * max(1, SMALL_TEAM_BLOCK // (side_by_side * threads))
        layout, block = COLUMNS, (teams, threads)
    else:
        threads = power_of_two_above(threads) if threads <= WARP else cdiv(threads, WARP) * WARP
        teams = SMALL_TEAM_BLOCK // threads if threads <= WARP else 1
        layout, block = WIDE if rows.length * data.dtype.itemsize % 16 == 0 else CONTIGUOUS, (threads, teams)

    def launch(which: int, statistics: lt.Tensor | None) -> None:
        kernel = KERNELS.kernel(name, data.dtype, layout, which)
        on_host = KERNELS.kernel("softmax_columns_on_host", data.dtype, which) if rows.inner > FEW_COLUMNS else None
        arguments = (out, data, statistics, parts, teams, *extras)
        dev.launch(kernel, cdiv(total, teams), block, *arguments, any_block_size=True, host_kernel=on_host)

    if per_row == 1:
        launch(WHOLE, None)
        return out
    of_parts, of_rows = dev.empty((total, 2), "float64"), dev.empty((rows.rows, 2), "float64")
    launch(MEASURE_PARTS, of_parts)
    joiner, joining_threads = KERNELS.kernel("join_parts", name == "softmax"), min(1024, cdiv(per_row, WARP) * WARP)
    dev.launch(joiner, rows.rows, joining_threads, of_rows, of_parts, parts, any_block_size=True)
    launch(APPLY_TO_PARTS, of_rows)
    return out
