"""TTIR's loads, stores and atomics."""

from lt_harness.sim import ir
from lt_harness.sim.ir import Operation, Predicate
from lt_harness.sim.triton import ttir
from lt_harness.sim.triton.elementwise import UNSIGNED_MARK, Lowering
from lt_harness.sim.triton.promises import assume
from lt_harness.sim.triton.tiles import BOOL, SMALL_FLOATS, TileBuilder, Value, constant
from lt_harness.sim.triton.ttir import Element

_EVERY_LANE = constant(1, BOOL)
_UPDATES = {
    "add": Operation.ADD,
    "fadd": Operation.FLOAT_ADD,
    "and": Operation.AND,
    "or": Operation.OR,
    "xor": Operation.XOR,
    "exch": Operation.MOVE,
    "min": Operation.MINIMUM,
    "umin": Operation.MINIMUM,
    "max": Operation.MAXIMUM,
    "umax": Operation.MAXIMUM,
}


def _pointee(pointer: Value) -> Element:
    assert pointer.element.pointee
    return pointer.element.pointee


def _load(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    pointer, of = values[0], _pointee(values[0])
    mask = values[1] if len(values) > 1 else _EVERY_LANE
    other = values[2] if len(values) > 2 else Value(0, of)
    is_volatile = "isVolatile = true" in operation.text
    return out.apply(
        Operation.LOAD, of, pointer, mask, other, as_tile=True, alignments=(of.size,), volatile=is_volatile
    )


def _store(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    of, operands = _pointee(values[0]), [*values, _EVERY_LANE][:3]
    is_atomic = operation.name == "tt.atomic_store"
    return out.apply(
        Operation.STORE, None, *operands, as_tile=True, operand_type=of.type, alignments=(of.size,), atomic=is_atomic
    )


def _atomic_load(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    of, operands = _pointee(values[0]), [*values, _EVERY_LANE][:2]
    return out.apply(Operation.LOAD, of, *operands, Value(0, of), as_tile=True, alignments=(of.size,), atomic=True)


def _atomic(out: TileBuilder, combines: Operation, signed: bool, pointer: Value, *operands: Value) -> Value:
    of = _pointee(pointer)
    return out.apply(
        Operation.UPDATE,
        of,
        out.whole(pointer),  # lanes that have one address each update it
        *operands,
        as_tile=True,
        operand_type=of.type,
        alignments=(of.size, of.size),
        atomic=True,
        combines=combines,
        signed=signed,
        small_float=SMALL_FLOATS.get(of.name),
    )


def _update(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    name = operation.keyword
    if name not in _UPDATES:
        raise ir.Unsupported(f"the atomic operation {name}")
    signed = name in ("min", "max") or (name == "add" and UNSIGNED_MARK not in operation.text)
    return _atomic(out, _UPDATES[name], signed, *[*values, _EVERY_LANE][:3])


def _compare_and_swap(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    pointer, expected, new = values[:3]
    return _atomic(out, Operation.COMPARE, False, pointer, new, [*values, _EVERY_LANE][3], expected)


def _assert(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    holds = out.test(Predicate.NOT_EQUAL, values[0], constant(0, values[0].element))
    message = f"a device_assert failed: {operation.strings[0]}".removesuffix(": ")
    return out.apply(Operation.ASSERT, None, holds, as_tile=True, message=message)


EFFECTS: dict[str, Lowering] = {
    "tt.load": _load,
    "tt.store": _store,
    "tt.atomic_load": _atomic_load,
    "tt.atomic_store": _store,
    "tt.atomic_rmw": _update,
    "tt.atomic_cas": _compare_and_swap,
    "tt.assert": _assert,
    "llvm.intr.assume": assume,
}
