"""A launch of a Triton kernel by an operator's host code. Only the operator imports Triton."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lt_harness.model.tensors import Tensor


class _Pointer:
    """Triton takes anything that has these two members for a tensor."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.dtype = tensor, tensor.dtype.name

    def data_ptr(self) -> int:
        return self._tensor.address


@dataclass(frozen=True)
class TritonLaunch:
    kernel: Any  # what `triton.jit` returns
    grid: Any  # a tuple, or a function that makes one from the arguments
    arguments: tuple[object, ...]
    keywords: Mapping[str, object]

    def run(self) -> Any:
        """Launches it through Triton's active driver, and returns the compiled kernel."""
        keywords = {name: _for_triton(value) for name, value in self.keywords.items()}
        return self.kernel[self.grid](*map(_for_triton, self.arguments), **keywords)


def _for_triton(argument: object) -> object:
    return _Pointer(argument) if isinstance(argument, Tensor) else argument
