"""Keeps the faults that one test shows, each with the smallest value of each size at which it does."""

from collections.abc import Iterable, Iterator

from lt_harness.check.audit.axis import Axis
from lt_harness.check.audit.results import FailingCall, Fault
from lt_harness.check.audit.trials import KernelId, Row, Sighting, Trial

_SAME_THRESHOLD = 1.01


class Faults:
    def __init__(self) -> None:
        self.by_cause: dict[object, Fault] = {}

    def kernels(self) -> set[KernelId]:
        return {kernel for fault in self.by_cause.values() for kernel in fault.kernels}

    def add(self, row: Row, axis: Axis, with_each_size: bool) -> None:
        """Bisects the axis's new findings. `with_each_size` also bisects those known only by another size."""
        thresholds: list[tuple[Sighting, int]] = []
        seen_before_bisecting = {sighting.cause for sighting in _sightings(axis)}
        for sighting in _sightings(axis):
            cause, value = sighting.cause, axis.failing_values(sighting.cause)[0]
            has_no_part = value == axis.size.value and (bool(axis.held) or not axis.growth.growing_kernels())
            if not has_no_part and self._lacks(cause, axis, with_each_size):
                value = axis.shrink(sighting)
                if cause not in seen_before_bisecting and _is_echo(sighting, value, thresholds):
                    continue
                sizes = axis.sizes_at(value) if value != axis.size.value else {}
                smallest = axis.trials[value].sightings[cause]
                self._keep(smallest, row, axis.size.name, value, sizes, is_pair=bool(axis.held))
            thresholds.append((sighting, value))
            if cause in self.by_cause:
                _add_kernels(self.by_cause[cause], axis.trials.values())

    def add_at_own_sizes(self, row: Row, start: Trial) -> None:
        for cause, sighting in start.sightings.items():
            if cause not in self.by_cause:
                name, value = next(iter(row.sizes.items()), (None, None))
                self._keep(sighting, row, name, value, {}, is_pair=False)
            _add_kernels(self.by_cause[cause], [start])

    def _lacks(self, cause: object, axis: Axis, with_each_size: bool) -> bool:
        if cause not in self.by_cause:
            return True
        has_this_size = any(call.parameter == axis.size.name for call in self.by_cause[cause].failing)
        return with_each_size and not axis.held and not axis.is_slow and not has_this_size

    def _keep(
        self, seen: Sighting, row: Row, name: str | None, value: int | None, sizes: dict[str, int], is_pair: bool
    ) -> None:
        record = seen.record
        call = FailingCall(row.name, name, value, record.allocated_bytes, sizes, is_pair, seen.finding, record.call)
        self.by_cause.setdefault(seen.cause, Fault(seen.cause, [], [])).failing.append(call)


def _sightings(axis: Axis) -> Iterator[Sighting]:
    """Yields one for each cause, even for those that come to light while the caller bisects an earlier one."""
    done: set[object] = set()
    while True:
        seen = (each for trial in axis.trials.values() for each in trial.sightings.values())
        if not (sighting := next((each for each in seen if each.cause not in done), None)):
            return
        done.add(sighting.cause)
        yield sighting


def _add_kernels(fault: Fault, trials: Iterable[Trial]) -> None:
    """Several kernels may call the helper that is at fault."""
    for launch in (launch for trial in trials for launch in trial.launches):
        is_its_fault = any(Sighting(finding, launch).cause == fault.cause for finding in launch.findings)
        if is_its_fault and KernelId.of(launch) not in fault.kernels:
            fault.kernels.append(KernelId.of(launch))


def _is_echo(sighting: Sighting, value: int, thresholds: Iterable[tuple[Sighting, int]]) -> bool:
    """Just below a finding's threshold, the next line often overflows in its place, for the same reason."""
    return any(
        (other.kernel, other.cause[2]) == (sighting.kernel, sighting.cause[2])
        and threshold <= max(value * _SAME_THRESHOLD, value + 1)
        for other, threshold in thresholds
    )
