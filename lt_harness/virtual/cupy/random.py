"""cuRAND, and CuPy's precompiled `Generator`. NumPy draws the numbers, so they are not those that a card would draw."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from lt_harness.model.tensors import DType
from lt_harness.virtual import patches
from lt_harness.virtual.contents import FloatRange, Range
from lt_harness.virtual.cupy.closed import compute
from lt_harness.virtual.cupy.views import UNKNOWN, ArraySummary, ArrayView

_API = "cupy.random._generator_api"
_FLOATS: dict[str, DType] = {"": np.dtype("f4"), "Double": np.dtype("f8")}  # by the end of a function's name
_FRACTIONS = ArraySummary(FloatRange(0.0, 1 - 2.0**-24))
# The methods of `Generator` that launch precompiled kernels, with their parameters and the type of their result.
_DISTRIBUTIONS = {
    "beta": (("a", "b"), float),
    "binomial": (("n", "p"), int),
    "geometric": (("p",), int),
    "hypergeometric": (("ngood", "nbad", "nsample"), int),
    "logseries": (("p",), int),
    "poisson": (("lam",), int),
    "random": ((), float),
    "standard_exponential": ((), float),
    "standard_gamma": (("shape",), float),
    "standard_normal": ((), float),
}

_handles = itertools.count(1)
_streams: dict[int, np.random.Generator] = {}  # by cuRAND's handle, or by the address of a bit generator's state


def _fill(name: str, output: ArrayView, draw: Callable[..., Any], otherwise: ArraySummary = UNKNOWN) -> None:
    compute("cuRAND", name, output, [], lambda: draw(size=output.shape), otherwise)


def _create(method: int) -> int:
    _seed(handle := next(_handles), 0)
    return handle


def _seed(handle: int, seed: int) -> None:
    _streams[handle] = np.random.default_rng(int(seed))


def _fill_integers(stream: np.random.Generator, output: ArrayView, low: int, high: int) -> None:
    draw = functools.partial(stream.integers, low, high, dtype=output.dtype, endpoint=True)
    _fill("integers", output, draw, ArraySummary(Range(output.dtype, low, high)))


def _generate_bits(dtype: DType, handle: int, address: int, count: int) -> None:
    """The words may be halves of wider ones, so they have no range."""
    view = ArrayView.dense(address, dtype, count)
    _fill("bits", view, functools.partial(_streams[handle].integers, 0, 256**dtype.itemsize, dtype=dtype))


def _generate_uniform(dtype: DType, handle: int, address: int, count: int) -> None:
    """cuRAND leaves out 0, and not 1."""
    _fill(
        "uniform",
        ArrayView.dense(address, dtype, count),
        lambda size: 1 - _streams[handle].random(size, dtype),
        _FRACTIONS,
    )


def _generate(name: str, dtype: DType, handle: int, address: int, count: int, *parameters: float) -> None:
    _fill(name, ArrayView.dense(address, dtype, count), functools.partial(getattr(_streams[handle], name), *parameters))


CURAND: dict[str, Callable[..., Any]] = {
    "createGenerator": _create,
    "destroyGenerator": lambda handle: _streams.pop(handle, None),
    "getVersion": lambda: 10400,
    "setPseudoRandomGeneratorSeed": _seed,
    **dict.fromkeys(("setStream", "setGeneratorOffset", "setGeneratorOrdering"), lambda handle, value: None),
    "generate": functools.partial(_generate_bits, np.dtype("u4")),
    "generateLongLong": functools.partial(_generate_bits, np.dtype("u8")),
    "generatePoisson": functools.partial(_generate, "poisson", np.dtype("u4")),
    **{f"generateUniform{suffix}": functools.partial(_generate_uniform, dtype) for suffix, dtype in _FLOATS.items()},
    **{
        f"generate{name}{suffix}": functools.partial(_generate, name.lower(), dtype)
        for name in ("Normal", "LogNormal")
        for suffix, dtype in _FLOATS.items()
    },
}


def _shape(size: Any) -> tuple[int, ...]:
    return () if size is None else tuple(size) if np.iterable(size) else (size,)


def _interval(original: Callable[..., Any], state: Any, highest: Any, size: Any) -> Any:
    """CuPy draws bits and rejects some, in a loop that made-up values would decide."""
    if not np.isscalar(highest) or not 0 < int(highest) < 2**64:  # type: ignore[arg-type]
        return original(state, highest, size)
    result = cupy.empty(_shape(size), np.uint32 if int(highest) < 2**32 else np.uint64)  # type: ignore[arg-type]
    _fill_integers(_streams[state._generator], ArrayView.of(result), 0, int(highest))  # type: ignore[arg-type]
    return result


def _stream_of(generator: Any) -> np.random.Generator:
    return _streams[generator.bit_generator.state()]


def _raw(bits: Any, out: Any) -> None:
    _fill_integers(_streams[bits.state()], ArrayView.of(out), -(2**31), 2**31 - 1)


def _integers(
    generator: Any, low: int, high: int | None = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    low, high = (0, int(low)) if high is None else (int(low), int(high))
    np.random.default_rng(0).integers(low, high, dtype=dtype, endpoint=endpoint)  # raises what CuPy would
    result = cupy.empty(_shape(size), dtype)
    _fill_integers(_stream_of(generator), ArrayView.of(result), low, high - (not endpoint))
    return result


def _uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64) -> Any:
    low, high = cupy.asarray(low), cupy.asarray(high)
    fractions = generator.random(cupy.broadcast(low, high).shape if size is None else size, dtype)
    return (low + (high - low) * fractions).astype(dtype, copy=False)


def _draw(original: Callable[..., Any], generator: Any, *arguments: Any, **options: Any) -> Any:
    name = original.__name__
    bound = inspect.signature(original).bind(generator, *arguments, **options)
    bound.apply_defaults()
    names, kind = _DISTRIBUTIONS[name]
    size, out, dtype = (bound.arguments.get(each) for each in ("size", "out", "dtype"))
    parameters = [cupy.asarray(bound.arguments[each]) for each in names]
    if out is None:
        shape = np.broadcast_shapes(*(each.shape for each in parameters)) if size is None else _shape(size)
        out = cupy.empty(shape, dtype or kind)
    else:
        generator._check_output_array(dtype, size, out)
    keywords = {"dtype": np.float64 if out.dtype == np.float64 else np.float32} if name == "random" else {}
    draw = functools.partial(getattr(_stream_of(generator), name), size=out.shape, **keywords)
    otherwise = _FRACTIONS if name in ("random", "beta") else UNKNOWN
    compute("cuRAND", name, ArrayView.of(out), [ArrayView.of(each) for each in parameters], draw, otherwise)
    return out


def install() -> None:
    patches.wrap("cupy.random.RandomState._interval", _interval)
    patches.replace(
        {
            f"{_API}.init_curand": lambda kind, state, seed, size: _seed(state, seed),
            f"{_API}.random_raw": _raw,
            f"{_API}.Generator.integers": _integers,
            f"{_API}.Generator.uniform": _uniform,
        }
    )
    for name in _DISTRIBUTIONS:
        patches.wrap(f"{_API}.Generator.{name}", _draw)
