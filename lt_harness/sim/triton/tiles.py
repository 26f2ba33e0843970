"""Builds sim's instructions for values that may be tiles.

A broadcast is put off for as long as it can be: a value keeps one lane along each axis on which its lanes are equal.
So a splat costs nothing, and arithmetic among splats is scalar.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lt_harness.sim import ir
from lt_harness.sim.builder import FunctionBuilder, float_constant
from lt_harness.sim.engine.layout import SmallFloat
from lt_harness.sim.ir import Instruction, Operand, Operation, Predicate
from lt_harness.sim.triton.ttir import Element, Shape, element
from lt_harness.sim.triton.wording import TRITON_WORDING

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(element, ("i1", "i32", "i64", "f32", "f64"))
SMALL_FLOATS = {
    "f16": SmallFloat.HALF,
    "bf16": SmallFloat.BFLOAT,
    "f8E4M3FN": SmallFloat.E4M3,
    "f8E5M2": SmallFloat.E5M2,
}


class Value(NamedTuple):
    operand: Operand
    element: Element
    shape: Shape = ()
    held: Shape = ()  # the shape of the operand, which has 1 along each axis that is not yet broadcast

    @property
    def lanes(self) -> int:
        return math.prod(self.held)

    def spread_over(self, shape: Shape) -> "Value":
        """Returns this scalar or tile, broadcast."""
        return self._replace(shape=shape, held=self.held if self.lanes > 1 else (1,) * len(shape))


def strides_of(shape: Shape) -> list[int]:
    """Returns the distance between lanes along each axis, or 0 where there is only one."""
    return [math.prod(shape[axis + 1 :]) if extent > 1 else 0 for axis, extent in enumerate(shape)]


def constant(number: float, of: Element) -> Value:
    """The type may not be a small float."""
    if of.is_float:
        return Value(float_constant(number, of.type), of)
    return Value(ir.sign_extended(int(number), of.type.bits), of)


class TileBuilder(FunctionBuilder):
    def __init__(self) -> None:
        super().__init__(TRITON_WORDING)
        self.is_modular = False  # whether the instructions that are added next are meant to wrap
        self._made: dict[tuple[object, ...], str] = {}

    def emit(self, op: Operation, of: Element | None, operands: Sequence[Operand], lanes: int, **fields: Any) -> str:
        result_type = of.type if of else ir.VOID
        fields.setdefault("operand_type", result_type)
        return self.add(
            Instruction(op, "", result_type, list(operands), lanes=lanes, compiler_made=self.is_modular, **fields)
        )

    def apply(self, op: Operation, of: Element | None, *values: Value, as_tile: bool = False, **fields: Any) -> Value:
        """Adds an instruction whose lanes do not affect each other. `as_tile` is for those with no scalar form."""
        shape = max((value.shape for value in values), key=len)
        tiles = [value.held for value in values if value.lanes > 1]
        held = tuple(map(max, zip(*tiles, strict=True))) if tiles else (1,) * len(shape)
        operands = [self.broadcast(value, held).operand if value.lanes > 1 else value.operand for value in values]
        fields.setdefault("operand_type", values[0].element.type)
        result = self.emit(op, of, operands, math.prod(held) if tiles else int(as_tile), **fields)
        return Value(result, of or BOOL, shape, held)

    def arithmetic(self, op: Operation, *values: Value, **fields: Any) -> Value:
        """Adds an instruction whose operands and result have one type. Small floats are computed in float32."""
        wide = [self.widened(value) for value in values]
        return self.narrowed(self.apply(op, wide[0].element, *wide, **fields), values[0].element)

    def test(self, predicate: Predicate, a: Value, b: Value, signed: bool = True) -> Value:
        op = Operation.FLOAT_COMPARE if a.element.is_float else Operation.COMPARE
        return self.apply(op, BOOL, self.widened(a), self.widened(b), predicate=predicate, signed=signed)

    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        of = if_true.element
        return self.apply(Operation.SELECT, of, condition, if_true, if_false, operand_type=of.type)

    def widened(self, value: Value) -> Value:
        if value.element.name not in SMALL_FLOATS:
            return value
        small_float = SMALL_FLOATS[value.element.name]
        wide = self._once(Operation.WIDEN, FLOAT32, [value.operand], value.lanes, small_float=small_float)
        return value._replace(operand=wide, element=FLOAT32)

    def narrowed(self, value: Value, to: Element, toward_zero: bool = False) -> Value:
        """Undoes `widened`."""
        if to.name not in SMALL_FLOATS:
            return value
        fields = {"small_float": SMALL_FLOATS[to.name], "toward_zero": toward_zero}
        return self.apply(Operation.NARROW, to, value, as_tile=True, **fields)

    def table(self, numbers: Sequence[int], of: Element, held: Shape) -> Value:
        """Returns a constant tile."""
        if len(numbers) == 1:
            return Value(numbers[0], of, held, held)
        return Value(self._once(Operation.TILE, of, [], len(numbers), numbers=tuple(numbers)), of, held, held)

    def positions(self, shape: Shape, axis: int, step: int = 1) -> Value:
        """Returns a tile in which each lane has its place along this axis, times the step."""
        held = tuple(extent if other == axis else 1 for other, extent in enumerate(shape))
        return self.table([place * step for place in range(shape[axis])], INT32, held).spread_over(shape)

    def rearranged(self, value: Value, held: Shape, strides: Sequence[int], start: int = 0) -> Value:
        """Returns the tile of this shape that has these strides over the value's lanes."""
        axes: list[tuple[int, int]] = []
        for extent, stride in zip(held, strides, strict=True):
            if axes and axes[-1][1] == extent * stride:
                axes[-1] = axes[-1][0] * extent, stride
            elif extent > 1:
                axes.append((extent, stride))
        if axes == [(value.lanes, 1)] or (value.lanes == 1 and not axes):
            return value._replace(shape=held, held=held)
        numbers = (start, *(number for axis in axes or [(1, 0)] for number in axis))
        result = self._once(Operation.REARRANGE, value.element, [value.operand], math.prod(held), numbers=numbers)
        return Value(result, value.element, held, held)

    def broadcast(self, value: Value, held: Shape) -> Value:
        """Returns the same value, with its lanes written out to this shape."""
        strides = strides_of(value.held) if value.lanes > 1 else [0] * len(held)
        return self.rearranged(value, held, strides)._replace(shape=value.shape)

    def whole(self, value: Value) -> Value:
        return self.broadcast(value, value.shape)

    def sliced(self, value: Value, axis: int, start: int, extent: int) -> Value:
        """Returns a part of the value along one axis."""
        strides = strides_of(value.held)
        shape = (*value.shape[:axis], extent, *value.shape[axis + 1 :])
        held = tuple(map(min, value.held, shape))
        return self.rearranged(value, held, strides, start * strides[axis])._replace(shape=shape)

    def _once(self, op: Operation, of: Element, operands: list[Operand], lanes: int, **fields: Any) -> str:
        """Emits the instruction, unless this block has the same one already."""
        key = self.block, op, of.type, *operands, lanes, *fields.values()
        if key not in self._made:
            self._made[key] = self.emit(op, of, operands, lanes, **fields)
        return self._made[key]
