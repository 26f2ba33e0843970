"""Tells an output that is partly unwritten because the grid is too small from one that is only larger than needed."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from lt_harness.model.launches import GRID_LIMIT, Dim3
from lt_harness.model.places import spot
from lt_harness.sim import Finding
from lt_harness.virtual.contents import Blank
from lt_harness.virtual.memory import Allocation
from lt_harness.virtual.records import Launched

# None is a round number, so a kernel that has no bounds test runs off its output, and does not just fill it.
_GROWTHS = (3, 17, 257)


def blame_grid(
    launched: Launched, grid: Dim3, allocations: Iterable[Allocation], try_grid: Callable[[Dim3], Launched]
) -> tuple[tuple[int, Finding], ...]:
    """Return those gaps of the launch that its grid caused. `try_grid` repeats it as a trial, with another grid."""
    blamed = []
    gaps = dict(launched.gaps)
    for output in allocations:
        written, gap = output.contents, gaps.get(output.serial)
        if gap is None or written is None:
            continue
        was_made_up = output.made_up
        output.describe(Blank())
        reasons = (_why_short(launched, grid, axis, output.serial, try_grid) for axis in range(3))
        reason = next(filter(None, reasons), None)
        output.describe(written, was_made_up)
        if reason:
            notes = (reason, f"the kernel stores it at {spot(gap.place)}")
            blamed.append((output.serial, replace(gap, place=launched.call or gap.place, notes=notes)))
    return tuple(blamed)


def _why_short(
    launched: Launched, grid: Dim3, axis: int, serial: int, try_grid: Callable[[Dim3], Launched]
) -> str | None:
    def try_extent(extent: int) -> Launched:
        x, y, z = (extent if number == axis else other for number, other in enumerate(grid))
        return try_grid((x, y, z))

    said = f"grid.{'xyz'[axis]} is {grid[axis]:,}"
    if grid[axis] == GRID_LIMIT[axis]:
        # A kernel that loops over what its grid does not cover leaves the same gap with fewer blocks.
        smaller_gap = dict(try_extent(grid[axis] // 2).gaps).get(serial)
        is_limited = smaller_gap and smaller_gap.headline != dict(launched.gaps)[serial].headline
        return f"{said}, the most that CUDA allows" if is_limited else None
    for growth in _GROWTHS:
        trial = try_extent(min(grid[axis] * growth, GRID_LIMIT[axis]))
        if trial.findings or trial.unfinished or trial.largest_offset <= launched.largest_offset:
            return None
        if serial not in dict(trial.gaps):
            return f"{said}; with more blocks, the kernel writes more of it and stays in bounds"
    return None
