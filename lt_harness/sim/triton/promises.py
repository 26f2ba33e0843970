"""What a Triton kernel tells its compiler: hints about values, assumptions, and loops that are to be flattened."""

import re

from lt_harness.sim.engine.layout import Promise
from lt_harness.sim.ir import Operation, Overflow, Predicate
from lt_harness.sim.triton import ttir
from lt_harness.sim.triton.tiles import TileBuilder, Value, constant, strides_of

_HINT = re.compile(r"\btt\.(divisibility|contiguity|constancy) = dense<\[?([-\d, ]+)")
_PROMISES = {"divisibility": Promise.MULTIPLE, "contiguity": Promise.CONTIGUOUS, "constancy": Promise.CONSTANT}
_WIDEST_ACCESS = 16  # in bytes, and so in lanes at most. The compiler has no use for a promise of more.


def check_hints(out: TileBuilder, operation: ttir.TtirOperation, value: Value) -> None:
    """Triton puts a hint on the operation that makes the value. See engine/promises.h."""
    if "= dense<" not in operation.text or value.element.is_float or not isinstance(value.operand, str):
        return
    held = value.held or (1,)
    hints = {_PROMISES[name]: _sizes(numbers, len(held)) for name, numbers in _HINT.findall(operation.text)}
    strides = [stride or 1 for stride in strides_of(held)]
    groups = hints.get(Promise.CONTIGUOUS, [1] * len(held))
    step = value.element.pointee.size if value.element.pointee else 1
    for promise, sizes in hints.items():
        if max(sizes) > 1:
            axes = zip(held, strides, sizes, groups, strict=True)
            _promise(out, promise, value, step, tuple(number for axis in axes for number in axis))


def _sizes(numbers: str, axes: int) -> list[int]:
    """Returns the power of two that the compiler takes from the hint for each axis."""
    hints = [int(number) for number in numbers.split(",")]
    return [min(hint & -hint or 1, _WIDEST_ACCESS) for hint in (hints * axes)[:axes]]


def assume(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    (condition,) = values
    _promise(out, Promise.ASSUMED, condition)
    return condition


def _promise(out: TileBuilder, promise: Promise, value: Value, step: int = 1, axes: tuple[int, ...] = ()) -> None:
    fields = {"promise": promise, "stride": step, "numbers": axes, "operand_type": value.element.type}
    out.emit(Operation.PROMISE, None, [value.operand], value.lanes, **fields)


def count_flattened_trips(out: TileBuilder, outer: list[Value], inner: list[Value]) -> None:
    """Multiplies the trips of two loops, as Triton does to make one of them. Each has its start, end and step."""
    counts = [_trips(out, *bounds) for bounds in (outer, inner)]
    if counts[0].element == counts[1].element:  # or else it multiplies in the wider type
        out.arithmetic(Operation.MULTIPLY, *counts, signed=True, overflow=Overflow.UNDEFINED, volatile=True)


def _trips(out: TileBuilder, start: Value, end: Value, step: Value) -> Value:
    """An empty loop counts as one trip."""
    one = constant(1, start.element)
    was_modular, out.is_modular = out.is_modular, True
    last = out.arithmetic(Operation.SUBTRACT, out.arithmetic(Operation.SUBTRACT, end, start), one)
    trips = out.arithmetic(Operation.ADD, out.arithmetic(Operation.DIVIDE, last, step, signed=True), one)
    out.is_modular = was_modular
    return out.where(out.test(Predicate.LESS, start, end), trips, one)
