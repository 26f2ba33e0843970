"""Says of a wrong value of host code what sim's rules need to know to judge it."""

from lt_harness.sim import HostWrap, WrapCause, WrapPath, WrapSink
from lt_harness.virtual.cuda.host_findings import Cause, HostArrival, Sink
from lt_harness.virtual.memory import Memory

_CAUSES = {
    Cause.OVERFLOW: WrapCause.OVERFLOW,
    Cause.WRAP: WrapCause.WRAP,
    Cause.BELOW_ZERO: WrapCause.WRAP,
    Cause.NARROWING: WrapCause.NARROWING,
}
# A size decides addresses. What goes to a kernel or to Python leaves host code, as a kernel's output leaves it.
_SINKS = {
    **dict.fromkeys((Sink.SIZE, Sink.COUNT, Sink.OFFSET), WrapSink.AT_ADDRESS),
    **dict.fromkeys((Sink.KERNEL_ARGUMENT, Sink.SEED, Sink.RETURNED), WrapSink.AT_OUTPUT),
    **dict.fromkeys((Sink.COMPARISON, Sink.DIVISOR), WrapSink.AT_BRANCH),
}
_LARGEST_SIZE = 2**47  # a process has no more addresses
_LONGEST_TABLE_BITS = 24


def excuse_of(arrival: HostArrival, memory: Memory) -> str | None:
    """Returns the name of the rule by which the value is deliberate, if there is one."""
    sink, path = Sink(arrival.sink), WrapPath(arrival.path)
    if sink is Sink.SEED:  # the kernel goes on with it in this way
        path |= WrapPath.MIXED | WrapPath.BOUNDED
    extent = _extent(arrival, path, memory)
    is_cut_to_a_table = sink is Sink.OFFSET and not extent and arrival.true_bits <= _LONGEST_TABLE_BITS
    return HostWrap(
        cause=_CAUSES[Cause(arrival.origin.cause)],
        path=path,
        sink=WrapSink.AT_FLOAT if arrival.is_through_float else _SINKS[sink],
        origin_bits=arrival.origin.bits,
        stored_bits=arrival.bits if _SINKS[sink] is WrapSink.AT_OUTPUT and not arrival.is_through_float else 0,
        peak_bits=arrival.peak_bits,
        extent=extent,
        misses_buffer=WrapPath.CUT in path and (is_cut_to_a_table or 2**arrival.peak_bits > 8 * _LARGEST_SIZE),
        is_low_half=bool(arrival.is_low_half),
    ).excuse()


def _extent(arrival: HostArrival, path: WrapPath, memory: Memory) -> int:
    """Returns how many bytes the value may be meant to count. The length of the host's own arrays is not known."""
    if arrival.sink == Sink.OFFSET:
        allocation = memory.find(arrival.pointer)
        return allocation.nbytes if allocation else 0
    is_new_size = arrival.sink in (Sink.SIZE, Sink.COUNT) and WrapPath.BOUNDED not in path
    return _LARGEST_SIZE if is_new_size else memory.allocated_bytes
