"""Keeps the faults that one test shows, each with the smallest value of each size at which it does."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from lt_harness.check.audit.results import AuditFault, FailingCall
from lt_harness.check.audit.search.bisecting import bisect, crossings
from lt_harness.check.audit.search.directions import Direction, Point
from lt_harness.check.audit.search.growth import Growth, PowerLaw
from lt_harness.check.audit.search.plausibility import is_far_fetched, most_in_a_model
from lt_harness.check.audit.search.quantities import HOST, INT32_END, Measure, Quantity
from lt_harness.check.audit.search.samples import OutOfTrials, Sample, Samples, SampleStatus
from lt_harness.check.audit.trials import Row
from lt_harness.verdicts.judge import FaultId, JudgedFinding
from lt_harness.verdicts.kinds import FindingKind

_LARGEST_TILE = 2**20
_NEARLY_SAME = 0.02
_NEARLY_ONE = 0.1  # a factor that differs from 1 by less is left out of a condition


class Faults:
    def __init__(self, ceiling: int, earlier: Sequence[AuditFault]) -> None:
        """`earlier` has those of the earlier tests of the series."""
        self._ceiling = ceiling
        self.by_id: dict[FaultId, AuditFault] = {}
        self._earlier: dict[FaultId, AuditFault] = {}
        for fault in earlier:
            known = self._earlier.setdefault(fault.id, AuditFault(fault.id, [], []))
            known.kernels += fault.kernels
            known.failing += fault.failing

    def shown(self) -> list[AuditFault]:
        """One for which this test has no smaller call keeps that of the earlier test."""
        return [
            each if each.failing else replace(each, failing=[self._earlier[each.id].smallest])
            for each in self.by_id.values()
        ]

    def calls_at(self, quantity: Quantity) -> list[FailingCall]:
        """Returns the calls within the ceiling that are known to make this site or grid fail."""
        family = FindingKind.LAUNCH_LIMIT if quantity.measure is Measure.GRID else "integer"
        fault_id = FaultId(quantity.file, quantity.line, family)
        faults = filter(None, (self.by_id.get(fault_id), self._earlier.get(fault_id)))
        own = (fault for fault in faults if quantity.kernel in (*fault.kernels, HOST))
        return [call for fault in own for call in fault.failing if call.counts(self._ceiling)]

    def take(self, row: Row, samples: Samples, growth: Growth) -> None:
        """Finds the thresholds of what the samples show. That may bring more to light, which gets its turn too."""
        done: set[tuple[FaultId, Direction | None]] = set()
        while waiting := next((each for each in _to_bisect(samples) if each[:2] not in done), None):
            fault_id, alone, sample = waiting
            done.add((fault_id, alone))
            fault = self.by_id.setdefault(fault_id, AuditFault(fault_id, [], []))
            if row_length := _in_last_tile(samples, sample, fault_id):
                fault.failing += [] if fault.failing else [_last_tile_call(row, sample, fault_id, row_length)]
            elif self._is_news(fault, samples, sample, alone):
                fault.failing.append(_threshold(row, samples, growth, fault_id, sample))
        for sample in samples:
            for fault_id, judged in sample.findings.items():
                kernels = self.by_id[fault_id].kernels
                kernels += [kernel for kernel in judged.kernels if kernel not in kernels]

    def _is_news(self, fault: AuditFault, samples: Samples, sample: Sample, alone: Direction | None) -> bool:
        earlier = self._earlier[fault.id].failing if fault.id in self._earlier else []
        if alone:  # among this test's other sizes, the same one may fail sooner
            causes = _causes(sample.findings[fault.id], sample)
            foretold = min(crossings(samples.line(Point(), alone), causes), default=sample.point[alone])
            earlier = [call for call in earlier if (call.value or 0) * (1 - _NEARLY_SAME) <= foretold or not call.sizes]
        known = [call for call in (*fault.failing, *earlier) if call.counts(self._ceiling)]
        if any(not call.sizes for call in known):
            return False
        if alone:
            return not any(call.parameter == alone.name and not call.is_joint for call in known)
        is_more_plausible = not is_far_fetched(sample.point.sizes()) and all(
            is_far_fetched(call.sizes) for call in known
        )
        return not known or is_more_plausible or not sample.point


def _to_bisect(samples: Samples) -> Iterator[tuple[FaultId, Direction | None, Sample]]:
    """Yields each finding with the size that alone shows it, if one does. The likeliest calls come first."""
    failing = [sample for sample in samples if sample.findings]
    failing.sort(key=lambda each: (min(len(each.point), 2), is_far_fetched(each.point.sizes()), each.bytes))
    found = [(fault_id, sample) for sample in failing for fault_id in sample.findings]
    for fault_id, sample in sorted(found, key=lambda each: bool(_in_last_tile(samples, each[1], each[0]))):
        yield fault_id, next(iter(sample.point)) if len(sample.point) == 1 else None, sample


def _in_last_tile(samples: Samples, sample: Sample, fault_id: FaultId) -> Direction | None:
    """Returns the length of a row, if that is just under 2^31 and passes once Triton has widened it.

    Every tiled loop's counter overflows there. Only a flat tensor is ever that long, and it has no other size.
    """
    for direction, value in sample.point.items():
        is_row = most_in_a_model(direction.name) or direction in samples.directions[1:][-1:]
        if is_row and INT32_END - _LARGEST_TILE <= value < INT32_END:
            above = [each for other, each in samples.line(sample.point, direction).items() if other >= INT32_END]
            if above and all(_runs_without(fault_id, each) for each in above):
                return direction
    return None


def _runs_without(fault_id: FaultId, sample: Sample) -> bool:
    """A launch that CUDA refuses shows nothing of its kernel."""
    is_refused = any(each.family == FindingKind.LAUNCH_LIMIT for each in sample.findings)
    return sample.status is SampleStatus.RAN and fault_id not in sample.findings and not is_refused


def _last_tile_call(row: Row, sample: Sample, fault_id: FaultId, length: Direction) -> FailingCall:
    judged, point = sample.findings[fault_id], sample.point
    condition = f"{length.name} is within a tile of 2^31"
    call = FailingCall(
        row.name, length.name, point[length], sample.bytes, point.sizes(), judged.finding, judged.record.call, condition
    )
    return replace(call, is_joint=len(point) > 1, is_exact=False, is_last_tile=True)


def _threshold(row: Row, samples: Samples, growth: Growth, fault_id: FaultId, sample: Sample) -> FailingCall:
    judged, point = sample.findings[fault_id], sample.point
    if not point:
        name, value = next(iter(row.sizes.items()), (None, None))
        return FailingCall(
            row.name, name, value, sample.bytes, {}, judged.finding, judged.record.call, "at the test's own sizes"
        )
    direction, causes = point.most_grown(), _causes(judged, sample)
    is_exact = False
    with suppress(OutOfTrials):
        low, high = _bracket(samples, direction, sample, fault_id)

        def guesses(line: dict[int, Sample]) -> Iterator[int]:
            """Most faults begin where their site, or else one of their kernel's tensors, passes its limit."""
            yield from sorted(crossings(line, causes)) or [point[direction]]  # a scout may have hit a power of two
            tensors = [
                each for each in sample.values if each.measure is Measure.TENSOR and each.kernel in judged.kernels
            ]
            grids = [each for each in sample.values if each.measure is Measure.GRID and each.kernel in judged.kernels]
            yield from sorted(crossings(line, tensors, past=1))
            yield from sorted(crossings(line, grids))
            yield INT32_END

        if low < high:
            low, high = bisect(
                samples, point, direction, (low, high), lambda each: fault_id not in each.findings, guesses
            )
            is_exact = high - low == 1 and samples.at(point.moved(direction, low)).status is SampleStatus.RAN
    sample = next(each for each in samples.line(point, direction).values() if fault_id in each.findings)
    judged = sample.findings[fault_id]
    condition = _condition(growth, _causes(judged, sample) or causes, sample) or _as_inequalities(sample)
    sizes, call = sample.point.sizes(), judged.record.call
    value = sizes.get(direction.name, direction.own)
    return FailingCall(
        row.name, direction.name, value, sample.bytes, sizes, judged.finding, call, condition, len(point) > 1, is_exact
    )


