"""Doubts a site that stayed small, if it could grow in a way that the test does not allow."""

from collections.abc import Iterable

from lt_harness.check.audit.search.directions import Direction
from lt_harness.check.audit.search.quantities import INT32_END, Measure, Quantity, site_quantity
from lt_harness.check.audit.search.samples import Samples
from lt_harness.verdicts.doubts import Doubt, DoubtKind


def unseen_growth(target: Quantity, immovable: Iterable[Direction], samples: Samples) -> Doubt | None:
    if _has_fixed_indices(target, samples):
        return Doubt(DoubtKind.FIXED_INDICES, target.name)
    # Nothing is known of a size that could not even be doubled, but its value may show in the launch.
    for direction in immovable:
        if direction.wall and direction.wall.doubt and _may_grow(direction, target, samples):
            return direction.wall.doubt
    return None


def _has_fixed_indices(target: Quantity, samples: Samples) -> bool:
    """Says whether the site works on loaded values, in a kernel with a tensor that grew far and was barely reached."""
    launches = [each for sample in samples for each in sample.trial.launches if each.kernel_id == target.kernel]
    sites = (site for launch in launches for site in launch.sites if site.from_data)
    if target not in {site_quantity(target.kernel, site) for site in sites}:
        return False
    huge = [pair for launch in launches for pair in enumerate(launch.tensors) if pair[1].elements > INT32_END]
    reached = {number for number, tensor in huge if not tensor.is_barely_reached}
    return any(number not in reached and tensor.largest_offset for number, tensor in huge)


def _may_grow(direction: Direction, target: Quantity, samples: Samples) -> bool:
    values, own = samples.own.values, direction.own
    if target.measure is Measure.GRID:
        return values.get(target) == own > 1
    of_kernel = [(each.measure, value) for each, value in values.items() if each.kernel == target.kernel]
    is_given = any(measure in (Measure.ARGUMENT, Measure.GRID) and value == own for measure, value in of_kernel)
    shapes = target.measure is Measure.REACH and any(
        measure is Measure.TENSOR and value % own == 0 for measure, value in of_kernel
    )
    return own > 1 and (shapes or is_given) and values.get(target, 0) >= own - 1
