"""One call of a PyTorch function on the virtual GPU. This loads only for an operator that needs it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lt_harness.devices.counting import placeholder
from lt_harness.devices.frameworks import ArrayCall, dtype_of_torch, require_tensor
from lt_harness.errors import Fault
from lt_harness.model.layouts import Layout
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Storage, Tensor
from lt_harness.verdicts.records import Returned
from lt_harness.virtual.contents import Blank, Contents, Range, Unknown
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import Allocation
from lt_harness.virtual.pytorch.memory_api import free_dead_tensors


class VirtualCall:
    """Small inputs have their real values there. Of a large one, only the range of its integers is kept."""

    def __init__(self, call: ArrayCall, given: Callable[[Tensor], LazyArray]) -> None:
        self._call, self._given = call, given
        self._copies: dict[Storage, tuple[Tensor, Any]] = {}  # the memory behind each input, and the GPU's copy
        for tensor in call.inputs:
            if tensor.storage not in self._copies:
                self._copies[tensor.storage] = tensor.whole, self._upload(tensor.whole)

    def run(self) -> tuple[list[Any], int]:
        """Returns the outputs, and the peak of the bytes that the function allocated."""
        inputs = [self._copies[x.storage][1].as_strided(x.shape, x.strides, x.offset) for x in self._call.inputs]
        memory = the_gpu().memory
        free_dead_tensors()
        memory.peak_bytes = before = memory.allocated_bytes
        returned = self._call.function(*inputs)
        peak_bytes = memory.peak_bytes - before
        outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
        for output in outputs:
            require_tensor(output, torch)
        return [output.detach().to("cuda") for output in outputs], peak_bytes

    def declare(self, outputs: Sequence[Any]) -> Returned:
        """Returns the record of the outputs, for the judge. Raises Fault for one that nothing has written to."""
        # What a view leaves out need not be written.
        whole = [each for output in outputs if (each := _allocation(output)) and output.nbytes == each.nbytes]
        if any(isinstance(allocation.contents, Blank) for allocation in whole):
            raise Fault("an output is not written: no kernel stores to it")
        return Returned(tuple(allocation.serial for allocation in whole))

    def changed_inputs(self) -> Iterator[tuple[Tensor, LazyArray | None]]:
        """Yields each small input that differs from what was given, with its elements if they are known."""
        for whole, copy in self._copies.values():
            if (allocation := _allocation(copy)) and allocation.is_small:
                values = _download(allocation, whole)
                if values is None or values.table.tobytes() != self._given(whole)[()].tobytes():
                    yield whole, values

    def as_tensor(self, output: Any, holding: Callable[[Tensor, LazyArray | None], Tensor]) -> Tensor:
        """`holding` makes one of sim's tensors, like the one that it is given, with these elements."""
        dtype, allocation = dtype_of_torch(output), _allocation(output)
        if allocation is None or not output.numel():
            return holding(placeholder(tuple(output.shape), dtype), LazyArray(tuple(output.shape), np.empty(0, dtype)))
        whole = placeholder((allocation.nbytes // dtype.itemsize,), dtype)
        layout = Layout(tuple(output.shape), output.stride(), output.storage_offset())
        return holding(whole, _download(allocation, whole)).viewed(layout)

    def _upload(self, whole: Tensor) -> Any:
        copy = torch.empty(whole.size, dtype=getattr(torch, whole.dtype.name), device="cuda")
        if allocation := _allocation(copy):
            values = self._given(whole).reshape(-1)
            if allocation.is_small:
                allocation.write(0, values[:].view(np.uint8))
            else:
                allocation.describe(_described(values))
        return copy


def _allocation(tensor: Any) -> Allocation | None:
    storage = tensor.untyped_storage()
    return the_gpu().memory.find(storage.data_ptr()) if storage.nbytes() else None


def _described(values: LazyArray) -> Contents:
    if values.dtype.kind not in "iu":
        return Unknown()
    seen = np.append(values.table, np.array(list(values.planted.values()), values.dtype))
    return Range(values.dtype, int(seen.min()), int(seen.max()))


def _download(allocation: Allocation, like: Tensor) -> LazyArray | None:
    if not allocation.is_small or allocation.made_up:
        return None
    return LazyArray(like.shape, allocation.read(0, like.nbytes).view(like.dtype))
