"""Puts into words a wrong integer of host code, once it has reached something that matters."""

import ctypes
import os
from enum import IntEnum

from lt_harness.model.places import SILENCER, Place, spot
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

# As in tracing/traces.h.
Operation = IntEnum(
    "Operation",
    "ADD SUB MUL SHL SDIV UDIV SREM UREM ASHR LSHR AND OR XOR TRUNC SEXT ZEXT SITOFP UITOFP FPTOSI FPTOUI "
    "EQ NE SLT SLE SGT SGE ULT ULE UGT UGE",
    start=0,
)
Cause = IntEnum("Cause", "OVERFLOW WRAP BELOW_ZERO NARROWING", start=0)
Sink = IntEnum(
    "Sink", "SIZE COUNT KERNEL_ARGUMENT SEED OFFSET COMPARISON DIVISOR RETURNED LAUNCH_BRANCH REFERENCE", start=0
)
_ORIGIN_FIELDS = ("site", "cause", "operation", "bits", "a", "b", "result", "in_library")
_FACTS = ("bits", "path", "peak_bits", "true_bits", "is_low_half", "is_through_float", "pointer")

SYMBOLS = {Operation.ADD: "+", Operation.SUB: "-", Operation.MUL: "*", Operation.SHL: "<<"}
_CONSEQUENCES = {
    Sink.SIZE: "the result goes into a size that is given to {what} at {spot}",
    Sink.COUNT: "the result goes into a size that is given to {what} at {spot}",
    Sink.KERNEL_ARGUMENT: "the result goes into {what}, which is launched at {spot}",
    Sink.SEED: "the result goes into {what}, which only hashes it or never uses it, at {spot}",
    Sink.OFFSET: "the result goes into the offset of a pointer at {spot}",
    Sink.COMPARISON: "the result makes a comparison at {spot} come out wrong",
    Sink.DIVISOR: "as a result, {spot} divides by zero",
    Sink.RETURNED: "the result is returned to the caller at {spot}",
}
_IF_DELIBERATE = f"; if it is deliberate, put `// {SILENCER}` on the line"


class HostSite(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("line", ctypes.c_int64), ("column", ctypes.c_int64))


class HostOrigin(ctypes.Structure):
    """The step at which a value first went wrong."""

    _fields_ = tuple((name, ctypes.c_int64) for name in _ORIGIN_FIELDS)


class HostArrival(ctypes.Structure):
    """A wrong value at a sink, as in tracing/thread.h."""

    _fields_ = (
        *(("origin", HostOrigin), ("sink", ctypes.c_int64), ("what", ctypes.c_char_p)),
        *((name, ctypes.c_int64) for name in _FACTS),
    )


def place_at(site_address: int | None) -> Place | None:
    if not site_address:
        return None
    site = HostSite.from_address(site_address)
    return Place(os.fsdecode(site.file), site.line, site.column)


def explain_wrong_value(arrival: HostArrival, reached_at: Place | None) -> Finding:
    origin = arrival.origin
    kind, headline, advice = _describe(origin)
    what = arrival.what.decode(errors="replace")
    notes = [_CONSEQUENCES[Sink(arrival.sink)].format(what=what, spot=spot(reached_at))]
    if origin.in_library:
        notes.insert(0, "this happens inside a library function that the line calls")
        advice = "give that function a 64-bit type to work in" + _IF_DELIBERATE
    place = place_at(origin.site)
    if place and not place.column and place.file.endswith(".py"):  # see ctypes_calls.py
        advice = "pass it as ctypes.c_int64, and widen the library's parameter to int64_t"
    return Finding(kind, place, headline, tuple(notes), advice)


def _describe(origin: HostOrigin) -> tuple[FindingKind, str, str]:
    """Return the finding's kind, headline and advice."""
    a, b, bits, cause = origin.a, origin.b, origin.bits, Cause(origin.cause)
    if cause is Cause.NARROWING:
        target = f"int{bits}" if 0 <= a < 2**bits else f"{bits} bits"
        headline = f"narrowing: {a:,} does not fit {target} and becomes {origin.result:,}"
        return FindingKind.NARROWING, headline, "widen the type that receives it to int64_t" + _IF_DELIBERATE
    symbol = SYMBOLS[Operation(origin.operation)]
    exact = {"+": a + b, "-": a - b, "*": a * b, "<<": a << (b % 64)}[symbol]
    sum_ = f"{a:,} {symbol} {b:,} is {exact:,}"
    widen = f"cast an operand to int64_t before the `{symbol}`, and keep the result in one"
    if cause is Cause.OVERFLOW:
        headline = f"signed overflow: {sum_}, which does not fit int{bits} and becomes {origin.result:,}"
        return FindingKind.SIGNED_OVERFLOW, headline, widen
    if 0 <= exact < 2**bits:  # it went wrong only when it was read as signed
        return (
            FindingKind.NARROWING,
            f"narrowing: {sum_}, which does not fit int{bits} and becomes {origin.result:,}",
            widen,
        )
    headline = f"unsigned wrap: {sum_}, which does not fit uint{bits} and becomes {origin.result % 2**bits:,}"
    if cause is Cause.BELOW_ZERO:
        return FindingKind.UNSIGNED_WRAP, headline, "compare before subtracting, or use a signed type"
    return FindingKind.UNSIGNED_WRAP, headline, widen + _IF_DELIBERATE
