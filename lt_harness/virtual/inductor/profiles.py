"""What a profile of compiled code needs besides its allocations."""

from collections.abc import Callable
from typing import Any

import torch

from lt_harness.units import MIB
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.profiling import Profiler

_ALIGNMENT_BYTES = 16  # to which Inductor may pad the rows of a matrix
_WORTH_A_NOTE_BYTES = 16 * MIB


def install(profiler: Profiler) -> None:
    current_context = patches.find("torch._guards.CompileContext.try_get")
    profiler.is_compiling = lambda: current_context() is not None
    for name in ("mm", "addmm", "bmm"):
        patches.wrap(f"torch._inductor.select_algorithm.extern_kernels.{name}", _multiply)


def _multiply(multiply: Callable[..., Any], *operands: torch.Tensor, **options: Any) -> Any:
    product = multiply(*operands, **options)
    if type(product) is torch.Tensor and product.is_cuda:
        *_, left, right = operands
        is_ragged = any(size * right.itemsize % _ALIGNMENT_BYTES for size in right.shape[-2:])
        if is_ragged and max(left.nbytes, right.nbytes, product.nbytes) >= _WORTH_A_NOTE_BYTES:
            the_gpu().doubt(DoubtKind.NOT_TUNED, "times this matrix product with padded copies, and may keep those")
    return product
