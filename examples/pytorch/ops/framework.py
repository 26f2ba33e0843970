"""PyTorch functions as operators. They run on the CPU, and on a GPU with --device cuda."""

import numpy as np
import torch

import lt_harness as lt


def expected_row_maxima(x: lt.Array) -> tuple[lt.Array, lt.Array]:
    return x.max(axis=1), x.argmax(axis=1)


# split=[0]: each output row depends only on that row of input 0, so any size can be checked a few rows at a time.
@lt.array_operator("torch", reference=expected_row_maxima, split=[0], tolerance=0, memory_factor=0.1)
def row_maxima(x: torch.Tensor, *, index_dtype: str) -> tuple[torch.Tensor, torch.Tensor]:
    values, indices = x.max(dim=1)
    return values, indices.to(getattr(torch, index_dtype))


@lt.array_operator("torch", reference=lambda x, slope: np.where(x > 0, x, slope * x), split=[0])
def leaky_relu(x: torch.Tensor, *, slope: float = 0.01) -> torch.Tensor:
    return torch.nn.functional.leaky_relu(x, slope)
