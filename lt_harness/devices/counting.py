"""The device of dry runs: it takes no memory and runs no kernel, so any size costs the same."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lt_harness.devices.backend import AllocationRequest, Backend
from lt_harness.devices.frameworks import ArrayAnswer, ArrayCall
from lt_harness.devices.gemm import Gemm
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import Fault
from lt_harness.model.launches import Launch
from lt_harness.model.lazy import LazyArray, ViewedArray
from lt_harness.model.tensors import DType, Shape, Storage, Tensor

_NO_DATA = "a dry run has no tensor data to read"


class CountingBackend(Backend):
    name = "counting"

    def __init__(self) -> None:
        self.launches: list[Launch] = []  # without arguments, which would keep their tensors alive
        self.guessed_bytes = 0

    def allocate(self, request: AllocationRequest) -> int:
        return 0

    def release(self, address: int) -> None:
        pass

    def launch(self, launch: Launch) -> int:
        self.launches.append(replace(launch, arguments=()))
        return launch.shared_bytes

    def gemm(self, gemm: Gemm) -> None:
        pass

    def call_on_host(self, function: Callable[..., object], tensors: Sequence[Tensor]) -> None:
        pass

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        self.guessed_bytes += call.guessed_bytes
        return ArrayAnswer([placeholder((0,), np.dtype(np.int8))], None)

    def launch_triton(self, launch: TritonLaunch) -> None:
        pass

    def clear(self, tensor: Tensor) -> None:
        pass

    def load(self, values: LazyArray) -> Tensor:
        if isinstance(values, ViewedArray):
            return self.load(values.base).viewed(values.layout)
        return placeholder(values.shape, values.dtype)

    def watch(self, tensor: Tensor, writable: Sequence[Tensor] = ()) -> Callable[[], str | None]:
        raise Fault(_NO_DATA)

    def _all_elements(self, whole: Tensor) -> LazyArray:
        raise Fault(_NO_DATA)

    def _copy_all_elements(self, whole: Tensor) -> LazyArray:
        raise Fault(_NO_DATA)


def placeholder(shape: Shape, dtype: DType) -> Tensor:
    """Returns a tensor with no memory behind it."""
    return Tensor.contiguous(Storage.without_memory(), shape, dtype)
