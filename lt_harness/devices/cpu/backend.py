"""The cpu device: the same CUDA source, compiled natively, with blocks spread over all cores."""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from lt_harness.devices.backend import AllocationRequest
from lt_harness.devices.catalogue import cpu_model, cpu_threads
from lt_harness.devices.cpu.kernels import CpuKernel, load_cpu_kernel
from lt_harness.devices.gemm import Gemm, multiply_on_host
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import DoesNotFit
from lt_harness.measure.host import available_bytes, heap_bytes
from lt_harness.model.builds import IndexType
from lt_harness.model.cards import ARCHITECTURES
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Launch, check_geometry
from lt_harness.model.lazy import LazyArray
from lt_harness.model.signatures import pack_arguments
from lt_harness.model.tensors import Array, DType, Shape, Tensor, Window
from lt_harness.units import MIB, format_bytes

_HUGE_PAGE = 2 * MIB


class _Variant(NamedTuple):
    """One compilation of a kernel."""

    kernel: Kernel
    index_type: IndexType
    serial: bool


class CpuBackend(PhysicalBackend):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.hardware = cpu_model()
        self.threads = cpu_threads()
        self._mappings: dict[int, mmap.mmap] = {}
        self._kernels: dict[_Variant, CpuKernel] = {}

    def allocate(self, request: AllocationRequest) -> int:
        """Gives each allocation a mapping of its own, so that the resident set falls the moment it is freed."""
        nbytes = max(request.nbytes, 1)
        slack = _HUGE_PAGE if nbytes >= _HUGE_PAGE else 0
        try:
            mapping = mmap.mmap(-1, nbytes + slack, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError as error:
            raise DoesNotFit(f"the host refused {format_bytes(nbytes)}: {error.strerror}") from None
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        if slack:  # faulting in 4 KiB pages would cost more than most kernels
            lead = -address % _HUGE_PAGE
            address += lead
            with suppress(OSError):  # a kernel built without huge pages
                mapping.madvise(mmap.MADV_HUGEPAGE, lead, nbytes - nbytes % _HUGE_PAGE)
        self._mappings[address] = mapping
        return address

    def release(self, address: int) -> None:
        self._mappings.pop(address).close()

    def prepare(self, launches: Sequence[Launch]) -> None:
        self._kernels.clear()  # a source may have been edited since the last case
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(self._load, {variant for launch in launches for variant in _variants(launch)}))

    def launch(self, launch: Launch) -> int:
        variants = _variants(launch)
        gpu_kernel, cpu_kernel = self._load(variants[0]), self._load(variants[-1])
        check_geometry(launch, gpu_kernel.static_shared_bytes, ARCHITECTURES[launch.kernel.arch].shared_bytes_opt_in)
        packed = pack_arguments(launch, gpu_kernel.parameters)
        if cpu_kernel.parameters != gpu_kernel.parameters:
            packed = pack_arguments(launch, cpu_kernel.parameters)
        block = (1, 1, 1) if _is_serial(launch) else launch.block
        cpu_kernel.run(launch.grid, block, launch.shared_bytes, packed, self.threads)
        return gpu_kernel.static_shared_bytes + launch.shared_bytes

    def gemm(self, gemm: Gemm) -> None:
        self.call_on_host(multiply_on_host, (gemm.out, gemm.a, gemm.b))

    def call_on_host(self, function: Callable[..., object], tensors: Sequence[Tensor]) -> None:
        function(*map(self.as_array, tensors))

    def as_array(self, tensor: Tensor) -> Array:
        return host_array(tensor.address, tensor.shape, tensor.dtype, None if tensor.is_whole else tensor.strides)

    def read(self, tensor: Tensor, window: Window) -> Array:
        return np.asarray(self.as_array(tensor)[window])

    def _all_elements(self, whole: Tensor) -> LazyArray:
        return LazyArray(whole.shape, self.as_array(whole).ravel())

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        ctypes.memset(address, byte, nbytes)

    def upload(self, address: int, array: Array) -> None:
        host_array(address, array.shape, array.dtype)[...] = array

    def download(self, address: int, count: int, dtype: DType) -> Array:
        return host_array(address, (count,), dtype).copy()

    def free_bytes(self) -> int:
        return available_bytes()

    def library_bytes(self) -> int:
        return heap_bytes()

    def _load(self, variant: _Variant) -> CpuKernel:
        if variant not in self._kernels:
            self._kernels[variant] = load_cpu_kernel(*variant)
        return self._kernels[variant]


def host_array(address: int, shape: Shape, dtype: DType, strides: Shape | None = None) -> Array:
    """The array interface cannot spell the dtypes of ml_dtypes, so it is given plain bytes."""
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": f"|V{dtype.itemsize}"}
    interface["strides"] = tuple(stride * dtype.itemsize for stride in strides) if strides else None
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def _is_serial(launch: Launch) -> bool:
    return launch.any_block_size or launch.host_kernel is not None


def _variants(launch: Launch) -> list[_Variant]:
    """Returns the GPU's kernel, which gives the signature and shared size, and then the host's if there is one."""
    kernels = filter(None, (launch.kernel, launch.host_kernel))
    return [_Variant(kernel, launch.index_type, _is_serial(launch)) for kernel in kernels]
