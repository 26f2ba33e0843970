"""Runs the algorithms of CUB and Thrust, as include/lt_algorithms.h asks for them."""

import contextlib
import ctypes
import struct
from collections.abc import Iterator

from lt_harness.errors import NotSupported
from lt_harness.sim import CompiledKernel
from lt_harness.units import counted
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched, TensorSize
from lt_harness.virtual.contents import Unknown
from lt_harness.virtual.cuda import sorts
from lt_harness.virtual.cuda.algorithm_limits import WIDEN, OutputLimits, Risk
from lt_harness.virtual.cuda.algorithm_results import ExpectedOutput, HostResult, ResultRule, fits, forecast
from lt_harness.virtual.cuda.arrays import HostArray, TypedMemory
from lt_harness.virtual.cuda.calls import CudaStatus, InvalidCall, current_call, text_at
from lt_harness.virtual.cuda.kernel_calls import KernelCalls
from lt_harness.virtual.cuda.memory_calls import MemoryCalls
from lt_harness.virtual.cuda.streams import Streams
from lt_harness.virtual.gpu import VirtualGpu
from lt_harness.virtual.launch_memory import pointers_in_argument

_BLOCK_THREADS = 256


class AlgorithmCalls:
    """Each public method answers the call of its name. `library` and `function` are the addresses of names."""

    def __init__(self, gpu: VirtualGpu, memory_calls: MemoryCalls, kernel_calls: KernelCalls, streams: Streams) -> None:
        self._gpu, self._memory_calls, self._kernel_calls, self._streams = gpu, memory_calls, kernel_calls, streams

    def check_count(self, library: int, function: int, count: int) -> CudaStatus:
        """The tracing library has already looked at it, as it does at every word of a call."""
        return CudaStatus.SUCCESS

    def check_int_count(self, library: int, function: int, count: int) -> CudaStatus:
        if count >= 2**31:
            headline = f"narrowing: {text_at(function)} keeps its count of {count:,} in an int, as of CUDA 12.4"
            advice = "give it the input in parts, or make sure that a later toolkit's takes a 64-bit count"
            self._gpu.host_finding(Finding(FindingKind.NARROWING, current_call.get(), headline, (), advice))
        return CudaStatus.SUCCESS

    def check_storage(self, function: int, address: int, nbytes: int, needed: int) -> CudaStatus:
        if nbytes < needed:
            headline = f"{text_at(function)} asks for more storage than the {counted(nbytes, 'byte')} that it gets"
            raise InvalidCall(FindingKind.INVALID_CALL, headline)
        self._memory_calls.allocation_at(f"{text_at(function)} uses", address, needed, on_device=True)
        return CudaStatus.SUCCESS

    def run_algorithm(
        self, library: int, function: int, address: int, threads: int, table: int, results: int, count: int, stream: int
    ) -> CudaStatus:
        """The kernel at `address` takes the arguments of `table`, and writes `count` results."""
        kernel, library_name = self._kernel_calls.kernel_at(address), text_at(library)
        compiled = kernel.compiled._replace(name=text_at(function))
        arguments = self._kernel_calls.read_arguments(compiled, table) + self._kernel_calls.variable_arguments(kernel)
        size = ctypes.sizeof(HostResult)
        listed = [HostResult.from_buffer_copy(ctypes.string_at(results + size * each, size)) for each in range(count)]
        return self._streams.enqueue(stream, lambda: self._run(library_name, compiled, threads, arguments, listed))

    def radix_sort(self, library: int, function: int, address: int, stream: int) -> CudaStatus:
        request = sorts.HostSort.from_buffer_copy(ctypes.string_at(address, ctypes.sizeof(sorts.HostSort)))
        names = text_at(library), text_at(function)
        return self._streams.enqueue(stream, lambda: self._sort(*names, request))

    def _run(
        self, library: str, kernel: CompiledKernel, threads: int, arguments: list[bytes], results: list[HostResult]
    ) -> CudaStatus:
        call, block = current_call.get(), min(threads, _BLOCK_THREADS)
        forecasts = [forecast(result, self._part_in_memory(result.input)) for result in results]
        limits = [OutputLimits(kernel.name, result, self._part_in_memory) for result in results]
        with self._memory_calls.with_pinned_on_device(arguments) as moved, self._typed(results):
            grid = -(-threads // block), 1, 1
            launched = self._gpu.launch(
                kernel.program, grid, (block, 1, 1), 0, moved, name=kernel.name, call=call, is_librarys=True
            )
        # The order of a sum is ours, and an output may well be longer than what is put into it.
        findings = [each for each in launched.findings if each.kind is not FindingKind.LONG_SUM]
        findings = findings or _overflowed_sums(kernel.name, results, forecasts)
        for risk in [] if findings or launched.is_whole else self._risks(kernel, arguments, results, limits):
            if risk.is_certain:
                findings.append(risk.finding)
            else:
                launched.doubts += (Doubt(DoubtKind.UNCOUNTED, risk.question, call),)
        launched.findings, launched.gaps = tuple(_placed(each, kernel.name) for each in findings), ()
        if results:
            self._describe(launched, kernel, arguments, results, forecasts)
        has_users_code = any(site.place for site in kernel.program.sites)
        launched.place, launched.library = call, "" if has_users_code else library
        self._gpu.record(launched)
        return CudaStatus.SUCCESS

    @contextlib.contextmanager
    def _typed(self, results: list[HostResult]) -> Iterator[None]:
        """Offsets are counted in elements, whose type the pointers within a lambda do not show."""
        arrays = (
            self._part_in_memory(each) for result in results for each in (result.input, result.output) if each.kind
        )
        untyped = [each for each in arrays if each and each.allocation.dtype is None]
        for each in untyped:
            each.allocation.dtype = each.dtype
        try:
            yield
        finally:
            for each in untyped:
                each.allocation.dtype = None

    def _risks(
        self, kernel: CompiledKernel, arguments: list[bytes], results: list[HostResult], limits: list[OutputLimits]
    ) -> list[Risk]:
        """A sample keeps and counts too little to pass the end of an output, or the limit of its type."""
        risks = [each.of_type() for each in limits]
        for each in (each for each in limits if each.may_keep_more()):
            with (
                self._memory_calls.with_pinned_on_device([struct.pack("q", 2), *arguments[1:]]) as moved,
                self._typed(results),
            ):
                probe = self._gpu.launch(
                    kernel.program, (1, 1, 1), (2, 1, 1), 0, moved, name=kernel.name, is_trial=True, is_librarys=True
                )
            risks += [each.of_length(found) for found in probe.findings if found.kind is FindingKind.OUT_OF_BOUNDS]
        return [risk for risk in risks if risk]

    def _describe(
        self,
        launched: Launched,
        kernel: CompiledKernel,
        arguments: list[bytes],
        results: list[HostResult],
        forecasts: list[ExpectedOutput],
    ) -> None:
        """A loop that was only sampled leaves sums and counts that are too small, which must not pass for real ones."""
        is_sample = not launched.is_whole or any(result.rule == ResultRule.NOT_SORTED for result in results)
        for parameter, data in zip(kernel.program.parameters, arguments, strict=True) if is_sample else ():
            for _, allocation in pointers_in_argument(self._gpu.memory, parameter, data):
                if allocation.serial in launched.written:
                    allocation.describe(Unknown())
        for result, expected in zip(results, forecasts, strict=True):
            output = self._part_in_memory(result.output)
            if output is None or not output.allocation.made_up:
                continue
            if is_sample or (output.allocation.contents is not None and expected.contents != Unknown()):
                output.describe(expected.contents, made_up=not expected.is_exact)

    def _sort(self, library: str, function: str, request: sorts.HostSort) -> CudaStatus:
        if not request.keys_in.kind or request.keys_in.item_bytes > 8:
            raise NotSupported(f"{function} with keys that are not numbers of up to 64 bits")
        if not 0 <= request.begin_bit <= request.end_bit:
            headline = f"{function} is given the bits from {request.begin_bit} to {request.end_bit}"
            raise InvalidCall(FindingKind.INVALID_CALL, headline)
        request.end_bit = min(request.end_bit, 8 * request.keys_in.item_bytes)

        def whole(array: HostArray, verb: str = "reads") -> TypedMemory:
            access, nbytes = f"{function} {verb}", array.count * array.item_bytes
            allocation = self._memory_calls.allocation_at(access, array.address, nbytes, on_device=True)
            if allocation is None:
                raise NotSupported(f"{function} on pinned host memory")
            return TypedMemory(allocation, array.address - allocation.address, array.count, array.dtype)

        if request.begins.kind and not request.begins.count:
            return CudaStatus.SUCCESS
        pairs = (request.keys_in, request.keys_out), (request.values_in, request.values_out)
        moved = [sorts.Moved(whole(source), whole(target, "writes")) for source, target in pairs if source.item_bytes]
        segments = sorts.SegmentBounds(whole(request.begins), whole(request.ends)) if request.begins.kind else None
        is_whole = sorts.sort(function, request, moved, segments)
        arrays, call = [array for pair in moved for array in pair], current_call.get()
        launched = Launched(function, call, 1, 1, is_whole, library=library, call=call)
        launched.largest_offset, launched.allocated_bytes = request.keys_in.count - 1, self._gpu.memory.allocated_bytes
        launched.used = tuple(array.allocation.serial for array in arrays)
        launched.written = tuple(target.allocation.serial for _, target in moved)
        launched.tensors = tuple(TensorSize(array.length, array.dtype.itemsize) for array in arrays)
        self._gpu.record(launched)
        return CudaStatus.SUCCESS

    def _part_in_memory(self, array: HostArray) -> TypedMemory | None:
        """The output of a selection may be shorter than its input. sim finds any access that passes the end."""
        allocation = self._gpu.memory.find(array.address)
        if allocation is None:
            return None
        offset = array.address - allocation.address
        length = min(array.count, (allocation.nbytes - offset) // array.item_bytes)
        return TypedMemory(allocation, offset, length, array.dtype) if length else None


def _overflowed_sums(function: str, results: list[HostResult], forecasts: list[ExpectedOutput]) -> list[Finding]:
    """A sample never adds enough to overflow. One unsigned total may be a checksum, but offsets are not."""
    for result, expected in zip(results, forecasts, strict=True):
        if expected.total is None or not result.accumulator.has_integers:
            continue
        for dtype in (result.accumulator.dtype, result.output.dtype):
            if not fits(expected.total, dtype) and (dtype.kind == "i" or result.rule != ResultRule.SUM):
                kind = FindingKind.SIGNED_OVERFLOW if dtype.kind == "i" else FindingKind.UNSIGNED_WRAP
                headline = (
                    f"{kind.replace('-', ' ')}: {function} adds {result.input.count:,} values up to "
                    f"{expected.total:,}, which does not fit {dtype}"
                )
                return [Finding(kind, None, headline, (), WIDEN)]
    return []


def _placed(finding: Finding, function: str) -> Finding:
    """A fault outside the user's functors belongs to the line that called the library."""
    if finding.place:
        return finding
    advice = WIDEN if finding.is_wrong_integer else finding.advice
    note = f"this happens inside {function}, which the line calls"
    return Finding(finding.kind, current_call.get(), finding.headline, (note,), advice)
