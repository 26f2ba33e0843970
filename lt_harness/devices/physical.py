"""What cpu and cuda have in common: real memory, which can be filled, copied and run out of."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lt_harness.devices.backend import Backend, Request
from lt_harness.devices.frameworks import FRAMEWORKS, ArrayAnswer, ArrayCall, Framework
from lt_harness.devices.launch import Launch
from lt_harness.memory.host import trim_heap
from lt_harness.model.kernels import Source
from lt_harness.model.lazy import STRETCH, LazyArray
from lt_harness.model.tensors import Array, Buffer, DType, Shape, Tensor

_KERNELS = Source(Path(__file__).with_name("gather_runs.cu"))
_GATHER_TILE = 4096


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
        """The same memory as a NumPy or a CuPy array."""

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

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        if self.name not in FRAMEWORKS[call.framework].devices:
            return super().call_arrays(call)
        if call.framework not in self._frameworks:
            self._frameworks[call.framework] = FRAMEWORKS[call.framework]()
        arrays = [self.as_array(tensor) for tensor in call.inputs]
        answer = self._frameworks[call.framework].call(call, arrays, bool(self.gpu), self.verifying)
        self.synchronize()
        return answer

    def load(self, values: LazyArray) -> Tensor:
        if values.size == values.table.size:
            tensor = self.tensor_from(values.table).reshape(*values.shape)
        else:
            starts = values.stretch_starts(np.arange(-(-values.size // STRETCH)))
            tensor = self.gather_runs(self.tensor_from(values.table), starts, STRETCH, values.shape)
        for position, value in values.planted.items():
            self.upload(tensor.address + position * values.dtype.itemsize, np.array([value], values.dtype))
        return tensor

    def tensor_from(self, array: Array) -> Tensor:
        tensor = self.scratch(array.shape, array.dtype)
        self.upload(tensor.address, np.ascontiguousarray(array))
        return tensor

    def scratch(self, shape: Shape, dtype: DType) -> Tensor:
        """A tensor that is not on any operator's account."""
        return Tensor(Buffer(self.allocate(Request(shape, dtype)), self.release), shape, dtype)

    def gather_runs(self, source: Tensor, starts: Array, length: int, shape: Shape) -> Tensor:
        """Runs of `source`, end to end. The harness has its own kernel, since libraries' fail past 2^32."""
        out = self.scratch(shape, source.dtype)
        kernel = _KERNELS.kernel("gather_runs", np.dtype(f"u{source.dtype.itemsize}"), _GATHER_TILE)
        arguments = (out, source, self.tensor_from(starts), length, out.size)
        grid = (-(-out.size // _GATHER_TILE), 1, 1)
        self.launch(Launch(kernel, "int64", grid, (256, 1, 1), arguments, any_block_size=True))
        self.synchronize()
        return out
