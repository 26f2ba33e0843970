"""Intel MKL's vector maths as operators: its 32-bit-length interface where index_t is int32, else its 64-bit one."""

import ctypes
import functools
from collections.abc import Callable
from importlib import metadata

import numpy as np

import lt_harness as lt

FUNCTIONS = {"Exp": np.exp, "Ln": np.log, "Sqrt": np.sqrt, "Sin": np.sin, "Tanh": np.tanh}
PRECISIONS = {"float32": "s", "float64": "d"}
ILP64 = 1


@functools.cache
def load(name: str) -> ctypes.CDLL:
    try:
        files = metadata.files("mkl") or []
    except metadata.PackageNotFoundError:
        raise lt.UsageError("these operators need Intel's MKL, for x86-64: pip install mkl") from None
    return ctypes.CDLL(str(next(file for file in files if file.name.startswith(f"{name}.so")).locate()))


def interface(*, wide: bool, threads: int) -> ctypes.CDLL:
    """The dispatching library serves the 64-bit interface. Set to LP64, it refuses long vectors even by `_64` names."""
    dispatcher = load("libmkl_rt")
    dispatcher.MKL_Set_Interface_Layer(ILP64)
    dispatcher.MKL_Set_Dynamic(0)
    dispatcher.MKL_Set_Num_Threads(threads)  # also loads the layers that the 32-bit interface rests on
    return dispatcher if wide else load("libmkl_intel_lp64")


def declare(name: str, reference: Callable[[lt.Array], lt.Array]) -> lt.Operator[..., lt.Tensor]:
    def expect(x: lt.LazyArray, *, threads: int) -> lt.Expected:
        return lt.Expected(x.shape, lambda window: reference(x[window].astype(np.float64)), dtype=x.dtype)

    def host(dev: lt.Device, x: lt.Tensor, *, threads: int) -> lt.Tensor:
        if x.dtype.name not in PRECISIONS:
            raise ValueError(f"MKL's vector maths takes float32 or float64, not {x.dtype}")
        # In the int32 build, `empty` refuses a longer tensor. ctypes alone would cut the length without a word.
        y = dev.empty(x.shape, x.dtype)
        wide = dev.index_dtype == np.int64
        length = ctypes.c_int64 if wide else ctypes.c_int32

        def compute(source: lt.Array, target: lt.Array) -> None:
            function = getattr(interface(wide=wide, threads=threads), f"v{PRECISIONS[x.dtype.name]}{name}")
            function(length(source.size), source.ctypes, target.ctypes)

        dev.call_on_host(compute, x, y)
        return y

    return lt.operator(windowed=expect, name=f"mkl_{name.lower()}")(host)


OPERATORS = [declare(name, reference) for name, reference in FUNCTIONS.items()]
