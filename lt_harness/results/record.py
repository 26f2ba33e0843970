"""A result is one case in one build on one device. A figure that was not measured is None, never 0."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain

import msgspec

from lt_harness.errors import Exit
from lt_harness.model.allocations import VIRTUAL as VIRTUAL
from lt_harness.model.allocations import Holder, LineShare, PeakPart, StackedTimeline
from lt_harness.model.kernels import KernelUse


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    KNOWN_FAILURE = "known-failure"
    REFUSED = "refused"


class OpenSide(StrEnum):
    """Which way a GPU's bytes may differ from those that were counted."""

    NONE = ""
    HIGHER = "higher"
    LOWER = "lower"
    EITHER = "either"

    @property
    def may_be_higher(self) -> bool:
        return self in (OpenSide.HIGHER, OpenSide.EITHER)


FAILURES = (Status.FAILED, Status.CRASHED, Status.TIMEOUT)
HERE = "local"  # the `worker` of a result from the machine that began the run
NOT_BUILT = "not-built"  # the `cause` of a failure in which a kernel did not compile, or a module or file was missing
DOES_NOT_FIT = "does-not-fit"  # that of one in which the modelled card ran out of memory

# Python's json parses the text and msgspec checks its types. msgspec's own parser would refuse a byte-order mark, and
# the lone surrogates that stand for a file name which is not UTF-8.
DECODING_ERRORS = (ValueError, RecursionError, msgspec.ValidationError)
_LARGEST_NUMBER = 2**64


@dataclass
class Result:
    case: str
    op: str
    build: str
    device: str
    seed: int
    status: Status
    detail: str = ""
    coverage: str | None = None  # "full" or "sampled"; None if nothing ran
    elements: int | None = None
    peak_bytes: int | None = None
    shared_bytes: int | None = None
    avg_mib: float | None = None
    max_mib: float | None = None
    baseline_mib: float | None = None
    memory_source: str | None = None
    samples: int | None = None
    time_ms: float | None = None
    suite: str = ""
    input_bytes: int | None = None
    times_ms: list[float] = field(default_factory=list)  # each timed repeat; time_ms is their median
    timeline: list[tuple[float, float]] = field(default_factory=list)  # (ms, MiB above the baseline), thinned
    kernels: list[KernelUse] = field(default_factory=list)
    reproduce: str = ""  # a shell command, given for each failure
    stands_in_for: str | None = None  # on a sim row, the device that had to skip the case
    worker: str = ""  # where it ran: HERE, or the name of a cluster's worker
    machine: str = ""  # that place's hardware; by default the run's
    output_dtypes: str = ""  # such as "float32, int64"; empty when unknown
    cause: str = ""  # NOT_BUILT, DOES_NOT_FIT, or empty
    held_bytes: int | None = None  # still allocated at the end of a program, a test or a block
    bound: str = ""  # which kind of bound peak_bytes and held_bytes are, and why; empty if they are exact
    reserved_bytes: int | None = None  # the most that PyTorch's allocator took from the GPU: tensors and cache
    peak_ms: float | None = None  # when the peak came, on a real GPU
    allocations: list[LineShare] = field(default_factory=list)  # alive at the peak; they add up to peak_bytes
    held: list[LineShare] = field(default_factory=list)  # alive at the end, if held_bytes is exact
    stacked: StackedTimeline | None = None
    allocated_bytes: int | None = None  # what torch.cuda.max_memory_allocated() says
    context_bytes: int | None = None  # the part of a modelled max_mib that is CUDA's context
    limit_bytes: int | None = None  # the memory that it was asked to fit in
    open_side: OpenSide = OpenSide.NONE
    least_bytes: int | None = None  # where a GPU's peak may be lower, the least that it can be
    line_peaks: list[LineShare] = field(default_factory=list)  # the most that each line ever held
    reached_by: LineShare | None = None  # the allocation that reached the peak
    parts: list[PeakPart] = field(default_factory=list)  # they add up to peak_bytes
    holders: list[Holder] = field(default_factory=list)  # of held_bytes


def parse_result(record: object) -> Result:
    """Make a result of parsed JSON, or raise one of DECODING_ERRORS.

    Unknown fields are ignored, so that a format may grow within its version.
    """
    result = msgspec.convert(record, Result)
    for part in (
        result,
        *result.kernels,
        *result.allocations,
        *result.held,
        *result.line_peaks,
        *result.parts,
        *result.holders,
    ):
        for name, value in vars(part).items():
            if type(value) in (int, float) and not abs(value) <= _LARGEST_NUMBER:
                raise ValueError(f"{name}: expected a finite number that fits in 64 bits")
    if not all(map(math.isfinite, chain(result.times_ms, *result.timeline))):
        raise ValueError("times_ms or timeline: expected finite numbers")
    if stacked := result.stacked:
        for band in stacked.bands:
            if len(band.mib) != len(stacked.allocations) or not all(map(math.isfinite, band.mib)):
                raise ValueError("stacked: expected a finite number for each point")
    return result


def exit_status(results: Iterable[Result]) -> Exit:
    """A failure outranks a missing verdict. A refusal is right, but a run of nothing else has verified nothing."""
    statuses: dict[tuple[str, str, int], set[Status]] = {}
    for result in results:
        statuses.setdefault((result.case, result.build, result.seed), set()).add(result.status)
    seen = set().union(*statuses.values())
    if seen.intersection(FAILURES):
        return Exit.FAILURE
    if seen <= {Status.REFUSED, Status.SKIPPED} or Status.INCONCLUSIVE in seen or {Status.SKIPPED} in statuses.values():
        return Exit.NO_VERDICT
    return Exit.OK


def profile_exit_status(results: Iterable[Result]) -> Exit:
    """A test that skips itself takes nothing from the verdict, as in pytest, unless all of them do."""
    return exit_status(result for result in results if result.status is not Status.SKIPPED)
