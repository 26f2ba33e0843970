"""Tells an output that is partly unwritten because the grid is too small from one that is only larger than needed."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from lt_harness.model.launches import GRID_LIMIT, Dim3
from lt_harness.model.places import spot
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.records import Gap, Launched
from lt_harness.virtual.contents import Blank
from lt_harness.virtual.memory import Allocation

# None is a round number, so a kernel that has no bounds test runs off its output, and does not just fill it.
_GROWTHS = (3, 17, 257)


class ShortGrids:
    def __init__(self) -> None:
        self._cleared: set[object] = set()

    def blame(
        self, launched: Launched, allocations: Iterable[Allocation], try_grid: Callable[[Dim3], Launched]
    ) -> tuple[Gap, ...]:
        """Return the launch's gaps, with those marked that its grid caused. `try_grid` repeats it as a trial."""
        gaps = {gap.buffer: gap for gap in launched.gaps}
        for output in allocations:
            if (gap := _gap_in(launched, output.serial)) is None:
                continue
            # A program that leaves room in an output does so at every step, and each look costs a few launches.
            launch = gap.place, launched.call, launched.grid, output.nbytes
            if launch in self._cleared:
                continue
            with output.restored():
                output.describe(Blank())
                reasons = (_why_short(launched, axis, output.serial, try_grid) for axis in range(3))
                reason = next(filter(None, reasons), None)
            if reason:
                notes = (reason, f"the kernel stores it at {spot(gap.place)}")
                finding = replace(gap, place=launched.call or gap.place, notes=notes)
                gaps[output.serial] = Gap(output.serial, finding, is_grids_fault=True)
            else:
                self._cleared.add(launch)
        return tuple(gaps.values())


def _gap_in(launched: Launched, serial: int) -> Finding | None:
    return next((gap.finding for gap in launched.gaps if gap.buffer == serial), None)


def _reaches_further(trial: Launched, launched: Launched) -> bool:
    """A sample may fail to infer a gap that is still there, so the lack of one is not enough."""
    for after, before in zip(trial.tensors, launched.tensors, strict=True):
        goes_higher = (after.largest_offset or 0) > (before.largest_offset or 0)
        goes_lower = after.lowest_store is not None and after.lowest_store < (before.lowest_store or 0)
        if goes_higher or goes_lower:
            return True
    return False


def _why_short(launched: Launched, axis: int, serial: int, try_grid: Callable[[Dim3], Launched]) -> str | None:
    grid = launched.grid

    def try_extent(extent: int) -> Launched:
        x, y, z = (extent if number == axis else other for number, other in enumerate(grid))
        return try_grid((x, y, z))

    said = f"grid.{'xyz'[axis]} is {grid[axis]:,}"
    if grid[axis] in GRID_LIMIT:  # launchers cap x at the limit of y and z too
        # A kernel that loops over what its grid does not cover leaves the same gap with fewer blocks.
        smaller_gap = _gap_in(try_extent(grid[axis] // 2), serial)
        is_limited = smaller_gap and smaller_gap != _gap_in(launched, serial)
        return (
            f"{said}, the most that CUDA allows for {'x' if grid[axis] == GRID_LIMIT[0] else 'y and z'}"
            if is_limited
            else None
        )
    for growth in _GROWTHS:
        trial = try_extent(min(grid[axis] * growth, GRID_LIMIT[axis]))
        is_unfinished = any(doubt.kind is DoubtKind.UNFINISHED for doubt in trial.doubts)
        if trial.findings or is_unfinished or not _reaches_further(trial, launched):
            return None
        if not _gap_in(trial, serial):
            return f"{said}; with more blocks, the kernel writes more of it and stays in bounds"
    return None
