"""Puts a wrong integer of host code before the rules that judge a kernel's."""

from dataclasses import dataclass, replace

from lt_harness.sim.engine.layout import Cause, Flag, Incident, Path, Stop
from lt_harness.sim.excuses import Wrap, excuse, fault_among, position_bits
from lt_harness.sim.program import Trait

_HALF_OF_AN_IDIOM = Trait.IDIOM_FOR_OUTPUT | Trait.IDIOM_FOR_BRANCH | Trait.IDIOM_FOR_FLOAT


@dataclass(frozen=True)
class HostWrap:
    """The fields are those of a `Wrap`, as far as host code has them."""

    cause: Cause
    path: Path
    sink: Stop
    origin_bits: int
    stored_bits: int
    peak_bits: int
    extent: int  # the most positions that the value may be meant to tell apart
    misses_buffer: bool = False
    is_low_half: bool = False  # the code also takes the upper half of what was narrowed

    def excuse(self) -> str | None:
        """Returns the name of the rule that excuses it, if one does."""
        arrived = Wrap(
            incident=Incident(),
            cause=self.cause,
            path=self.path,
            sink=self.sink,
            sink_flags=Flag(0),
            stored_bits=self.stored_bits,
            origin_bits=self.origin_bits,
            origin_flags=Flag.SIGNED | Flag.UNDEFINED_OVERFLOW if self.cause is Cause.OVERFLOW else Flag(0),
            traits=_HALF_OF_AN_IDIOM if self.is_low_half else Trait.NONE,
            peak_bits=self.peak_bits,
            position_bits=position_bits(self.extent),
            misses_buffer=self.misses_buffer,
            has_small_size=False,
            happens_when_small=False,
        )
        wraps = [arrived]
        if arrived.is_forbidden:  # the engine also reports such an overflow by itself, and wherever it is reduced
            wraps.append(replace(arrived, sink=Stop.NOWHERE))
            wraps += [replace(arrived, sink=Stop.AT_REDUCTION)] if self.path else []
        return None if fault_among(wraps) else excuse(arrived)
