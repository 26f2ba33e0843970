"""Collects the lines of a launch that overflow on their own account, over runs that each widen one more."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import Cause, Incident, Origin
from lt_harness.sim.explaining import explain
from lt_harness.sim.program import Program
from lt_harness.sim.widening import Promotion, Widened
from lt_harness.verdicts.findings import Finding


class _FoundOverflow(NamedTuple):
    origin: int  # the number of its instruction
    finding: Finding


class Overflows:
    def __init__(self, program: Program) -> None:
        self._promotion = Promotion(program)
        self._found: list[_FoundOverflow] = []
        self._widened: set[int] = set()

    def take(self, interpreter: Interpreter, faults: Iterable[Incident], hashes: Collection[int]) -> Widened | None:
        """Notes a run's new faults up to the first that widening mends, and returns the program to run next.

        Those after it may be its consequences. `hashes` are the instructions that are meant to wrap.
        """
        for fault in faults:
            origin = fault.origin
            if origin.site in self._widened or any(origin.site == each.origin for each in self._found):
                continue
            promoted = self._promotion.fed_by(_to_widen(origin), apart_from=hashes)
            # A sum may overflow in a block where the product before it just fits. They are one fault.
            self._found = [each for each in self._found if each.origin not in promoted]
            self._found.append(_FoundOverflow(origin.site, explain(interpreter, fault)[0]))
            if promoted:
                self._widened |= promoted
                return self._promotion.widened(self._widened)
        return None

    def findings(self) -> list[Finding]:
        return [each.finding for each in self._found]


def _to_widen(origin: Origin) -> list[int]:
    """Returns no instruction for a fault that 64-bit arithmetic would not mend, such as a counter's in memory."""
    if origin.cause == Cause.SIGN_CHANGE:  # `b` is the expression that was converted, or 0 for an argument
        return [origin.site, origin.b] if origin.b else [origin.site]
    is_too_large = origin.cause == Cause.WRAP and origin.ideal > 0
    return [origin.site] if is_too_large or origin.cause in (Cause.OVERFLOW, Cause.NARROWING) else []
