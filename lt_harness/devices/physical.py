"""What cpu and cuda have in common: real memory, which can be filled, copied and run out of."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lt_harness.devices.backend import AllocationRequest, Allocator, Backend, covered
from lt_harness.devices.frameworks import FRAMEWORKS, ArrayAnswer, ArrayCall, Framework
from lt_harness.measure.host import trim_heap
from lt_harness.model.kernels import Source
from lt_harness.model.launches import Launch
from lt_harness.model.lazy import STRETCH, FetchedArray, LazyArray, ViewedArray
from lt_harness.model.poison import bits
from lt_harness.model.tensors import Array, DType, Shape, Storage, Tensor

_KERNELS = Source(Path(__file__).with_name("gather_runs.cu"))
_GATHER_TILE = 4096
_PIECE = 2**18  # elements that pass through the host at once


@dataclass(frozen=True)
class GpuIdentity:
    """What NVML needs to find the card that CUDA chose; their device numbers differ."""

    pci_bus_id: str
    uuid: str | None
    arch: str


class PhysicalBackend(Backend):
    hardware: str
    gpu: GpuIdentity | None = None
    verifying = False  # faults are to be blamed on the right kernel, and outputs will be read

    def __init__(self) -> None:
        self._frameworks: dict[str, Framework] = {}

    @abstractmethod
    def as_array(self, tensor: Tensor) -> Any:
        """Returns the same memory as a NumPy or a CuPy array."""

    @abstractmethod
    def fill(self, address: int, nbytes: int, byte: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, array: Array) -> None: ...

    @abstractmethod
    def download(self, address: int, count: int, dtype: DType) -> Array: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    def synchronize(self) -> None:
        """Wait for all launches."""

    def trim(self) -> None:
        """Give back cached memory, so that the next case's figures do not depend on this one."""
        for framework in self._frameworks.values():
            framework.trim()
        trim_heap()

    def library_bytes(self) -> int:
        """Returns the exact bytes in use in this device's memory, as far as libraries' allocators count them."""
        return sum(framework.gpu_bytes() for framework in self._frameworks.values())

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        if self.name not in FRAMEWORKS[call.framework].devices:
            return super().call_arrays(call)
        if call.framework not in self._frameworks:
            self._frameworks[call.framework] = FRAMEWORKS[call.framework]()
        framework = self._frameworks[call.framework]
        arrays = [self.as_array(replace(tensor, dtype=framework.carrier(tensor.dtype))) for tensor in call.inputs]
        answer = framework.call(call, arrays, bool(self.gpu), self.verifying)
        self.synchronize()
        return answer

    def clear(self, tensor: Tensor) -> None:
        self.fill(tensor.address, tensor.nbytes, 0)

    def load(self, values: LazyArray, allocator: Allocator | None = None) -> Tensor:
        if isinstance(values, ViewedArray):
            return self.load(values.base, allocator).viewed(values.layout)
        tensor = self.scratch(values.shape, values.dtype, allocator)
        if values.size == values.table.size:
            self.upload(tensor.address, np.ascontiguousarray(values.table))
        else:
            starts = values.stretch_starts(np.arange(-(-values.size // STRETCH)))
            self._gather_into(tensor, self.tensor_from(values.table), starts, STRETCH)
        for position, value in values.planted.items():
            self.upload(tensor.address + position * values.dtype.itemsize, np.array([value], values.dtype))
        return tensor

    def reload(self, tensor: Tensor, values: LazyArray) -> None:
        """Put an input's elements back. It is slower than `load`, but takes next to no memory."""
        if isinstance(values, ViewedArray):
            tensor, values = tensor.whole, values.base
        for piece in _pieces(tensor):
            self.upload(tensor.address + piece.start * tensor.dtype.itemsize, values.reshape(-1)[piece])

    def _copy_all_elements(self, whole: Tensor) -> LazyArray:
        if not whole.size:
            return self.elements(whole)
        copy = self.gather_runs(whole, np.zeros(1, np.int64), whole.size, whole.shape)
        return FetchedArray(
            copy.shape, np.empty(0, copy.dtype), fetch=lambda starts, length: self.elements(copy).runs(starts, length)
        )

    def watch(self, tensor: Tensor, writable: Sequence[Tensor] = ()) -> Callable[[], str | None]:
        """Keeps checksums, since a copy would double the memory that a large case needs."""
        flat = tensor.whole.reshape(tensor.whole.size)

        def checksum(piece: slice) -> int:
            values = bits(self.read(flat, (piece,)))
            if writable:
                values = values[~covered(writable, np.arange(piece.start, piece.stop))]
            return zlib.crc32(values.data)

        checksums = [checksum(piece) for piece in _pieces(flat)]

        def find_change() -> str | None:
            for piece, before in zip(_pieces(flat), checksums, strict=True):
                if checksum(piece) != before:
                    return f"some of elements {piece.start:,} to {piece.stop - 1:,}"
            return None

        return find_change

    def tensor_from(self, array: Array) -> Tensor:
        tensor = self.scratch(array.shape, array.dtype)
        self.upload(tensor.address, np.ascontiguousarray(array))
        return tensor

    def scratch(self, shape: Shape, dtype: DType, allocator: Allocator | None = None) -> Tensor:
        """Returns a tensor that is not on any operator's account."""
        allocator = allocator or self
        return Tensor.contiguous(
            Storage(allocator.allocate(AllocationRequest(shape, dtype)), allocator.release), shape, dtype
        )

    def gather_runs(self, source: Tensor, starts: Array, length: int, shape: Shape) -> Tensor:
        """Returns runs of `source`, end to end. It uses our own kernel, since libraries' fail past 2^32."""
        out = self.scratch(shape, source.dtype)
        self._gather_into(out, source, starts, length)
        return out

    def _gather_into(self, out: Tensor, source: Tensor, starts: Array, length: int) -> None:
        kernel = _KERNELS.kernel("gather_runs", np.dtype(f"u{source.dtype.itemsize}"), _GATHER_TILE)
        arguments = (out, source, self.tensor_from(starts), length, out.size)
        grid = (-(-out.size // _GATHER_TILE), 1, 1)
        self.launch(Launch(kernel, "int64", grid, (256, 1, 1), arguments, any_block_size=True))
        self.synchronize()


def _pieces(tensor: Tensor) -> list[slice]:
    return [slice(start, min(start + _PIECE, tensor.size)) for start in range(0, tensor.size, _PIECE)]
