"""Stands in for the module `cupy.cuda.cufft`, which does not load without cuFFT. It has that module's names."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Self

import cupy
import numpy as np

from lt_harness.model.tensors import Array, DType
from lt_harness.virtual.cupy.closed import compute, workspace
from lt_harness.virtual.cupy.runtime import refusal
from lt_harness.virtual.cupy.views import ArrayView

CUFFT_FORWARD, CUFFT_INVERSE = -1, 1
CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D = 0x29, 0x2A, 0x2C, 0x69, 0x6A, 0x6C
_TO_COMPLEX, _TO_REAL = (CUFFT_R2C, CUFFT_D2Z), (CUFFT_C2R, CUFFT_Z2D)
_RESULTS = {CUFFT_C2C: "c8", CUFFT_R2C: "c8", CUFFT_C2R: "f4", CUFFT_Z2Z: "c16", CUFFT_D2Z: "c16", CUFFT_Z2D: "f8"}

_current_plan: ContextVar["_FftPlan | None"] = ContextVar("current_plan", default=None)


class CuFFTError(RuntimeError):
    pass


def getVersion() -> int:
    return 12000


def get_current_plan() -> "_FftPlan | None":
    return _current_plan.get()


class _FftPlan:
    gpus = None

    def __init__(self, shape: Sequence[int], layout: Sequence[Any], fft_type: int, batch: int) -> None:
        """`layout` has the extents, the stride and the distance between transforms of the input, then of the output."""
        self.shape, self.fft_type, self.batch = tuple(shape), fft_type, batch
        self._plan_key = (self.shape, *layout, fft_type, batch)
        self._layouts = layout[:3], layout[3:]
        # A transform in several passes needs room for its data once more.
        passes_bytes = batch * math.prod(shape) * np.dtype(_RESULTS[fft_type]).itemsize
        self.work_area = workspace("cuFFT", passes_bytes // (2 if fft_type in _TO_COMPLEX else 1))

    @classmethod
    def _create(cls, *arguments: Any, **options: Any) -> Self:
        return cls(*arguments, **options)

    def __enter__(self) -> Self:
        _current_plan.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current_plan.set(None)

    def fft(self, given: Any, out: Any, direction: int) -> None:
        if not isinstance(given, cupy.ndarray):
            raise refusal("cuFFT on several cards")
        halved = (*self.shape[:-1], self.shape[-1] // 2 + 1)
        source = self._view(given, halved if self.fft_type in _TO_REAL else self.shape, *self._layouts[0])
        target = self._view(out, halved if self.fft_type in _TO_COMPLEX else self.shape, *self._layouts[1])
        compute("cuFFT", "fft", target, [source], lambda values: self._transform(values, direction))

    def _view(
        self, array: Any, shape: Sequence[int], extents: Sequence[int] | None, step: int, distance: int
    ) -> ArrayView:
        if extents is None:
            extents, step, distance = shape, 1, math.prod(shape)
        strides = (
            distance * array.itemsize,
            *(step * each for each in ArrayView.dense(0, array.dtype, *extents).strides),
        )
        return ArrayView(array.data.ptr, array.dtype, (self.batch, *shape), strides)

    def _transform(self, values: Array, direction: int) -> Array:
        """cuFFT scales neither direction."""
        axes = tuple(range(1, values.ndim))
        if self.fft_type in _TO_COMPLEX:
            return np.fft.rfftn(values, self.shape, axes)
        if self.fft_type in _TO_REAL:
            return np.fft.irfftn(values, self.shape, axes, "forward")
        if direction == CUFFT_FORWARD:
            return np.fft.fftn(values, self.shape, axes)
        return np.fft.ifftn(values, self.shape, axes, "forward")


class Plan1d(_FftPlan):
    def __init__(self, nx: int, fft_type: int, batch: int, *, devices: Any = None, out: Any = None) -> None:
        super().__init__((nx,), (None, 1, 0) * 2, fft_type, batch)
        self.nx = nx

    def get_output_array(self, given: Any) -> Any:
        return cupy.empty(*_get_output_shape_and_dtype(given, self.fft_type, -1, self._length))

    def check_output_array(self, given: Any, out: Any) -> None:
        _check_output_array(given, out, self.fft_type, -1, self._length)

    @property
    def _length(self) -> int:
        return self.nx // 2 + 1 if self.fft_type in _TO_COMPLEX else self.nx


class PlanNd(_FftPlan):
    def __init__(self, shape: Sequence[int], *arguments: Any) -> None:
        super().__init__(shape, arguments[:6], *arguments[6:8])


def _get_output_shape_and_dtype(given: Any, fft_type: int, axis: int, length: int) -> tuple[tuple[int, ...], DType]:
    shape = list(given.shape)
    if fft_type in (*_TO_COMPLEX, *_TO_REAL):
        shape[axis] = length
    return tuple(shape), np.dtype(_RESULTS[fft_type])


def _check_output_array(given: Any, out: Any, fft_type: int, axis: int, length: int) -> None:
    shape, dtype = _get_output_shape_and_dtype(given, fft_type, axis, length)
    if (out.shape, out.dtype) != (shape, dtype):
        raise ValueError(f"out must have shape {shape} and dtype {dtype}.")
