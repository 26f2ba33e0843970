"""The calls that register kernels and device variables, ask about them, and launch them."""

import ctypes
import functools
import math
from collections.abc import Callable

import numpy as np

from lt_harness.errors import NotSupported
from lt_harness.model.cards import RESERVED_SHARED_BYTES, WARP_SIZE
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import SHARED_LIMIT, THREAD_LIMIT, Dim3
from lt_harness.model.places import Place
from lt_harness.model.signatures import Kind
from lt_harness.sim import CompiledKernel, DeviceModule, Field
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Doubted, Launched
from lt_harness.virtual import recipes
from lt_harness.virtual.contents import Fill
from lt_harness.virtual.cuda.calls import CudaStatus, InvalidCall, current_call, demangled, text_at, tracing, write_word
from lt_harness.virtual.cuda.compiling import DeviceSide
from lt_harness.virtual.cuda.device_code import DeviceCode
from lt_harness.virtual.cuda.host_findings import Sink
from lt_harness.virtual.cuda.memory_calls import MemoryCalls
from lt_harness.virtual.cuda.registers import RegisterCheck
from lt_harness.virtual.cuda.repeats import Repeats
from lt_harness.virtual.gpu import CARD, VirtualGpu
from lt_harness.virtual.profiling import the_profiler


class LoadedFile:
    """The kernels and variables of one source file."""

    def __init__(self, read: Callable[[], DeviceCode]) -> None:
        self._read = read
        self.variable_addresses: dict[str, int] = {}  # of those that have been used

    @functools.cached_property
    def code(self) -> DeviceCode:
        return self._read()

    @functools.cached_property
    def module(self) -> DeviceModule:
        return DeviceModule(self.code.library_folders, self.code)


class LoadedKernel:
    def __init__(self, file: LoadedFile, mangled_name: str) -> None:
        self.file, self.mangled_name = file, mangled_name
        self.opted_in_bytes: int | None = None  # of dynamic shared memory

    @functools.cached_property
    def compiled(self) -> CompiledKernel:
        return self.file.module.kernel(self.mangled_name)

    @property
    def source(self) -> Kernel:
        return self.file.code.kernel(demangled(self.mangled_name), CARD.arch)

    @functools.cached_property
    def registers(self) -> RegisterCheck:
        return RegisterCheck(self.source, self.compiled.program, "int64", self.file.code.flags.most_registers)


