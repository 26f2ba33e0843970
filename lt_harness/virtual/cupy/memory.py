"""The memory calls as CuPy makes them: for a pool or for an array, and with Python on the host's side of a copy."""

import bisect
import contextlib
import ctypes
import threading
from collections.abc import Iterator

from lt_harness.measure import in_process
from lt_harness.measure.modelled_card import CardIsFull, Request, driver_bytes
from lt_harness.model.places import Place
from lt_harness.units import GIB
from lt_harness.virtual.contents import FloatRange, Range
from lt_harness.virtual.cuda.calls import CudaStatus, write_word
from lt_harness.virtual.cuda.made_up_reads import MadeUpReads
from lt_harness.virtual.cuda.memory_calls import MemoryCalls
from lt_harness.virtual.gpu import VirtualGpu
from lt_harness.virtual.host_reads import ReadValue, report_assumed_read, report_read
from lt_harness.virtual.memory import Allocation
from lt_harness.virtual.profiling import the_profiler

_LARGEST_COPY_TO_HOST = GIB
_FIRST_SEGMENT = 2**56  # no memory of a process lies here
_SEGMENT_ALIGNMENT = 512
_HOW = "a CuPy array, read on the host"


class _PythonReads(MadeUpReads):
    """What Python does with a value is read from its code, so nothing needs tracing."""

    def note_copy(self, how: str, value: ReadValue, place: Place | None, address: int, nbytes: int) -> None:
        report_read(_HOW, value)

    def note_real(self, address: int, nbytes: int) -> None:
        pass


class CupyMemoryCalls(MemoryCalls):
    """What a pool takes is a *segment*: addresses and nothing else, since each array gets memory of its own."""

    def __init__(self, gpu: VirtualGpu) -> None:
        super().__init__(gpu, _PythonReads(gpu))
        self.pooled_bytes = 0
        self._segments: dict[int, int] = {}  # sizes by address
        self._starts: list[int] = []  # of the segments, in order
        self._next_segment = _FIRST_SEGMENT
        self._thread = threading.local()

    @contextlib.contextmanager
    def serving_a_pool(self) -> Iterator[None]:
        was_serving, self._thread.serves_pool, self._thread.was_refused = self._serves_pool, True, False
        try:
            yield
        finally:
            self._thread.serves_pool = was_serving

    @property
    def _serves_pool(self) -> bool:
        return getattr(self._thread, "serves_pool", False)

    def cudaMalloc(self, result: int, nbytes: int) -> CudaStatus:
        try:
            return self._take_segment(result, nbytes) if self._serves_pool else super().cudaMalloc(result, nbytes)
        except CardIsFull:
            return CudaStatus.MEMORY_ALLOCATION

    def segment_at(self, address: int) -> tuple[int, int] | None:
        """Returns the start and the bytes of the segment that this address lies in."""
        if address < _FIRST_SEGMENT:
            return None
        start = self._starts[bisect.bisect_right(self._starts, address) - 1]
        return start, self._segments[start]

    def _take_segment(self, result: int, nbytes: int) -> CudaStatus:
        address = self._next_segment
        if profiler := the_profiler():
            if in_process.LIMIT and driver_bytes(nbytes) > profiler.free_bytes and not self._thread.was_refused:
                self._thread.was_refused = True  # the pool then gives back its cache, and asks again
                return CudaStatus.MEMORY_ALLOCATION
            profiler.tracker.take_workspace(address, Request(nbytes, None, is_for_pool=True), profiler.site)
        self._starts.append(address)
        self._next_segment += (nbytes // _SEGMENT_ALIGNMENT + 1) * _SEGMENT_ALIGNMENT
        self._segments[address] = nbytes
        self.pooled_bytes += nbytes
        write_word(result, address)
        return CudaStatus.SUCCESS

    def cudaFree(self, address: int) -> CudaStatus:
        if address not in self._segments:
            return super().cudaFree(address)
        self.pooled_bytes -= self._segments.pop(address)
        del self._starts[bisect.bisect_left(self._starts, address)]
        if profiler := the_profiler():
            profiler.tracker.free_workspace(address)
        return CudaStatus.SUCCESS

    def _copy_to_host(self, to: int, source: Allocation, offset: int, nbytes: int) -> None:
        if source.assumes_finite:
            report_assumed_read(is_one_truth=nbytes == 1)
        if nbytes <= _LARGEST_COPY_TO_HOST:
            super()._copy_to_host(to, source, offset, nbytes)
        else:
            self._note_made_up(_HOW, source, to, nbytes)
            self._note_host_values(to, nbytes, are_made_up=True)

    def _note_made_up(self, how: str, source: Allocation, address: int, nbytes: int) -> None:
        contents = source.contents
        if _holds_floats_or_truths(source):
            if isinstance(contents, FloatRange) and source.dtype is not None and nbytes == source.dtype.itemsize:
                ctypes.memmove(address, source.dtype.type(contents.high).tobytes(), nbytes)
            report_read(_HOW, ReadValue.FLOAT_OR_TRUTH)
        elif isinstance(contents, Range) and not contents.attained and nbytes == contents.dtype.itemsize:
            report_read(_HOW, ReadValue.LARGEST_INTEGER)
        else:
            super()._note_made_up(how, source, address, nbytes)

    def _has_made_up(self, address: int, nbytes: int) -> bool:
        """NumPy uses an address again, so what an earlier test read there says nothing."""
        if not self._gpu.has_given_made_up_values:
            self._made_up_on_host.clear()
        return super()._has_made_up(address, nbytes)


def _holds_floats_or_truths(allocation: Allocation) -> bool:
    contents = allocation.contents
    if isinstance(contents, Range):
        return contents.dtype.itemsize == 1 and contents.low >= 0 and contents.high <= 1
    return allocation.dtype is not None and allocation.dtype.kind == "f"
