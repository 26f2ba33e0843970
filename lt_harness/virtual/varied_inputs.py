"""Tries a launch on made-up inputs that differ from element to element.

Made-up elements are all alike, so that they cause no finding. That also hides what takes real data: a best element
that is not the first, a list that stays short, a sum that grows, or a store that races, since it changes nothing.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from lt_harness.model.places import spot
from lt_harness.model.signatures import Kind
from lt_harness.sim import ElementUse, KernelParameter, Program
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Blank, FloatRange, Unknown, Varied
from lt_harness.virtual.memory import Allocation

# Any other kind may only show that the kernel expects something of its data, such as an order.
_OF_ANY_DATA = (FindingKind.UNINITIALISED, FindingKind.LONG_SUM, FindingKind.RACE)


class VariedInputs:
    def __init__(self) -> None:
        self._cleared: dict[object, Program] = {}  # each program is kept, so that its id stays its own

    def findings(
        self,
        program: Program,
        blocks: int,
        reached: Sequence[tuple[KernelParameter, Allocation]],
        trial: Callable[[], Launched],
    ) -> "VariedFindings":
        """Call it before the launch itself. `trial` repeats that, and leaves memory as it was."""
        if all(allocation.is_small for _, allocation in reached):
            return VariedFindings()
        inputs = {
            allocation: _varied(allocation)
            for each, allocation in reached
            if _matters(program, blocks, each, allocation)
        }
        sizes = blocks, *(allocation.nbytes for _, allocation in reached)
        key = id(program), *(size.bit_length() for size in sizes), *inputs.values()
        if not inputs or key in self._cleared:
            return VariedFindings()
        with ExitStack() as stack:
            for allocation, varied in inputs.items():
                stack.enter_context(allocation.restored())
                allocation.describe(varied)
            found = [each for each in trial().findings if each.is_wrong_integer or each.kind in _OF_ANY_DATA]
        if not found:
            self._cleared[key] = program
        return VariedFindings(found, all(each.known and each.known.attained for each in inputs.values()))


class VariedFindings:
    def __init__(self, found: Sequence[Finding] = (), is_plausible: bool = False) -> None:
        self._found, self._is_plausible = found, is_plausible

    def add_to(self, launched: Launched) -> None:
        """They stand if the program could have had those values, and are otherwise a doubt."""
        if launched.findings or not self._found:
            return
        if self._is_plausible:
            note = "its input was made up, within the range that the program gave it"
            launched.findings = tuple(each.with_notes(note) for each in self._found)
        else:
            first = self._found[0]
            launched.doubts += (Doubt(DoubtKind.DEPENDS_ON_DATA, f"{spot(first.place)}: {first.headline}"),)


def _matters(program: Program, blocks: int, parameter: KernelParameter, allocation: Allocation) -> bool:
    """Indices have rules of their own, and most floats decide nothing."""
    is_input = isinstance(allocation.contents, Blank) and not allocation.is_small and not parameter.stored_at
    if not (is_input or isinstance(allocation.contents, Unknown)) or ElementUse.LOADED not in parameter.use:
        return False
    if parameter.use & (ElementUse.INTEGERS_INDEX | ElementUse.FLOATS_INDEX):
        return False
    is_integer = parameter.type.kind in (Kind.SIGNED, Kind.UNSIGNED)
    if is_integer or ElementUse.FLOATS_COMPARED in parameter.use or program.uses_shared_memory:
        return True
    return program.sum_may_stall(allocation.nbytes // max(parameter.type.size, 1), blocks)


def _varied(allocation: Allocation) -> Varied:
    return Varied(allocation.contents if isinstance(allocation.contents, FloatRange) else None)
