"""Names for kernels in CUDA source files. Nothing is compiled until a device launches one."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lt_harness.model.cards import DEFAULT_ARCH
from lt_harness.model.dtypes import ELEMENT_TYPES, DType, element_type
from lt_harness.model.frames import caller

TemplateArgument = DType | bool | int | str


@dataclass(frozen=True)
class Kernel:
    source: Path
    name: str  # a __global__ function or template instance, such as "gather<float, int>"
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    arch: str = DEFAULT_ARCH  # what sim and cpu compile it for; cuda goes by its card


@dataclass
class KernelUse:
    """What a kernel takes on `arch`, as its real compiler counts it. Runs of earlier releases lack the last three."""

    name: str
    arch: str
    registers: int
    static_shared_bytes: int
    local_bytes: int  # each thread's stack, which holds its spilled registers
    instructions: int | None = None
    wide_divisions: int | None = None  # of 64-bit integers
    occupancy: float | None = None  # the share of a multiprocessor's warps that can be resident


class Source:
    """A `.cu` file. The build defines `index_t` for it.

    A relative path starts beside the Python file that gives it, so each revision in `ab` finds its own kernel.
    """

    def __init__(
        self, path: str | Path, *, include_dirs: Sequence[str | Path] = (), defines: Mapping[str, object] | None = None
    ) -> None:
        self._path = (Path(caller().file).parent / path).resolve()
        self._include_dirs = tuple((self._path.parent / folder).resolve() for folder in include_dirs)
        self._defines = tuple((name, str(value)) for name, value in (defines or {}).items())

    def kernel(self, name: str, *template_arguments: TemplateArgument) -> Kernel:
        """Returns a kernel of this file. Dtypes among the template arguments become their C types."""
        if template_arguments:
            name += f"<{', '.join(map(_spelling, template_arguments))}>"
        return Kernel(self._path, name, self._include_dirs, self._defines)


@functools.lru_cache(maxsize=None, typed=True)
def _spelling(argument: TemplateArgument) -> str:
    if isinstance(argument, np.dtype):
        if argument.name not in ELEMENT_TYPES:
            raise ValueError(f"dtype {argument} has no CUDA type; use one of {', '.join(ELEMENT_TYPES)}")
        return element_type(argument).c_type
    if isinstance(argument, bool):
        return "true" if argument else "false"
    return str(argument)
