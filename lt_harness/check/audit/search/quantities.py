"""The numbers that a trial measures, each under a name that is the same at other sizes."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from lt_harness.check.audit.trials import Trial
from lt_harness.model.launches import GRID_LIMIT
from lt_harness.model.places import Place
from lt_harness.verdicts.records import HostSites, KernelId, Launched
from lt_harness.verdicts.sites import SiteReach

HOST = KernelId("", "")
INT32_END = 2**31


class Measure(StrEnum):
    SITE = "site"  # the largest magnitude of one narrow operation
    GRID = "grid"  # one axis of it
    REACH = "reach"  # the elements of the kernel's largest tensor, for faults that have no site
    TENSOR = "tensor"  # the elements of one tensor of one launch
    ARGUMENT = "argument"  # one integer argument


class Quantity(NamedTuple):
    measure: Measure
    kernel: KernelId
    file: str  # of the site, or else of the launch
    line: int
    detail: str  # tells apart those of one line
    limit: int  # the first value that does not fit
    itemsize: int = 0  # of a tensor

    @property
    def place(self) -> Place | None:
        return Place(self.file, self.line) if self.file else None

    @property
    def is_target(self) -> bool:
        """Whether the search aims at its limit. Only a row of a few bytes takes grid.x there, so scouts suffice."""
        return self.measure in (Measure.SITE, Measure.REACH) or (self.measure is Measure.GRID and self.detail != "x")

    @property
    def name(self) -> str:
        if self.measure is Measure.REACH:
            return f"the tensors of {self.kernel.name}"
        what = f"grid.{self.detail}" if self.measure is Measure.GRID else f"`{self.detail.split()[0]}`"
        return f"{what} at {self.file}:{self.line}" if self.file else what


def measured(trial: Trial, doubted: set[KernelId]) -> dict[Quantity, int | None]:
    """Returns the largest value of each quantity, or None for a site that never ran.

    What a doubted kernel did proves nothing, so only its tensors, arguments and grid are taken.
    """
    values: dict[Quantity, int | None] = {}
    for record in trial.records:
        if isinstance(record, Launched):
            found = _of_launch(record, record.kernel_id not in doubted)
        elif isinstance(record, HostSites):
            found = ((site_quantity(HOST, site), site.peak) for site in record.sites)
        else:
            continue
        for quantity, value in found:
            before = values.get(quantity)
            values[quantity] = value if before is None else max(before, value or 0)
    return values


def launch_bytes(launch: Launched) -> int:
    """The library's call takes at least these. The test's reference has no part in them."""
    return sum(tensor.elements * tensor.itemsize for tensor in launch.tensors)


def _of_launch(launch: Launched, is_trusted: bool) -> Iterator[tuple[Quantity, int | None]]:
    kernel = launch.kernel_id
    file, line = (launch.call.file, launch.call.line) if launch.call else ("", 0)
    for number, tensor in enumerate(launch.tensors):
        yield Quantity(Measure.TENSOR, kernel, file, line, str(number), INT32_END, tensor.itemsize), tensor.elements
    for name, value in launch.integers:
        yield Quantity(Measure.ARGUMENT, kernel, file, line, name, INT32_END), abs(value)
    for axis, extent, most in zip("xyz", launch.grid, GRID_LIMIT, strict=True):
        yield Quantity(Measure.GRID, kernel, file, line, axis, most + 1), extent
    if is_trusted and (launch.blocks_run or launch.largest_offset):
        largest = max((tensor.elements for tensor in launch.tensors), default=0)
        yield Quantity(Measure.REACH, kernel, "", 0, "", INT32_END), largest
        yield from ((site_quantity(kernel, site), site.peak) for site in launch.sites)


def site_quantity(kernel: KernelId, site: SiteReach) -> Quantity:
    place = site.place or Place("", 0)
    detail, caller = f"{site.operation} {place.column}.{site.number}", place.caller
    while caller:
        detail, caller = f"{detail} from {caller.line}", caller.caller
    return Quantity(Measure.SITE, kernel, place.file, place.line, detail, site.limit)
