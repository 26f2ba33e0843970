"""The one table of element types: for each, its NumPy dtype, its C type, its kind and its limits."""

import functools
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import numpy.typing as npt

DType = np.dtype[Any]


class Kind(IntEnum):
    """What sort of value a type holds. The numbers are those of toolchain/signature.cuh."""

    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2
    BFLOAT = 3
    BOOL = 4
    STRUCT = 5
    VOID = 6


INTEGER_KINDS = (Kind.SIGNED, Kind.UNSIGNED, Kind.BOOL)


@dataclass(frozen=True)
class ElementType:
    name: str  # as NumPy, ml_dtypes and PyTorch spell it
    c_type: str
    kind: Kind
    is_in_numpy: bool = True  # ml_dtypes supplies the others

    @functools.cached_property
    def dtype(self) -> DType:
        if self.is_in_numpy:
            return np.dtype(self.name)
        import ml_dtypes  # only here, since it can take half a second

        dtype: DType = np.dtype(getattr(ml_dtypes, self.name))
        return dtype

    @property
    def is_float(self) -> bool:
        return self.kind in (Kind.FLOAT, Kind.BFLOAT)

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        """Returns the lowest and the highest finite value. Those of an integer type are exact Python integers."""
        if self.kind is Kind.BOOL:
            return 0, 1
        if not self.is_float:
            return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        highest = float(self.finfo.max)
        return -highest, highest

    @property
    def finfo(self) -> Any:
        if self.is_in_numpy:
            return np.finfo(self.dtype)
        import ml_dtypes

        return ml_dtypes.finfo(self.dtype)  # type: ignore[no-untyped-call]


ELEMENT_TYPES = {
    element.name: element
    for element in (
        ElementType("bool", "bool", Kind.BOOL),
        ElementType("int8", "signed char", Kind.SIGNED),
        ElementType("int16", "short", Kind.SIGNED),
        ElementType("int32", "int", Kind.SIGNED),
        ElementType("int64", "long long", Kind.SIGNED),
        ElementType("uint8", "unsigned char", Kind.UNSIGNED),
        ElementType("uint16", "unsigned short", Kind.UNSIGNED),
        ElementType("uint32", "unsigned int", Kind.UNSIGNED),
        ElementType("uint64", "unsigned long long", Kind.UNSIGNED),
        ElementType("float16", "__half", Kind.FLOAT),
        ElementType("float32", "float", Kind.FLOAT),
        ElementType("float64", "double", Kind.FLOAT),
        ElementType("bfloat16", "__nv_bfloat16", Kind.BFLOAT, is_in_numpy=False),
        ElementType("float8_e4m3fn", "__nv_fp8_e4m3", Kind.FLOAT, is_in_numpy=False),
        ElementType("float8_e5m2", "__nv_fp8_e5m2", Kind.FLOAT, is_in_numpy=False),
    )
}


@functools.cache  # NumPy takes microseconds to spell a dtype's name, and every launch asks
def element_type(dtype: DType) -> ElementType:
    """Raises KeyError for a dtype that is not in the table."""
    return ELEMENT_TYPES[dtype.name]


@functools.cache
def is_float(dtype: DType) -> bool:
    """Use this in place of `dtype.kind == "f"`, which is false for bfloat16. It takes any dtype."""
    return dtype.kind == "f" or (dtype.name in ELEMENT_TYPES and element_type(dtype).is_float)


def supported_dtype(dtype: npt.DTypeLike) -> DType:
    """Returns the dtype in this machine's byte order. Raises ValueError if an operator's tensors cannot have it."""
    # NumPy knows the names of ml_dtypes' types only once that is imported.
    name = dtype if isinstance(dtype, str) and dtype in ELEMENT_TYPES else _name(dtype)
    if name not in ELEMENT_TYPES:
        raise ValueError(f"dtype {name} is not supported; use one of {', '.join(ELEMENT_TYPES)}")
    return ELEMENT_TYPES[name].dtype


def _name(dtype: npt.DTypeLike) -> str:
    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        return repr(dtype)
