"""Runs a plain function over NumPy, CuPy or PyTorch arrays on a device's tensors. Each library loads on first use."""

import functools
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lt_harness.errors import DoesNotFit, Fault, UsageError
from lt_harness.model.dtypes import ELEMENT_TYPES, element_type
from lt_harness.model.tensors import DType, Storage, Tensor


@dataclass(frozen=True)
class ArrayCall:
    function: Callable[..., Any]  # of the inputs alone
    framework: str
    inputs: Sequence[Tensor]
    guessed_bytes: int  # outputs and temporaries, which no dry run can count


@dataclass(frozen=True)
class ArrayAnswer:
    outputs: list[Tensor]
    peak_bytes: int | None  # None where the library's allocator keeps no exact count


class Framework(ABC):
    module: ClassVar[str]
    devices: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        try:
            self._library = importlib.import_module(self.module)
        except ImportError as error:
            raise UsageError(f"an operator takes {self.module} arrays, but {error}; install it") from None

    def call(self, call: ArrayCall, arrays: Sequence[Any], on_gpu: bool, inspected: bool) -> ArrayAnswer:
        """`arrays` are the inputs in NumPy or CuPy. Counting and copying happen only if the outputs are `inspected`."""
        run = functools.partial(call.function, *map(self.adopt, arrays, (each.dtype for each in call.inputs)))
        try:
            returned, peak_bytes = self.count(run) if inspected and on_gpu else (run(), None)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate" in str(error):
                raise DoesNotFit(f"{self.module} ran out of memory: {error}") from None
            raise
        outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
        tensors = []
        for output in outputs:
            if inspected:
                array, address, dtype = self.expose(output, on_gpu)
            else:  # only its shape and its lifetime matter
                array, address, dtype = output, 0, np.dtype(np.int8)
            tensors.append(_holding(array, address, dtype, call.inputs))
        return ArrayAnswer(tensors, peak_bytes)

    def carrier(self, dtype: DType) -> DType:
        """Returns the dtype of the arrays in which `adopt` wants such elements."""
        return dtype

    def adopt(self, array: Any, dtype: DType) -> Any:
        return array

    def count(self, run: Callable[[], Any]) -> tuple[Any, int | None]:
        """Returns the result of `run`, and the peak of the bytes that it asked the GPU's allocator for."""
        return run(), None

    def gpu_bytes(self) -> int:
        """Returns the bytes that live arrays hold on the GPU, without the cache."""
        return 0

    def trim(self) -> None:  # noqa: B027 - only GPU libraries keep a cache
        """Give cached memory back."""

    @abstractmethod
    def expose(self, output: Any, on_gpu: bool) -> tuple[Any, int, DType]:
        """Returns the output as a contiguous array on this device, with its address and dtype."""


class _NumPy(Framework):
    module, devices = "numpy", ("cpu",)

    def expose(self, output: Any, on_gpu: bool) -> tuple[Any, int, DType]:
        _require(output, np.ndarray | np.generic, "a NumPy array")
        array = np.asarray(output, order="C")
        return array, array.ctypes.data, array.dtype


class _CuPy(Framework):
    module, devices = "cupy", ("cuda",)

    def count(self, run: Callable[[], Any]) -> tuple[Any, int | None]:
        live_sizes: dict[int, int] = {}
        peak_bytes = 0

        class Counter(self._library.cuda.MemoryHook):  # type: ignore[name-defined, misc]
            name = "lt-harness"

            def malloc_postprocess(self, *, size: int, mem_ptr: int, pmem_id: int, **others: int) -> None:
                nonlocal peak_bytes
                if mem_ptr:
                    live_sizes[pmem_id] = size
                    peak_bytes = max(peak_bytes, sum(live_sizes.values()))

            def free_postprocess(self, *, pmem_id: int, **others: int) -> None:
                live_sizes.pop(pmem_id, None)

        with Counter():
            returned = run()
        return returned, peak_bytes

    def gpu_bytes(self) -> int:
        return int(self._library.get_default_memory_pool().used_bytes())

    def trim(self) -> None:
        self._library.get_default_memory_pool().free_all_blocks()

    def expose(self, output: Any, on_gpu: bool) -> tuple[Any, int, DType]:
        _require(output, self._library.ndarray, "a CuPy array")
        array = self._library.asarray(output, order="C")
        return array, array.data.ptr, array.dtype


class _PyTorchArrays(Framework):
    module = "torch"
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")

    def carrier(self, dtype: DType) -> DType:
        """NumPy and CuPy do not export the dtypes of ml_dtypes through DLPack."""
        return dtype if element_type(dtype).is_in_numpy else np.dtype(f"i{dtype.itemsize}")

    def adopt(self, array: Any, dtype: DType) -> Any:
        return self._library.from_dlpack(array).view(getattr(self._library, dtype.name))

    def count(self, run: Callable[[], Any]) -> tuple[Any, int | None]:
        cuda = self._library.cuda
        cuda.init()
        # PyTorch keeps cuBLAS's workspace, so only the first case to use it would otherwise be charged.
        self._library._C._cuda_clearCublasWorkspaces()
        cuda.reset_peak_memory_stats()
        before = cuda.memory_stats().get("requested_bytes.all.current", 0)
        returned = run()
        if cuda.get_allocator_backend() != "native":
            return returned, None
        return returned, cuda.memory_stats()["requested_bytes.all.peak"] - before

    def gpu_bytes(self) -> int:
        return int(self._library.cuda.memory_allocated())

    def trim(self) -> None:
        self._library.cuda.empty_cache()

    def expose(self, output: Any, on_gpu: bool) -> tuple[Any, int, DType]:
        require_tensor(output, self._library)
        tensor = output.detach().to("cuda" if on_gpu else "cpu").contiguous()
        return tensor, tensor.data_ptr(), dtype_of_torch(tensor)


class _Triton(_PyTorchArrays):
    devices = ("cuda",)  # and sim, through the virtual GPU


FRAMEWORKS: dict[str, type[Framework]] = {"numpy": _NumPy, "cupy": _CuPy, "torch": _PyTorchArrays, "triton": _Triton}


def dtype_of_torch(tensor: Any) -> DType:
    name = str(tensor.dtype).removeprefix("torch.")
    return ELEMENT_TYPES[name].dtype if name in ELEMENT_TYPES else np.dtype(name)


def require_tensor(output: Any, torch: Any) -> None:
    _require(output, torch.Tensor, "a PyTorch tensor")


def _require(output: Any, kind: Any, described: str) -> None:
    if not isinstance(output, kind):
        raise Fault(f"the function returned {type(output).__name__}; it must return {described}, or a tuple of them")


def _holding(array: Any, address: int, dtype: DType, inputs: Sequence[Tensor]) -> Tensor:
    """Returns a tensor that keeps a library's array alive, and the inputs, of which it may be a view."""
    return Tensor.contiguous(Storage(address, lambda _: (array, inputs)), tuple(array.shape), dtype)
