"""The CUDA runtime's Python side. Host code calls it through one function, by name, with 64-bit words."""

import atexit
import ctypes
import functools
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from lt_harness.errors import Exit, NotSupported
from lt_harness.model.cards import REGISTERS_PER_MULTIPROCESSOR, RESERVED_SHARED_BYTES, WARP_SIZE
from lt_harness.model.launches import BLOCK_LIMIT, GRID_LIMIT, SHARED_LIMIT, THREAD_LIMIT, Dim3
from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.verdicts.findings import IGNORE_COMMENT, ExcusedWrap, Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import HostExcuse
from lt_harness.virtual import host_reads
from lt_harness.virtual.contents import Unknown
from lt_harness.virtual.cuda.algorithm_calls import AlgorithmCalls
from lt_harness.virtual.cuda.calls import Callback, CudaStatus, InvalidCall, current_call, demangled, text_at, tracing
from lt_harness.virtual.cuda.host_excuses import excuse_of
from lt_harness.virtual.cuda.host_findings import HostArrival, Sink, explain_wrong_value, place_at
from lt_harness.virtual.cuda.host_sites import HostSiteMeter
from lt_harness.virtual.cuda.kernel_calls import KernelCalls
from lt_harness.virtual.cuda.made_up_reads import MadeUpReads
from lt_harness.virtual.cuda.memory_calls import LARGEST_PITCH, MemoryCalls
from lt_harness.virtual.cuda.module_calls import ModuleCalls
from lt_harness.virtual.cuda.streams import Streams
from lt_harness.virtual.gpu import CARD, VirtualGpu, the_gpu

CARD_PROPERTIES = {
    "totalGlobalMem": CARD.memory_bytes,
    "major": CARD.capability[0],
    "minor": CARD.capability[1],
    "multiProcessorCount": CARD.multiprocessors,
    "sharedMemPerBlock": SHARED_LIMIT,
    "sharedMemPerBlockOptin": CARD.shared_bytes_opt_in,
    "sharedMemPerMultiprocessor": CARD.shared_bytes_per_multiprocessor,
    "reservedSharedMemPerBlock": RESERVED_SHARED_BYTES,
    "regsPerBlock": REGISTERS_PER_MULTIPROCESSOR,
    "regsPerMultiprocessor": REGISTERS_PER_MULTIPROCESSOR,
    "maxThreadsPerBlock": THREAD_LIMIT,
    "maxThreadsPerMultiProcessor": CARD.threads_per_multiprocessor,
    "maxBlocksPerMultiProcessor": CARD.blocks_per_multiprocessor,
    "memPitch": LARGEST_PITCH,
    "warpSize": WARP_SIZE,
    "l2CacheSize": CARD.l2_cache_bytes,
    **{f"maxThreadsDim[{axis}]": limit for axis, limit in enumerate(BLOCK_LIMIT)},
    **{f"maxGridSize[{axis}]": limit for axis, limit in enumerate(GRID_LIMIT)},
}


@functools.cache
def connect() -> Any:
    """Start answering host code. This must come before any library that was built for the virtual GPU is loaded."""
    callback = Callback(_Runtime(the_gpu()).answer)
    tracing().lt_connect(callback)
    atexit.register(tracing().lt_connect, None)  # the program's destructors run after Python has ended
    return callback  # the cache keeps it alive


