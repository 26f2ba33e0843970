"""Keeps the faults that one test shows, each with the smallest value of each size at which it does."""

from collections.abc import Iterable, Iterator

from lt_harness.check.audit.axis import Axis
from lt_harness.check.audit.results import FailingCall, Fault
from lt_harness.check.audit.trials import Row, Trial, bytes_in_use
from lt_harness.verdicts.judge import FaultId, JudgedFinding
from lt_harness.verdicts.records import KernelId

_SAME_THRESHOLD = 1.01


class Faults:
    def __init__(self) -> None:
        self.by_cause: dict[FaultId, Fault] = {}

    def kernels(self) -> set[KernelId]:
        return {kernel for fault in self.by_cause.values() for kernel in fault.kernels}

    def add(self, row: Row, axis: Axis, with_each_size: bool) -> None:
        """Bisects the axis's new findings. `with_each_size` also bisects those known only by another size."""
        thresholds: list[tuple[JudgedFinding, int]] = []
        seen_before_bisecting = {judged.id for judged in _findings(axis)}
        for judged in _findings(axis):
            cause, value = judged.id, axis.failing_values(judged.id)[0]
            has_no_part = value == axis.size.value and (bool(axis.held) or not axis.growth.growing_kernels())
            if not has_no_part and self._lacks(cause, axis, with_each_size):
                value = axis.shrink(judged)
                if cause not in seen_before_bisecting and _is_echo(judged, value, thresholds):
                    continue
                sizes = axis.sizes_at(value) if value != axis.size.value else {}
                smallest = axis.trials[value].findings[cause]
                self._keep(smallest, row, axis.size.name, value, sizes, is_pair=bool(axis.held))
            elif not has_no_part and not axis.is_slow:  # a launch stops at this one, which may hide an earlier one
                known = (call.value for call in self.by_cause[cause].failing if call.parameter == axis.size.name)
                half = min(filter(None, known), default=0) // 2
                axis.trial_at(max(half - half % axis.size.value, axis.size.value))
            thresholds.append((judged, value))
            if cause in self.by_cause:
                _add_kernels(self.by_cause[cause], axis.trials.values())

    def add_at_own_sizes(self, row: Row, start: Trial) -> None:
        for cause, judged in start.findings.items():
            if cause not in self.by_cause:
                name, value = next(iter(row.sizes.items()), (None, None))
                self._keep(judged, row, name, value, {}, is_pair=False)
            _add_kernels(self.by_cause[cause], [start])

    def _lacks(self, cause: FaultId, axis: Axis, with_each_size: bool) -> bool:
        if cause not in self.by_cause:
            return True
        has_this_size = any(call.parameter == axis.size.name for call in self.by_cause[cause].failing)
        return with_each_size and not axis.held and not axis.is_slow and not has_this_size

    def _keep(
        self, seen: JudgedFinding, row: Row, name: str | None, value: int | None, sizes: dict[str, int], is_pair: bool
    ) -> None:
        record = seen.record
        call = FailingCall(row.name, name, value, bytes_in_use(record), sizes, is_pair, seen.finding, record.call)
        self.by_cause.setdefault(seen.id, Fault(seen.id, [], [])).failing.append(call)


def _findings(axis: Axis) -> Iterator[JudgedFinding]:
    """Yields one for each cause, even for those that come to light while the caller bisects an earlier one."""
    done: set[FaultId] = set()
    while True:
        seen = (each for trial in axis.trials.values() for each in trial.findings.values())
        if not (judged := next((each for each in seen if each.id not in done), None)):
            return
        done.add(judged.id)
        yield judged


def _add_kernels(fault: Fault, trials: Iterable[Trial]) -> None:
    """Several kernels may call the helper that is at fault."""
    for judged in filter(None, (trial.findings.get(fault.cause) for trial in trials)):
        fault.kernels += [kernel for kernel in judged.kernels if kernel not in fault.kernels]


def _is_echo(judged: JudgedFinding, value: int, thresholds: Iterable[tuple[JudgedFinding, int]]) -> bool:
    """Just below a finding's threshold, the next line often overflows in its place, for the same reason."""
    return any(
        (other.kernel, other.id.family) == (judged.kernel, judged.id.family)
        and threshold <= max(value * _SAME_THRESHOLD, value + 1)
        for other, threshold in thresholds
    )
