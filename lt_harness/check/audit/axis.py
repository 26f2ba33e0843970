"""Grows one size of one row: up past 2^32 or to a limit, then between, then down to the smallest failing value."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from lt_harness.check.audit.growth import Growth, Measure
from lt_harness.check.audit.trials import Ending, Trial
from lt_harness.model.launches import GRID_LIMIT
from lt_harness.model.sizes import Size
from lt_harness.verdicts.judge import FaultId, JudgedFinding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import KernelId

_WELL_PAST = 1.125  # a row that starts past a boundary shows more than one that only ends past it
_MOST_ELEMENTS = 2**40  # no size grows until a tensor has more
_PAST_PADDING = 256  # above the multiples that launchers pad a size to
_MOST_CLIMBS = 4
_EXACT_GAP = 8  # a gap this small is bisected to the end
_MOST_COSTLY_STEPS = 2
_MOST_GUESSES = 3
# Of CPU time. A reference that loops over a size in Python makes each trial slow, as does a loop that Triton unrolls.
_BISECTION_SECONDS = 6
_SLOW_SECONDS = 12
_CAREFUL_STEP = 8  # the factor by which a size grows once it has timed out
# How near a bisection comes to the boundary, as a ratio.
_NEAR_THRESHOLD = 1.004
_NEAR_LIMIT = {Ending.REFUSED: 1.0, Ending.OVER_LIMIT: 1.02}


class Axis:
    def __init__(
        self, size: Size, start: Trial, run: Callable[[Mapping[str, int]], Trial], held: Mapping[str, int]
    ) -> None:
        """`start` is the trial at the size's own value, with other sizes `held` at the same values as in all here."""
        self.size, self.held, self.run = size, dict(held), run
        self.trials = {size.value: start}
        self.tied: list[str] = []  # sizes that must keep the same value as this one
        self.largest = size.value  # that ran
        self.limit = ""  # why no larger value need be checked
        self.obstacle = ""  # why no larger value could be

    @property
    def growth(self) -> Growth:
        return Growth({value: trial for value, trial in self.trials.items() if self._ran(value)})

    @property
    def is_slow(self) -> bool:
        """Whether its grown trials have taken so long that only the most telling ones are worth running."""
        return self._cpu_seconds() - self.trials[self.size.value].cpu_seconds > _SLOW_SECONDS

    def sizes_at(self, value: int) -> dict[str, int]:
        return self.held | dict.fromkeys([self.size.name, *self.tied], value)

    def trial_at(self, value: int) -> Trial:
        if value not in self.trials:
            self.trials[value] = self.run(self.sizes_at(value))
            if self._ran(value):
                self.largest = max(self.largest, value)
        return self.trials[value]

    def is_size(self, equals: list[str], known_limits: Iterable[int]) -> bool:
        """Doubles it. If the test then fails, one or all of `equals`, which have its value, are doubled with it."""
        doubled = self._allowed(2 * self.size.value)
        if doubled == self.size.value:
            self.limit = f"{self.size.name} is declared to be at most {doubled:,}"
            return False
        if self.trial_at(doubled).ending in (Ending.FAILED, Ending.REFUSED) and equals and not self._ran(doubled):
            alone = self.trials[doubled]
            for tied in [*([name] for name in equals), *([equals] if len(equals) > 1 else [])]:
                self.tied = tied
                del self.trials[doubled]
                if self._runs(doubled):
                    break
            else:
                self.trials[doubled], self.tied = alone, []
        if not self._ran(doubled):
            self._find_limit(doubled, known_limits)
        elif not self.growth.growing_kernels() and self.trials[doubled].kernels != self.trials[self.size.value].kernels:
            self.trial_at(self._allowed(2 * doubled))  # it chose other kernels, which have only one point so far
        elif not self.growth.growing_kernels() and doubled < _PAST_PADDING:
            # A launcher that pads this size gives its kernel the same tensors at both values.
            further = self._allowed(_round_up(_PAST_PADDING, self.size.value))
            if not self._runs(further):
                del self.trials[further]
        return bool(self.growth.growing_kernels())

    def climb(self, known_limits: Iterable[int]) -> None:
        """Grows it until the largest tensor is past 2^32 elements, or something stops it."""
        self._climb(Measure.ELEMENTS, _WELL_PAST * 2**32, None, None, known_limits)

    def catch_up(self, kernel: KernelId) -> None:
        """Grows it further, for a kernel whose offsets are still below 2^31."""
        self._climb(Measure.OFFSET, _WELL_PAST * 2**31, kernel, self._ceiling(), ())

    def probe_between(self, thoroughly: bool) -> None:
        """A fault may show only in a window, above which the library takes its 64-bit path or refuses."""
        if self.trials[self.largest].findings and self._would_time_out(self.largest):
            return  # it has a finding already, and each probe could take a whole allowance
        growth, own = self.growth, self.size.value
        marks = [(Measure.ELEMENTS, 1.5 * 2**31)]
        if thoroughly and not self.is_slow:
            marks += [(Measure.BYTES, _WELL_PAST * 2**31), (Measure.BYTES, _WELL_PAST * 2**32)]
        for measure, mark in marks:
            if (value := growth.first_crossing(measure, mark)) and own < value < self.largest:
                self._try_near(value)
        if not thoroughly:
            return
        step = self.size.multiple_of
        exact = [own + step]
        if (first := growth.first_crossing(Measure.ELEMENTS, 2**31 - 1)) and not self.is_slow:
            first = _round_up(first, step)
            exact += [first - step, first]
        for value in exact:
            if own < value < self.largest:
                self.trial_at(value)
        grid = growth.first_crossing(Measure.GRID_Y_OR_Z, _WELL_PAST * GRID_LIMIT[1])
        if grid and self.largest < grid <= self._ceiling() and not (self.limit or self.obstacle):
            self._try_near(grid)

    def failing_values(self, cause: FaultId) -> list[int]:
        return sorted(value for value, trial in self.trials.items() if cause in trial.findings)

    def shrink(self, judged: JudgedFinding) -> int:
        """Returns the smallest value found at which the finding shows."""
        cause, step = judged.id, self.size.multiple_of
        high = self.failing_values(cause)[0]
        low = max((value for value in self.trials if value < high and self._ran(value)), default=high)
        guesses = self._threshold_guesses(judged, low, high)
        allowed_seconds = self._cpu_seconds() + _BISECTION_SECONDS
        while not _is_near(low, high, _NEAR_THRESHOLD) and self._cpu_seconds() < allowed_seconds:
            value = next((guess for guess in guesses if low < guess < high and guess % step == 0), None)
            value = value or _between(low, high, step)
            if value is None or self._would_time_out(value):
                break
            if cause in self.trial_at(value).findings:
                high = value
            elif self.trials[value].ending.is_costly:
                break
            elif self._ran(value) or value % self.size.value == 0:
                low = value
            else:
                step = self.size.value  # it may have to be a multiple of something, as the test's own value is
        return high

    def _would_time_out(self, value: int) -> bool:
        return any(tried <= value and trial.ending is Ending.TIMED_OUT for tried, trial in self.trials.items())

    def _cpu_seconds(self) -> float:
        return sum(trial.cpu_seconds for trial in self.trials.values())

    def _threshold_guesses(self, judged: JudgedFinding, low: int, high: int) -> Iterator[int]:
        """A fault mostly begins where one of its kernel's tensors, or its grid, passes a boundary."""
        marks = [(Measure.ELEMENTS, 2**31), (Measure.BYTES, 2**31), (Measure.ELEMENTS, 2**32)]
        if judged.finding.kind == FindingKind.LAUNCH_LIMIT:
            marks = [(Measure.GRID_Y_OR_Z, GRID_LIMIT[1])]
        growth = self.growth
        crossings = [value for mark in marks for value in growth.crossings(*mark, next(iter(judged.kernels), None))]
        for value in [each for each in dict.fromkeys(crossings) if low <= each <= high + 1][:_MOST_GUESSES]:
            yield from (value + 1, value - 2, int(value * _NEAR_THRESHOLD))

    def _climb(
        self, measure: Measure, mark: float, kernel: KernelId | None, ceiling: int | None, known_limits: Iterable[int]
    ) -> None:
        for _ in range(_MOST_CLIMBS):
            wanted = self.growth.first_crossing(measure, mark, kernel)
            if self.limit or self.obstacle or wanted is None or wanted <= self.largest * 1.05:
                return
            if ceiling and wanted >= ceiling:
                value = max(ceiling - ceiling % self.size.value, self.largest)
                if self._runs(self._allowed(value)):
                    self.limit = f"2^31 is out of reach even with {self.size.name} = {self.largest:,}"
                    return
            else:
                value = self._try_near(wanted)
            value = self._allowed(value)
            if not self._ran(value):
                self._find_limit(value, known_limits)
            elif value == self._allowed(2 * value):
                self.limit = f"{self.size.name} is declared to be at most {self.size.up_to:,}"

    def _ceiling(self) -> int:
        return min(2**31 - 1, self.growth.first_crossing(Measure.ELEMENTS, _MOST_ELEMENTS) or 2**31)

    def _try_near(self, wanted: int) -> int:
        """Tries a multiple of the test's own value, and failing that a power of two times it. Returns the last."""
        own = self.size.value
        value = self._allowed(_round_up(wanted, own))
        if self._runs(value) or self.trials[value].ending not in (Ending.FAILED, Ending.REFUSED):
            return value
        other = self._allowed(own * 2 ** math.ceil(math.log2(max(wanted / own, 1))))
        return other if self._runs(other) else value

    def _find_limit(self, high: int, known_limits: Iterable[int]) -> None:
        """Bisects for the largest value that runs, since the size just below a refusal is the one to check."""
        own, costly_steps = self.size.value, 0
        guesses = self._limit_guesses(high, known_limits)
        while self.largest < high and costly_steps < _MOST_COSTLY_STEPS:
            low, blocked = self.largest, self.trials[high]
            nearness = _NEAR_LIMIT.get(blocked.ending)
            # A size may have to be a multiple of something, so multiples of the test's own value go first.
            step = own if _between(low, high, own) else self.size.multiple_of
            if blocked.ending is Ending.TIMED_OUT:
                value = self._careful_step(high)
            elif blocked.ending is Ending.REFUSED:
                value = _beside(guesses, low, high, step) or _doubling_between(low, high, own)
            else:
                value = _doubling_between(low, high, own)
            if not value and nearness and high > low * nearness:
                value = _beside([_power_of_two_below(high)], low, high, step) or _between(low, high, step)
            if not value:
                break
            if self._runs(value):
                continue
            if value % own and self.trials[value].ending in (Ending.FAILED, Ending.SKIPPED):
                break  # it is not a valid size, which says nothing of the limit
            high = value
            costly_steps += self.trials[value].ending.is_costly
        blocked = self.trials[high]
        if blocked.ending in _NEAR_LIMIT:
            self.limit = f"{self.size.name} above {self.largest:,} is {blocked.ending}: {blocked.reason}"
        else:
            self.obstacle = f"at {self.size.name} = {high:,}, the test {_told(blocked)}"

    def _careful_step(self, timed_out: int) -> int | None:
        """Each step too far costs a whole allowance, so this goes up from below while the time so far says it may."""
        cheapest = min(trial.cpu_seconds for value, trial in self.trials.items() if self._ran(value))
        due_to_size = self.trials[self.largest].cpu_seconds - cheapest
        for factor in (_CAREFUL_STEP, 2):
            if self.largest * factor < timed_out and due_to_size * factor < self.trials[timed_out].cpu_seconds / 2:
                return self.largest * factor
        return None

    def _limit_guesses(self, high: int, known_limits: Iterable[int]) -> list[int]:
        """A refusal tends to name its limit, or to lie where a tensor reaches 2^31 elements."""
        message = self.trials[high].reason.partition(": ")[2]
        named = [int(number) for number in re.findall(r"\d{3,18}", message.replace(",", ""))]
        first = self.growth.first_crossing(Measure.ELEMENTS, 2**31 - 1)
        return [*known_limits, *named[:_MOST_GUESSES], *([first - 1, first] if first else [])]

    def _allowed(self, value: int) -> int:
        most = self.size.up_to
        return value if most is None else min(value, max(most - most % self.size.multiple_of, self.size.value))

    def _runs(self, value: int) -> bool:
        self.trial_at(value)
        return self._ran(value)

    def _ran(self, value: int) -> bool:
        """Whether the kernels had their turn, whatever became of the test's own code after them."""
        trial, start = self.trials[value], self.trials[self.size.value]
        if trial.ending is Ending.FINISHED or (trial.findings and trial.ending is not Ending.REFUSED):
            return True
        if trial.ending is Ending.REFUSED:
            # An extension raises after a refused launch or a negative size, which are faults and not refusals.
            last_findings = trial.launches[-1].findings if trial.launches else ()
            return any(not each.kernel for each in trial.findings.values()) or any(
                finding.kind == FindingKind.LAUNCH_LIMIT for finding in last_findings
            )
        return bool(trial.kernels) and trial.kernels >= start.kernels


def _told(trial: Trial) -> str:
    verb = "was" if trial.ending in (Ending.SKIPPED, Ending.STOPPED, Ending.OUT_OF_MEMORY) else ""
    return f"{verb} {trial.ending}: {trial.reason}".strip()


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _is_near(low: int, high: int, ratio: float) -> bool:
    return high - low <= 1 or (high - low > _EXACT_GAP and high <= low * ratio)


def _between(low: int, high: int, step: int) -> int | None:
    """A multiple of `step` near the geometric mean, if there is one between the two."""
    first, last = low // step + 1, (high - 1) // step
    return min(max(math.isqrt(low * high) // step, first), last) * step if first <= last else None


def _power_of_two_below(value: int) -> int:
    return 1 << (value - 1).bit_length() - 1


def _beside(limits: Iterable[int], low: int, high: int, step: int) -> int | None:
    """If one of these is the limit, the multiples of `step` on its two sides settle the matter."""
    sides = (limit - limit % step + offset for limit in limits for offset in (0, step))
    return next((value for value in sides if low < value < high), None)


def _doubling_between(low: int, high: int, own: int) -> int | None:
    values = [own * 2**power for power in range(64) if low < own * 2**power < high]
    return values[len(values) // 2] if values else None
