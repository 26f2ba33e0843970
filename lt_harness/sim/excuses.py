"""Decides which wraps are faults. A wrap is judged where it arrives, by the short table of rules at the end.

The engine reports each wrong integer that reached a sink: an address, a comparison, a float or global memory.
One that no rule excuses is a finding. No rule knows any particular constant.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import Arrival, Cause, Flag, Incident, Path, Stop
from lt_harness.sim.explaining import explain
from lt_harness.sim.program import Trait
from lt_harness.verdicts.findings import IGNORE_COMMENT, ExcusedWrap

_BITS_OF_ANY_POSITION = 38  # 2^38 bytes are more than one GPU holds
_BITS_PER_ELEMENT = 3  # a position may count an element's bytes, or a byte's bits
_FIRST_POSITIONS = 256  # a hash's product has wrapped by then
_REDUCED = Path.CUT | Path.BOUNDED
_IDIOM_FOR = {
    Stop.AT_OUTPUT: Trait.IDIOM_FOR_OUTPUT,
    Stop.AT_BRANCH: Trait.IDIOM_FOR_BRANCH,
    Stop.AT_FLOAT: Trait.IDIOM_FOR_FLOAT,
}


@dataclass
class Calibration:
    """What a run at a small size showed. The first launch that is given this object is that run."""

    has_run: bool = False
    origins: set[int] = field(default_factory=set)  # the sites at which integers went wrong there
    is_declared: bool = True  # False if nobody said that the kernel is right there, and only its tensors are small


@dataclass(frozen=True)
class Wrap:
    """Wrong integers that went from one origin to one sink, with all that the rules may know about them."""

    incident: Incident
    cause: Cause
    path: Path
    sink: Stop
    sink_flags: Flag
    stored_bits: int
    origin_bits: int
    origin_flags: Flag
    traits: Trait
    peak_bits: int  # of the largest true value that came to this sink
    position_bits: int  # enough for any position in this launch's tensors or grid
    misses_buffer: bool
    has_small_size: bool
    happens_when_small: bool

    @property
    def is_forbidden(self) -> bool:
        return self.cause is Cause.OVERFLOW and Flag.UNDEFINED_OVERFLOW in self.origin_flags

    @property
    def passes_this_launch(self) -> bool:
        return self.peak_bits > self.position_bits

    @property
    def passes_any_launch(self) -> bool:
        return self.peak_bits > max(self.position_bits, _BITS_OF_ANY_POSITION)

    @property
    def is_stepped_index(self) -> bool:
        """Whether it is an index such as `i * step % n`, which is right until i grows. A hash wraps from the start."""
        origin = self.incident.origin
        if not self.traits & (Trait.FIRST_IS_STEP | Trait.SECOND_IS_STEP) or self.path != Path.BOUNDED:
            return False
        step: int = origin.a if Trait.FIRST_IS_STEP in self.traits else origin.b
        return self.sink is Stop.AT_ADDRESS and abs(step) * _FIRST_POSITIONS < 2**self.origin_bits

    @property
    def keeps_its_width(self) -> bool:
        return self.stored_bits <= self.origin_bits

    @property
    def is_number(self) -> bool:
        """Whether it is a plain product, as of a row and a stride, whose upper bits nothing was meant to drop."""
        is_plain = Trait.PLAIN_PRODUCT in self.traits and not self.path & (Path.CUT | Path.MIXED)
        return is_plain and (self.cause is Cause.OVERFLOW or not self.keeps_its_width)


def position_bits(elements: int) -> int:
    """Returns how many bits are enough for any position among that many elements."""
    return elements.bit_length() + _BITS_PER_ELEMENT


def _is_ignored(wrap: Wrap) -> bool:
    return Path.IGNORED in wrap.path or Flag.SILENCED in wrap.sink_flags | wrap.origin_flags


def _is_hash(wrap: Wrap) -> bool:
    """The true value is too large to be a position, and reaches an address only through a remainder or a mask."""
    if wrap.cause in (Cause.ROUNDING, Cause.COUNTER) or wrap.sink is Stop.NOWHERE:
        return False
    if Trait.MULTIPLIES_POSITIONS in wrap.traits and Path.MIXED not in wrap.path:  # as in the `j * k % n` of a DFT
        return False
    if wrap.is_stepped_index:
        return False
    if wrap.sink is Stop.AT_REDUCTION:
        return wrap.passes_this_launch
    if Path.BOUNDED in wrap.path:
        return wrap.passes_this_launch or Path.MIXED in wrap.path
    if wrap.sink is Stop.AT_ADDRESS:
        return Path.CUT | Path.MIXED in wrap.path and wrap.passes_any_launch
    return wrap.passes_any_launch and not wrap.is_number


def _is_table_index(wrap: Wrap) -> bool:
    """A shift or a cast brings the value into a buffer that its true value would miss altogether."""
    is_cut = Path.CUT in wrap.path or wrap.cause is Cause.NARROWING
    return is_cut and wrap.misses_buffer and wrap.cause is not Cause.ROUNDING


def _is_checksum(wrap: Wrap) -> bool:
    """Bits that were mixed, or data that was summed, end as data of the same width."""
    if wrap.cause is Cause.COUNTER:
        return Flag.ADDS_MIXED_BITS in wrap.origin_flags and Flag.SIGNED not in wrap.origin_flags
    if Path.MIXED in wrap.path:
        return wrap.sink in _IDIOM_FOR and wrap.keeps_its_width
    is_sum = wrap.cause is Cause.WRAP and Trait.SUMS_DATA in wrap.traits
    return is_sum and wrap.sink is Stop.AT_OUTPUT and wrap.keeps_its_width


def _is_bit_idiom(wrap: Wrap) -> bool:
    return wrap.sink in _IDIOM_FOR and _IDIOM_FOR[wrap.sink] in wrap.traits


def _happens_when_small(wrap: Wrap) -> bool:
    """What wraps on small tensors too is not a matter of size."""
    if not wrap.happens_when_small or (wrap.cause is Cause.COUNTER and Flag.SIGNED in wrap.origin_flags):
        return False
    if wrap.cause in (Cause.ROUNDING, Cause.COUNTER):
        return True
    if wrap.sink is Stop.AT_ADDRESS:
        may_be_hash = Path.BOUNDED in wrap.path and not wrap.is_stepped_index
        return may_be_hash and wrap.cause in (Cause.WRAP, Cause.OVERFLOW) and not wrap.is_forbidden
    if wrap.cause is Cause.OVERFLOW and wrap.sink is Stop.AT_OUTPUT and wrap.origin_bits == 32 < wrap.stored_bits:
        return False  # the output has room for the true value, so that was meant
    is_narrow_index = wrap.cause is Cause.NARROWING and Flag.FROM_DATA not in wrap.origin_flags
    return wrap.sink in _IDIOM_FOR and (wrap.keeps_its_width or not is_narrow_index)


def _is_element(wrap: Wrap) -> bool:
    """Elements are converted or wrap, and no small size says that they should not."""
    if wrap.has_small_size or Flag.FROM_DATA not in wrap.origin_flags or wrap.sink not in _IDIOM_FOR:
        return False
    if wrap.cause is Cause.NARROWING and wrap.origin_bits <= 16:
        return True
    if wrap.sink is not Stop.AT_OUTPUT:
        return False
    # A signed word may well be a count or an offset, though it was computed from elements.
    is_signed_word = wrap.cause is Cause.OVERFLOW and wrap.origin_bits >= 32 and wrap.keeps_its_width
    if wrap.cause is Cause.NARROWING or is_signed_word:
        return Flag.FROM_POSITION not in wrap.origin_flags and wrap.passes_this_launch
    return wrap.cause is Cause.SIGN_CHANGE or (wrap.cause in (Cause.WRAP, Cause.OVERFLOW) and wrap.keeps_its_width)


def _is_weight(wrap: Wrap) -> bool:
    """A rounded position becomes an integer too small to be an index, such as a bin or a shade."""
    is_narrow_output = wrap.sink is Stop.AT_OUTPUT and wrap.stored_bits <= 16
    return wrap.cause is Cause.ROUNDING and (wrap.sink is Stop.AT_REDUCTION or is_narrow_output)


def _is_corrected_estimate(wrap: Wrap) -> bool:
    return wrap.cause is Cause.ROUNDING and Flag.CHECKS_ESTIMATE in wrap.sink_flags


# docs/sim.md shows each with code that it excuses and code that it does not.
RULES: dict[str, Callable[[Wrap], bool]] = {
    IGNORE_COMMENT: _is_ignored,
    "bit-idiom": _is_bit_idiom,
    "hash": _is_hash,
    "table-index": _is_table_index,
    "checksum": _is_checksum,
    "weight": _is_weight,
    "corrected-estimate": _is_corrected_estimate,
    "element": _is_element,
    "small-size": _happens_when_small,
}


def excuse(wrap: Wrap) -> str | None:
    """Returns the name of the first rule that excuses the wrap."""
    return next((name for name, applies in RULES.items() if applies(wrap)), None)


class WrapTriage:
    """Sorts a launch's wraps into faults and excused ones. The interpreter must still be open."""

    def __init__(self, interpreter: Interpreter, calibration: Calibration | None) -> None:
        by_origin: dict[int, list[Wrap]] = {}
        for wrap in _wraps(interpreter, calibration):
            by_origin.setdefault(wrap.incident.origin.site, []).append(wrap)
        self._faults: list[Wrap] = []
        self.excused: list[ExcusedWrap] = []
        self.deliberate: set[int] = set()  # the origins of those
        for origin, wraps in by_origin.items():
            if fault := fault_among(wraps):
                self._faults.append(fault)
            elif excused := next((wrap for wrap in wraps if excuse(wrap)), None):
                self.deliberate.add(origin)
                self.excused.append(ExcusedWrap(excuse(excused) or "", explain(interpreter, excused.incident)[0]))

    def faults(self) -> list[Incident]:
        return [wrap.incident for wrap in self._faults]

    def root_cause(self, stop: Incident | None) -> Incident | None:
        """Returns what to report, given what stopped the launch, if anything did."""
        if stop is None:
            return self._faults[0].incident if self._faults else None
        if not stop.suspected:
            return stop
        for wrap in self._faults:
            # A value that was only stored cannot have led to the stop, and its launch ended too soon to judge it.
            if (
                wrap.sink in (Stop.AT_OUTPUT, Stop.AT_FLOAT)
                and wrap.cause is not Cause.COUNTER
                and not wrap.is_forbidden
            ):
                continue
            if wrap.sink is Stop.NOWHERE and wrap.incident.block == stop.block and stop.stop != Stop.OUT_OF_STEPS:
                stop.origin, stop.suspected = wrap.incident.origin, False
                return stop
            return wrap.incident
        return stop


