"""What the stand-ins for closed libraries share: right values for small arrays, and made-up ones for others."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.cupy.views import UNKNOWN, ArraySummary, ArrayView, note_types, take_time
from lt_harness.virtual.gpu import python_call, the_gpu
from lt_harness.virtual.profiling import the_profiler


def workspace(library: str, nbytes: int) -> Any:
    """Returns memory from CuPy's pool that stands for what the library would ask of it, if that is being counted."""
    if not (profiler := the_profiler()):
        return None
    profiler.tracker.note(f"The temporary memory of {library} is an estimate.")
    return cupy.cuda.alloc(nbytes)


def compute(
    library: str,
    function: str,
    output: ArrayView,
    inputs: Sequence[ArrayView],
    on_values: Callable[..., Any],
    otherwise: ArraySummary = UNKNOWN,
) -> None:
    """`on_values` is given the values of the inputs, and returns those of the output."""
    gpu = the_gpu()
    gpu.not_checked(library, function)
    if not output.size:
        return
    if any(each.size and each.allocation is None for each in (output, *inputs)):
        headline = f"out of bounds: {library}'s {function} is given an array that lies outside its allocation"
        gpu.host_finding(Finding(FindingKind.OUT_OF_BOUNDS, python_call(), headline))
        output.describe(UNKNOWN)
        return
    note_types([output, *inputs])
    take_time([output, *inputs])
    if output.is_worth_computing and all(each.can_be_read for each in inputs):
        with np.errstate(all="ignore"):
            output.store(on_values(*(each.values() for each in inputs)))
    else:
        output.describe(otherwise)
