"""Memory and launches on a GPU, through CuPy's thin bindings. CuPy's pool is not used, so frees reach NVML."""

import functools
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import cupy
import numpy as np
from cupy.cuda import driver, function, runtime

from lt_harness.devices.backend import AllocationRequest
from lt_harness.devices.catalogue import cpu_threads
from lt_harness.devices.cuda import blas
from lt_harness.devices.gemm import Gemm
from lt_harness.devices.physical import GpuIdentity, PhysicalBackend
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import DeviceLost, DoesNotFit, UsageError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Launch, check_geometry
from lt_harness.model.lazy import FetchedArray, LazyArray
from lt_harness.model.signatures import pack_arguments
from lt_harness.model.tensors import Array, DType, Tensor
from lt_harness.toolchain.nvrtc import Cubin, compile_cubin, toolkit

P = ParamSpec("P")
R = TypeVar("R")
_CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError)
_OUT_OF_MEMORY = 2  # the same status in both APIs
_MAX_DYNAMIC_SHARED_SIZE = 8  # a CUfunction_attribute


def _translating_errors(call: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return call(*args, **kwargs)
        except _CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise DoesNotFit(f"the GPU ran out of memory ({error})") from None
            raise DeviceLost(str(error)) from None

    return translated


class CudaBackend(PhysicalBackend):
    name = "cuda"
    gpu: GpuIdentity

    def __init__(self) -> None:
        super().__init__()
        try:
            properties = runtime.getDeviceProperties(0)
            runtime.free(0)  # creates the context
            bus_id = runtime.deviceGetPCIBusId(0)
        except _CUDA_ERRORS as error:
            raise UsageError(f"CUDA finds no usable GPU ({error})") from None
        toolkit()
        raw_uuid = properties["uuid"][:16]  # CuPy cuts it short at a zero byte
        card_uuid = str(uuid.UUID(bytes=raw_uuid)) if len(raw_uuid) == 16 else None
        self.hardware = properties["name"].decode()
        self.gpu = GpuIdentity(bus_id, card_uuid, f"sm_{properties['major']}{properties['minor']}")
        self._shared_bytes_opt_in: int = properties["sharedMemPerBlockOptin"]
        self._loaded: dict[tuple[Kernel, IndexType], tuple[Cubin, Any]] = {}
        self._entry_points: dict[Path, Any] = {}  # by cubin, each of which goes to the card once
        self._reading = threading.Lock()

    @_translating_errors
    def allocate(self, request: AllocationRequest) -> int:
        return int(runtime.malloc(max(request.nbytes, 1)))

    def release(self, address: int) -> None:
        with suppress(*_CUDA_ERRORS):  # this runs in finalisers; a lost device fails the next call as well
            runtime.free(address)

    def prepare(self, launches: Sequence[Launch]) -> None:
        self._loaded.clear()  # a source may have been edited since the last case
        variants = {(launch.kernel, launch.index_type) for launch in launches}
        with ThreadPoolExecutor(cpu_threads()) as pool:
            list(pool.map(lambda variant: compile_cubin(*variant, arch=self.gpu.arch), variants))

    @_translating_errors
    def launch(self, launch: Launch) -> int:
        cubin, entry_point = self.load_kernel(launch.kernel, launch.index_type)
        check_geometry(launch, cubin.use.static_shared_bytes, self._shared_bytes_opt_in)
        if launch.max_shared_bytes is not None:
            driver.funcSetAttribute(entry_point.ptr, _MAX_DYNAMIC_SHARED_SIZE, launch.max_shared_bytes)
        # CuPy passes an array of one element by value, byte for byte.
        arguments = tuple(np.frombuffer(raw, f"V{len(raw)}") for raw in pack_arguments(launch, cubin.parameters))
        entry_point(launch.grid, launch.block, arguments, shared_mem=launch.shared_bytes)
        if self.verifying:
            self._blame(launch.kernel.name)
        return cubin.use.static_shared_bytes + launch.shared_bytes

    def gemm(self, gemm: Gemm) -> None:
        blas.multiply(gemm, self)

    def launch_triton(self, launch: TritonLaunch) -> int | None:
        """Triton launches on PyTorch's current stream, which is the default one that all else here uses."""
        compiled = launch.run()
        if self.verifying:
            self._blame(compiled.name)
        return int(compiled.metadata.shared)

    def as_array(self, tensor: Tensor) -> Any:
        size = tensor.dtype.itemsize
        memory = cupy.cuda.UnownedMemory(tensor.address, tensor.span * size, tensor, device_id=0)
        strides = tuple(stride * size for stride in tensor.strides) if tensor.size else None
        return cupy.ndarray(tensor.shape, tensor.dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

    def _all_elements(self, whole: Tensor) -> LazyArray:
        return FetchedArray(whole.shape, np.empty(0, whole.dtype), fetch=functools.partial(self._read_runs, whole))

    def _blame(self, kernel_name: str) -> None:
        try:
            self.synchronize()
        except DeviceLost as fault:
            raise DeviceLost(f"{kernel_name} faulted: {fault}; --device sim names the line") from None

    @_translating_errors
    def fill(self, address: int, nbytes: int, byte: int) -> None:
        runtime.memset(address, byte, nbytes)

    @_translating_errors
    def upload(self, address: int, array: Array) -> None:
        runtime.memcpy(address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice)

    @_translating_errors
    def download(self, address: int, count: int, dtype: DType) -> Array:
        array = np.empty(count, dtype)
        runtime.memcpy(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost)
        return array

    @_translating_errors
    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    @_translating_errors
    def free_bytes(self) -> int:
        return int(runtime.memGetInfo()[0])

    def _read_runs(self, tensor: Tensor, starts: Array, length: int) -> Array:
        if starts.size == 1:
            return self.download(tensor.address + int(starts[0]) * tensor.dtype.itemsize, length, tensor.dtype)
        with self._reading:
            gathered = self.gather_runs(tensor, starts, length, (starts.size, length))
            return self.download(gathered.address, gathered.size, tensor.dtype)

    def load_kernel(self, kernel: Kernel, index_type: IndexType) -> tuple[Cubin, Any]:
        if (kernel, index_type) not in self._loaded:
            cubin = compile_cubin(kernel, index_type, arch=self.gpu.arch)
            if cubin.path not in self._entry_points:
                module = function.Module()
                module.load(cubin.path.read_bytes())
                self._entry_points[cubin.path] = module.get_function(cubin.symbol)
            self._loaded[kernel, index_type] = cubin, self._entry_points[cubin.path]
        return self._loaded[kernel, index_type]