def fault_among(wraps: list[Wrap]) -> Wrap | None:
    """Judges the wraps of one origin, and returns the one that shows its fault best."""
    at_sinks = [wrap for wrap in wraps if wrap.sink not in (Stop.NOWHERE, Stop.AT_REDUCTION)]
    if unexcused := next((wrap for wrap in at_sinks if not excuse(wrap)), None):
        return unexcused
    on_its_own = next((wrap for wrap in wraps if wrap.sink is Stop.NOWHERE and not excuse(wrap)), None)
    if on_its_own is None or any(wrap.sink is Stop.AT_REDUCTION and excuse(wrap) for wrap in wraps):
        return None
    return at_sinks[0] if at_sinks else on_its_own


def _wraps(interpreter: Interpreter, calibration: Calibration | None) -> list[Wrap]:
    arrivals = [arrival for arrival in interpreter.arrivals() if arrival.first.is_wrap]

    # One expression wraps at different steps in different threads, so evidence is pooled at each sink.
    def pool(arrival: Arrival) -> tuple[int, int, int]:
        return arrival.first.site, arrival.first.stop, arrival.path & _REDUCED

    peak_bits: dict[tuple[int, int, int], int] = {}
    for arrival in arrivals:
        peak_bits[pool(arrival)] = max(arrival.peak_bits, peak_bits.get(pool(arrival), 0))
    missing = {pool(arrival) for arrival in arrivals if arrival.misses_buffer}
    threads = interpreter.launch.blocks * interpreter.launch.threads_per_block
    largest = max(threads, interpreter.largest_buffer)

    def describe(arrival: Arrival) -> Wrap:
        incident, parting = arrival.first, arrival.first.origin
        # A change of sign is no instruction, so the expression that was converted stands for it.
        origin = parting.b if parting.cause == Cause.SIGN_CHANGE else parting.site
        return Wrap(
            incident=incident,
            cause=Cause(parting.cause),
            path=Path(arrival.path),
            sink=Stop(incident.stop),
            sink_flags=Flag(int(interpreter.code["flags"][incident.site])),
            stored_bits=arrival.stored_bits,
            origin_bits=int(interpreter.code["bits"][origin]),
            origin_flags=Flag(int(interpreter.code["flags"][origin])),
            traits=interpreter.program.sites[origin].traits,
            peak_bits=peak_bits[pool(arrival)],
            position_bits=position_bits(largest),
            misses_buffer=pool(arrival) in missing,
            has_small_size=calibration is not None,
            happens_when_small=calibration is not None and parting.site in calibration.origins,
        )

    if calibration and not calibration.has_run:
        shown = (wrap for wrap in map(describe, arrivals) if calibration.is_declared or not _may_be_a_size(wrap))
        calibration.origins = {wrap.incident.origin.site for wrap in shown}
        calibration.has_run = True
    return [describe(arrival) for arrival in arrivals]


def _may_be_a_size(wrap: Wrap) -> bool:
    """A launch on tiny tensors may still be given the sizes of huge ones, as when it works out their offsets."""
    if wrap.origin_bits < 32 or Flag.FROM_POSITION not in wrap.origin_flags or Path.BOUNDED in wrap.path:
        return False
    if wrap.is_number:
        return True
    if Flag.FROM_DATA in wrap.origin_flags or wrap.path & (Path.CUT | Path.MIXED) or wrap.passes_any_launch:
        return False
    if wrap.cause is Cause.ROUNDING:
        return wrap.sink is Stop.AT_ADDRESS
    return wrap.peak_bits > 32 and (wrap.cause is Cause.NARROWING or Trait.PLAIN_PRODUCT in wrap.traits)