class _Runtime:
    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu = gpu
        self._made_up_reads = MadeUpReads(gpu)
        host_reads.native_readers.append(self._made_up_reads)
        gpu.host_sites = HostSiteMeter(gpu)
        gpu.memory.before_allocation = gpu.host_sites.report
        self._memory_calls = MemoryCalls(gpu, self._made_up_reads)
        self._kernel_calls = KernelCalls(gpu, self._memory_calls)
        self._streams = Streams(self._attempt)
        algorithm_calls = AlgorithmCalls(gpu, self._memory_calls, self._kernel_calls, self._streams)
        module_calls = ModuleCalls(self._kernel_calls, self._streams)
        self._parts = self._memory_calls, self._kernel_calls, self._streams, algorithm_calls, module_calls

    def answer(self, name: bytes, words: Sequence[int], count: int, site: int | None) -> int:
        """No exception may leave this function, since C++ has called it."""
        call = place_at(site)
        current_call.set(call)
        try:
            return self._attempt(lambda: self._dispatch(name.decode(), words[:count], call))
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
            raise
        except BaseException as error:
            traceback.print_exc()
            self._gpu.unsupported(f"{name.decode()}, in which lt-harness itself failed: {error!r}", call)
            return CudaStatus.UNKNOWN

    def _attempt(self, work: Callable[[], int]) -> int:
        try:
            return work()
        except InvalidCall as error:
            self._gpu.host_finding(Finding(error.kind, current_call.get(), error.headline))
            return error.status
        except NotSupported as error:
            self._gpu.doubt(DoubtKind.REFUSED_CALL, str(error), current_call.get())
            return CudaStatus.NOT_SUPPORTED

    def _dispatch(self, name: str, words: Sequence[int], call: Place | None) -> int:
        match name, words:
            case "cudaLaunchKernel", [kernel, x, y, z, block_x, block_y, block_z, shared_bytes, table, stream]:
                return self._launch(kernel, (x, y, z), (block_x, block_y, block_z), shared_bytes, table, stream)
            case "cudaMemcpy" | "cudaMemcpy2D" | "cudaMemset" | "cudaMemset2D", [*given, stream]:
                return self._streams.enqueue(stream, functools.partial(getattr(self._memory_calls, name), *given))
            case "fill", [function, address, element, element_bytes, count, stream]:
                fill = functools.partial(self._memory_calls.fill, text_at(function), address)
                data = ctypes.string_at(element, element_bytes)
                return self._streams.enqueue(stream, lambda: fill(data, count * element_bytes))
            case "card_property", [property_name]:
                return CARD_PROPERTIES[text_at(property_name)]
            case "card_name", [result]:
                ctypes.memmove(result, CARD.name.encode(), len(CARD.name))
            case "wrong_value", [address]:
                arrival = HostArrival.from_address(address)
                self._report(explain_wrong_value(arrival, call), call, excuse_of(arrival, self._gpu.memory))
            case "made_up_value", [read, sink, what]:
                self._made_up_reads.reached(read, Sink(sink), text_at(what), call)
            case "constant_fault", [kind, headline]:
                advice = "write the first operand as a 64-bit number, and keep the result in one"
                self._report(Finding(FindingKind(text_at(kind)), call, text_at(headline), (), advice), call, None)
            case "not_checked", [library, function, output, *_]:
                self._gpu.not_checked(text_at(library), text_at(function))
                if allocation := self._gpu.memory.find(output):
                    offset = output - allocation.address
                    allocation.write_described(offset, allocation.nbytes - offset, Unknown())
            case "unsupported", [what]:
                raise NotSupported(text_at(what))
            case "missing_function" | "cannot_go_on", [what]:
                is_symbol = name == "missing_function"
                self._gpu.unsupported(f"the function {demangled(text_at(what))}" if is_symbol else text_at(what), call)
                sys.stdout.flush()
                os._exit(Exit.NO_VERDICT)  # it has no result to return
            case _:
                method = next(getattr(part, name) for part in self._parts if hasattr(part, name))
                return int(method(*words))
        return CudaStatus.SUCCESS

    def _launch(self, kernel: int, grid: Dim3, block: Dim3, shared_bytes: int, table: int, stream: int) -> CudaStatus:
        launch = functools.partial(self._kernel_calls.launch, kernel, grid, block, shared_bytes)
        if not self._streams.graph_of(stream):
            return launch(table)
        arguments = self._kernel_calls.read_arguments(self._kernel_calls.kernel_at(kernel).compiled, table)
        copies = (ctypes.c_char_p * len(arguments))(*arguments)
        return self._streams.enqueue(stream, lambda: launch(ctypes.addressof(copies)))

    def _report(self, finding: Finding, reached_at: Place | None, rule: str | None) -> None:
        if any(place and place.silenced for place in (finding.place, reached_at)):
            rule = IGNORE_COMMENT
        if rule:
            self._gpu.record(HostExcuse(ExcusedWrap(rule, finding)))
        else:
            self._gpu.host_finding(finding)
