"""What each kind of device must provide to the harness. Operators see only `Device`, which wraps it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lt_harness.devices.frameworks import ArrayAnswer, ArrayCall
from lt_harness.devices.gemm import Gemm
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import LeftOut
from lt_harness.model.launches import Launch
from lt_harness.model.lazy import LazyArray, ViewedArray
from lt_harness.model.tensors import Array, DType, Shape, Tensor, Window


@dataclass(frozen=True)
class AllocationRequest:
    """The tensor for which an allocator is asked to find memory."""

    shape: Shape
    dtype: DType
    range: tuple[int, int] | None = None  # the values that kernels will put there, both ends included

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Allocator(ABC):
    @abstractmethod
    def allocate(self, request: AllocationRequest) -> int:
        """Returns an address that is aligned to 256 bytes, and distinct from every live one even for no bytes."""

    @abstractmethod
    def release(self, address: int) -> None: ...


class Backend(Allocator):
    name: ClassVar[str]

    def prepare(self, launches: Sequence[Launch]) -> None:
        """Compile what a dry run saw launched, so that compiling stays out of the case's time limit."""

    @abstractmethod
    def launch(self, launch: Launch) -> int:
        """Check the arguments and run the kernel. Returns a block's shared bytes, static and dynamic, on a GPU."""

    @abstractmethod
    def gemm(self, gemm: Gemm) -> None: ...

    def call_on_host(self, function: Callable[..., object], tensors: Sequence[Tensor]) -> None:
        raise LeftOut(f"the operator calls a host library, which cannot reach {self.name}'s memory; use --device cpu")

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        raise LeftOut(f"the operator is a function over {call.framework} arrays, which {self.name} cannot run")

    def launch_triton(self, launch: TritonLaunch) -> int | None:
        """Returns a block's shared bytes, if Triton's compiler has worked them out."""
        raise LeftOut(f"the operator launches a Triton kernel, which {self.name} cannot run; use --device sim or cuda")

    @abstractmethod
    def clear(self, tensor: Tensor) -> None:
        """Set a new tensor's elements to zero."""

    @abstractmethod
    def load(self, values: LazyArray) -> Tensor:
        """Returns an input tensor with these elements. A view comes with all the memory behind it."""

    def elements(self, tensor: Tensor) -> LazyArray:
        """Returns a tensor's present elements, as a reference takes its inputs."""
        return _part(self._all_elements(tensor.whole), tensor)

    def copy_elements(self, tensor: Tensor) -> LazyArray:
        """Returns what `elements` does, except that later writes to the tensor do not show."""
        return _part(self._copy_all_elements(tensor.whole), tensor)

    @abstractmethod
    def watch(self, tensor: Tensor, writable: Sequence[Tensor] = ()) -> Callable[[], str | None]:
        """Returns a function that says, in words, what has changed since now in the memory behind the tensor.

        Changes within the `writable` views of that memory do not count.
        """

    def read(self, tensor: Tensor, window: Window) -> Array:
        """Returns a window's elements, valid while the tensor lives. Several threads may read at once."""
        return self.elements(tensor)[window]

    @abstractmethod
    def _all_elements(self, whole: Tensor) -> LazyArray: ...

    @abstractmethod
    def _copy_all_elements(self, whole: Tensor) -> LazyArray: ...


def covered(views: Sequence[Tensor], offsets: Array) -> Array:
    """Returns which of these elements of a storage belong to one of the views."""
    is_covered = np.zeros(offsets.shape, bool)
    for view in views:
        is_covered |= view.layout.covers(offsets)
    return is_covered


def _part(whole: LazyArray, tensor: Tensor) -> LazyArray:
    return whole.reshape(*tensor.shape) if tensor.is_whole else ViewedArray.of(whole, tensor.layout)
