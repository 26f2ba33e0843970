"""LLVM's integer operations, on constants."""

import operator
from collections.abc import Callable

from lt_harness.sim.ir import sign_extended

CHECKED = ("add", "sub", "mul")
_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "ashr": operator.rshift,
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "sdiv": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "srem": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
}


def folded(op: str, a: int, b: int, bits: int) -> int | None:
    """Returns the result as a register holds it, or None if the operation has none."""
    if op not in _OPERATIONS:
        return None
    if (op in ("shl", "lshr", "ashr") and not 0 <= b < bits) or (op.endswith(("div", "rem")) and b == 0):
        return None
    if op in ("lshr", "udiv", "urem"):
        a, b = a % 2**bits, b % 2**bits
    return sign_extended(_OPERATIONS[op](a, b), bits)


def converted(op: str, value: int, from_bits: int, to_bits: int) -> int:
    return sign_extended(value % 2**from_bits if op == "zext" else value, to_bits)


def overflows(op: str, a: int, b: int, bits: int, signed: bool) -> bool:
    """An unsigned difference such as `0u - 1` does not count: that is how a negative number or a mask is written."""
    if op not in CHECKED:
        return False
    if signed:
        return _OPERATIONS[op](a, b) != folded(op, a, b, bits)
    return op != "sub" and _OPERATIONS[op](a % 2**bits, b % 2**bits) >= 2**bits