def _bracket(samples: Samples, direction: Direction, sample: Sample, fault_id: FaultId) -> tuple[int, int]:
    """Returns a value that passes and the least that is known to fail, or twice the latter if none passes."""
    line = samples.line(sample.point, direction)
    high = next(value for value, each in line.items() if fault_id in each.findings)
    if passing := [value for value in line if value < high]:
        return passing[-1], high
    low = direction.at_most(high / 2)
    if low >= high:
        return high, high
    return (low, low) if fault_id in samples.at(sample.point.moved(direction, low)).findings else (low, high)


def _causes(judged: JudgedFinding, sample: Sample) -> list[Quantity]:
    """Returns the sites or grids that are past their limits at the finding's line, the furthest first."""
    measure = Measure.SITE if judged.finding.is_wrong_integer else Measure.GRID
    past = [each for each, value in sample.values.items() if each.measure is measure and value >= each.limit]
    here = [
        each
        for each in past
        if (each.file, each.line) == judged.id[:2] or (measure is Measure.GRID and each.kernel in judged.kernels)
    ]
    return sorted(here, key=lambda each: -sample.values[each] / each.limit)


def _condition(growth: Growth, causes: list[Quantity], sample: Sample) -> str:
    """Returns words such as `rows * width > 2^31`, if the cause grows as a product of sizes."""
    law = growth.law(causes[0]) if causes else None
    if law is None or causes[0] not in sample.values:
        return ""
    powers, sizes = _powers_of_sizes(law), sample.point.sizes()
    if not powers:
        return ""
    product = math.prod(sizes.get(each.name, each.own) ** power for each, power in powers.items())
    factor = sample.values[causes[0]] / product
    text = " * ".join(each.name + (f"^{power}" if power > 1 else "") for each, power in powers.items())
    if abs(math.log(factor)) > _NEARLY_ONE:
        text += f" * {_in_brief(factor)}" if factor > 1 else f" / {_in_brief(1 / factor)}"
    limit = causes[0].limit
    return (
        f"{text} > {limit - 1:,}"
        if causes[0].measure is Measure.GRID and limit < 2**31
        else f"{text} > 2^{limit.bit_length() - 1}"
    )


def _powers_of_sizes(law: PowerLaw) -> dict[Direction, int]:
    """A direction moves its companions too. What it gains through one that has a power of its own is that one's."""
    by_size = {direction.size: max(round(power), 0) for direction, power in law.powers.items()}
    powers = {each: by_size[each.size] - sum(by_size.get(size, 0) for size in each.companions) for each in law.powers}
    return {direction: power for direction, power in powers.items() if power > 0}


def _in_brief(factor: float) -> str:
    """An offset stops a row short of its tensor's end, which makes 1,023 of 1,024."""
    power_of_two = 2.0 ** round(math.log2(factor))
    factor = power_of_two if abs(factor / power_of_two - 1) < _NEARLY_SAME else factor
    return f"{factor:,.0f}" if factor >= 10 else f"{factor:.2g}"


def _as_inequalities(sample: Sample) -> str:
    return " and ".join(
        f"{each.name} {'>=' if value > each.own else '='} {value:,}" for each, value in sample.point.items()
    )
