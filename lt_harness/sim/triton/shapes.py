"""TTIR's operations that move values between lanes or combine them."""

import math
from collections.abc import Callable

import numpy as np

from lt_harness.sim.ir import Operation
from lt_harness.sim.triton import ttir
from lt_harness.sim.triton.elementwise import Lowering
from lt_harness.sim.triton.tiles import BOOL, INT32, TileBuilder, Value, constant, strides_of
from lt_harness.sim.triton.ttir import Shape

Combine = Callable[[list[Value]], list[Value]]  # from the left values and then the right ones


def _range(out: TileBuilder, operation: ttir.TtirOperation, _: list[Value]) -> Value:
    numbers = range(operation.numbers("start")[0], operation.numbers("end")[0])
    return out.table(numbers, INT32, (len(numbers),))


def _spread(_: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return values[0].spread_over(operation.result_type.shape)


def _with_axis(value: Value, axis: int) -> Value:
    shape, held = ((*extents[:axis], 1, *extents[axis:]) for extents in (value.shape, value.held))
    return value._replace(shape=shape, held=held)


def _without_axis(value: Value, axis: int) -> Value:
    shape, held = (extents[:axis] + extents[axis + 1 :] for extents in (value.shape, value.held))
    return value._replace(shape=shape, held=held)


def _reshaped(out: TileBuilder, value: Value, shape: Shape) -> Value:
    if value.lanes == 1:
        return value.spread_over(shape)
    wide_axes = [axis for axis, extent in enumerate(value.shape) if extent > 1]
    if [value.shape[axis] for axis in wide_axes] != [extent for extent in shape if extent > 1]:
        return out.whole(value)._replace(shape=shape, held=shape)
    held = (value.held[axis] for axis in wide_axes)  # only axes of one lane come or go
    return value._replace(shape=shape, held=tuple(next(held) if extent > 1 else 1 for extent in shape))


def _transpose(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    (value,), order = values, operation.numbers("order")
    held, strides = tuple(value.held[axis] for axis in order), strides_of(value.held)
    moved = out.rearranged(value, held, [strides[axis] for axis in order])
    return moved._replace(shape=operation.result_type.shape)


def _stacked(out: TileBuilder, first: Value, second: Value, axis: int) -> Value:
    """Returns the two along a new axis."""
    first, second = _with_axis(first, axis), _with_axis(second, axis)
    shape = (*first.shape[:axis], 2, *first.shape[axis + 1 :])
    is_second = out.positions(shape, axis)._replace(element=BOOL)
    return out.where(is_second, second.spread_over(shape), first.spread_over(shape))


def _join(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    return _stacked(out, values[0], values[1], len(values[0].shape))


def _concatenate(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return _reshaped(out, _stacked(out, values[0], values[1], 0), operation.result_type.shape)


def split(out: TileBuilder, value: Value) -> list[Value]:
    last = len(value.shape) - 1
    return [_without_axis(out.sliced(value, last, half, 1), last) for half in (0, 1)]


def _gathered(out: TileBuilder, source: Value, lanes: Value) -> Value:
    result = out.emit(Operation.GATHER, source.element, [source.operand, lanes.operand], lanes.lanes)
    return lanes._replace(operand=result, element=source.element)


def _gather(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    source, index = values
    (axis,), strides = operation.numbers("axis"), strides_of(source.held)
    lanes = out.arithmetic(Operation.MULTIPLY, index._replace(element=INT32), constant(strides[axis], INT32))
    for other, stride in enumerate(strides):
        if other != axis and stride:
            lanes = out.arithmetic(Operation.ADD, lanes, out.positions(index.shape, other, stride))
    return _gathered(out, source, lanes)


def _histogram(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    operands = [out.whole(value).operand for value in values]
    of, shape = operation.result_type
    return Value(out.emit(Operation.HISTOGRAM, of, [*operands, 1][:2], shape[0]), of, shape, shape)


def _dot(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    a, b, sums = (out.whole(out.widened(value)) for value in values)
    sizes = math.prod(sums.shape[:-2]), *sums.shape[-2:], a.shape[-1]
    result = out.emit(Operation.DOT, sums.element, [a.operand, b.operand, sums.operand], sums.lanes, numbers=sizes)
    return out.narrowed(sums._replace(operand=result), values[2].element)


def reduce(out: TileBuilder, values: list[Value], axis: int, combine: Combine) -> list[Value]:
    """Combines the two halves along the axis until one lane is left. Triton's extents are powers of two."""
    extent = values[0].shape[axis]
    while extent := extent // 2:
        halves = [out.sliced(value, axis, start, extent) for start in (0, extent) for value in values]
        values = [result.spread_over(halves[0].shape) for result in combine(halves)]
    return [_without_axis(value, axis) for value in values]


def scan(out: TileBuilder, values: list[Value], axis: int, reverse: bool, combine: Combine) -> list[Value]:
    """In each round, a lane is combined with the one that is twice as far before it as in the last."""
    shape = values[0].shape
    extent, stride = shape[axis], strides_of(shape)[axis]
    along_axis = out.positions(shape, axis).held
    places = np.arange(extent)[::-1] if reverse else np.arange(extent)
    lanes = out.table(range(math.prod(shape)), INT32, shape)
    for power in range(extent.bit_length() - 1):
        distance = 2**power
        has_earlier = out.table((places >= distance).astype(int).tolist(), BOOL, along_axis).spread_over(shape)
        # A lane with nothing that far before it takes some other lane, and its result is dropped.
        earlier = out.arithmetic(Operation.ADD, lanes, constant(distance * (stride if reverse else -stride), INT32))
        values = [out.whole(value) for value in values]
        combined = combine([*(_gathered(out, value, earlier) for value in values), *values])
        values = [out.where(has_earlier, new, old) for new, old in zip(combined, values, strict=True)]
    return values


SHAPING: dict[str, Lowering] = {
    "tt.make_range": _range,
    "tt.splat": _spread,
    "tt.unsplat": lambda _, __, values: values[0].spread_over(()),
    "tt.broadcast": _spread,
    "tt.expand_dims": lambda _, operation, values: _with_axis(values[0], operation.numbers("axis")[0]),
    "tt.reshape": lambda out, operation, values: _reshaped(out, values[0], operation.result_type.shape),
    "tt.trans": _transpose,
    "tt.join": _join,
    "tt.cat": _concatenate,
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.dot": _dot,
}