class KernelCalls:
    """Each public method answers the call of its name. A kernel or a variable is known by its address on the host."""

    def __init__(self, gpu: VirtualGpu, memory_calls: MemoryCalls) -> None:
        self._gpu, self._memory_calls = gpu, memory_calls
        self._file = functools.cache(lambda address: LoadedFile(lambda: DeviceSide.at(address).for_launch()))
        self._repeats = Repeats(gpu, memory_calls.is_private)
        self._kernels: dict[int, LoadedKernel] = {}
        self._variables: dict[int, tuple[LoadedFile, str]] = {}

    def register_kernel(self, code: int, kernel: int, name: int) -> CudaStatus:
        self._kernels[kernel] = LoadedKernel(self._file(code), text_at(name))
        return CudaStatus.SUCCESS

    def register_variable(self, code: int, variable: int, name: int) -> CudaStatus:
        self._variables[variable] = self._file(code), text_at(name)
        return CudaStatus.SUCCESS

    def cudaGetSymbolAddress(self, result: int, variable: int) -> CudaStatus:
        if variable not in self._variables:
            headline = "the symbol is not a __device__ or __constant__ variable; pass the variable, not its address"
            raise InvalidCall(FindingKind.INVALID_CALL, headline, CudaStatus.INVALID_SYMBOL)
        write_word(result, self._variable_address(*self._variables[variable]))
        return CudaStatus.SUCCESS

    def cudaFuncSetAttribute(self, kernel: int, shared_bytes: int) -> CudaStatus:
        """A program may ask for too much to see whether it gets it, so only the launch is a fault."""
        if shared_bytes + self.static_shared_bytes(kernel) > CARD.shared_bytes_opt_in:
            return CudaStatus.INVALID_VALUE
        self.kernel_at(kernel).opted_in_bytes = shared_bytes
        return CudaStatus.SUCCESS

    def static_shared_bytes(self, kernel: int) -> int:
        return self.kernel_at(kernel).compiled.program.static_shared_bytes

    def most_dynamic_shared_bytes(self, kernel: int) -> int:
        opted_in = self.kernel_at(kernel).opted_in_bytes
        return SHARED_LIMIT - self.static_shared_bytes(kernel) if opted_in is None else opted_in

    def most_threads(self, kernel: int) -> int:
        return self.kernel_at(kernel).registers.most_threads()

    def resident_blocks(self, kernel: int, threads: int, shared_bytes: int) -> int:
        """The occupancy that threads and shared memory allow, or 0 for a block that would be refused."""
        if shared_bytes > self.most_dynamic_shared_bytes(kernel) or not self.kernel_at(kernel).registers.admits(
            threads
        ):
            return 0
        warps = -(-threads // WARP_SIZE)
        shared = shared_bytes + self.static_shared_bytes(kernel) + RESERVED_SHARED_BYTES
        by_threads = CARD.threads_per_multiprocessor // WARP_SIZE // warps
        return min(CARD.blocks_per_multiprocessor, by_threads, CARD.shared_bytes_per_multiprocessor // shared)

    def cudaLaunchCooperativeKernel(self, kernel: int, blocks: int, threads: int, shared_bytes: int) -> CudaStatus:
        """Only checks that all the blocks can be on the card at once. The launch itself follows."""
        most = self.resident_blocks(kernel, threads, shared_bytes) * CARD.multiprocessors
        if 0 < most < blocks:
            headline = f"CUDA refuses this cooperative launch: of its {blocks:,} blocks, only {most:,} fit at once"
            raise InvalidCall(FindingKind.LAUNCH_LIMIT, headline, CudaStatus.COOPERATIVE_LAUNCH_TOO_LARGE)
        return CudaStatus.SUCCESS

    def launch(self, address: int, grid: Dim3, block: Dim3, shared_bytes: int, table: int) -> CudaStatus:
        """`table` is the address of the arguments' addresses."""
        kernel = self.kernel_at(address)
        try:
            compiled = kernel.compiled
        except NotSupported as error:
            name, reason = demangled(kernel.mangled_name), str(error).partition("\n")[0]
            self._no_verdict(name, None, grid, DoubtKind.UNSUPPORTED, f"the kernel {name} ({reason}), launched")
            return CudaStatus.NOT_SUPPORTED
        if 0 in grid and self._gpu.has_given_made_up_values:
            what = f"made-up values: the grid of {compiled.name} is empty"
            self._no_verdict(compiled.name, compiled.program.place, grid, DoubtKind.UNCONFIRMED, what)
            return CudaStatus.SUCCESS
        arguments = self.read_arguments(compiled, table)
        threads, call = math.prod(block), current_call.get()
        if refusals := kernel.registers.findings(threads, call):
            self._not_run(Launched(compiled.name, compiled.program.place, math.prod(grid), findings=refusals))
            return CudaStatus.LAUNCH_OUT_OF_RESOURCES
        for doubt in kernel.registers.doubts(threads):
            self._gpu.record(Doubted(doubt, call=call))
        arguments += self.variable_arguments(kernel)
        with self._memory_calls.with_pinned_on_device(arguments) as moved:
            launched = self._run(kernel, grid, block, shared_bytes, moved)
        recipes.keep(launched, lambda: recipes.CudaRecipe.of(kernel.source, threads, shared_bytes))
        if not any(finding.kind is FindingKind.LAUNCH_LIMIT for finding in launched.findings):
            return CudaStatus.SUCCESS
        is_too_much_memory = shared_bytes > self.most_dynamic_shared_bytes(address)
        is_past_bounds = (compiled.program.most_threads or THREAD_LIMIT) < threads <= THREAD_LIMIT
        return CudaStatus.INVALID_VALUE if is_too_much_memory or is_past_bounds else CudaStatus.INVALID_CONFIGURATION

    def read_arguments(self, compiled: CompiledKernel, table: int) -> list[bytes]:
        """Returns the bytes of each, and reports the wrong values among them."""
        parameters = compiled.program.parameters[: len(compiled.program.parameters) - len(compiled.variables)]
        arguments = []
        for number, parameter in enumerate(parameters):
            place = ctypes.c_uint64.from_address(table + 8 * number).value
            arguments.append(ctypes.string_at(place, parameter.field.size))
            sink = Sink.SEED if number in compiled.seeds else Sink.KERNEL_ARGUMENT
            self._check_argument(parameter.field, place, sink, compiled.name)
        return arguments

    def variable_arguments(self, kernel: LoadedKernel) -> list[bytes]:
        """Returns the addresses of the device variables that it uses, which it takes after its own arguments."""
        return [self._variable_address(kernel.file, name).to_bytes(8, "little") for name in kernel.compiled.variables]

    def _run(
        self, kernel: LoadedKernel, grid: Dim3, block: Dim3, shared_bytes: int, arguments: list[bytes]
    ) -> Launched:
        run = functools.partial(
            self._gpu.launch,
            kernel.compiled.program,
            grid,
            block,
            shared_bytes,
            arguments,
            name=kernel.compiled.name,
            max_shared_bytes=kernel.opted_in_bytes,
            call=current_call.get(),
        )
        if the_profiler():  # which seldom runs a launch anyway
            return run()
        settings = grid, block, shared_bytes, kernel.opted_in_bytes, current_call.get(), self._gpu.launcher.effort
        return self._repeats.launch(kernel.compiled.program, arguments, settings, run)

    def _no_verdict(self, kernel: str, place: Place | None, grid: Dim3, kind: DoubtKind, what: str) -> None:
        self._not_run(Launched(kernel, place, math.prod(grid), doubts=(Doubt(kind, what, current_call.get()),)))

    def _not_run(self, launched: Launched) -> None:
        for allocation in self._gpu.memory.with_unwritten_bytes():  # its arguments may not be known
            allocation.assume_written()
        launched.call = current_call.get()
        self._gpu.record(launched)

    def kernel_at(self, address: int) -> LoadedKernel:
        if address not in self._kernels:
            raise InvalidCall(
                FindingKind.INVALID_CALL, "this is not a __global__ function", CudaStatus.INVALID_DEVICE_FUNCTION
            )
        return self._kernels[address]

    def _variable_address(self, file: LoadedFile, name: str) -> int:
        if name not in file.variable_addresses:
            nbytes, initial = file.module.variable(name)
            allocation = self._gpu.memory.allocate(nbytes)
            if initial is None:
                allocation.describe(Fill(b"\0"))
            else:
                allocation.write(0, np.frombuffer(initial, np.uint8))
            file.variable_addresses[name] = allocation.address
        return file.variable_addresses[name]

    def _check_argument(self, parameter: Field, start: int, sink: Sink, kernel: str) -> None:
        """Report each wrong value that the argument at `start` holds."""
        offset = 0
        while offset < parameter.size and (traced := tracing().lt_next_traced(start + offset)):
            offset = max(offset, traced - start)
            if offset < parameter.size:
                field = parameter.field_at(offset)
                if field.size in (1, 2, 4, 8) and not field.type.pointer:
                    is_float = field.type.kind in (Kind.FLOAT, Kind.BFLOAT)
                    what = f"the argument `{field.name}` of {kernel}".encode()
                    tracing().lt_reach_argument(
                        start + field.offset, field.size, field.type.kind is Kind.SIGNED, is_float, sink, what
                    )
                offset = max(offset + 1, field.offset + field.size)
