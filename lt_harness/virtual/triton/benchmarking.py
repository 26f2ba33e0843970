"""Takes the place of Triton's benchmarks. No time is known, so each calls its function once, and gives 1 ms."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import triton

from lt_harness.virtual import patches
from lt_harness.virtual.timings import made_up_milliseconds
from lt_harness.virtual.triton.purposes import launching_for

_BENCHMARKS = ("do_bench", "do_bench_cudagraph")
_NEWER_BENCHMARKS = ("do_bench_proton", "do_bench_cudagraph_proton")


def install() -> None:
    newer = [name for name in _NEWER_BENCHMARKS if patches.exists(f"triton.testing.{name}")]
    for name in (*_BENCHMARKS, *newer):
        patches.wrap(f"triton.testing.{name}", _run_once)


def _run_once(benchmark: Callable[..., Any], *arguments: Any, **keywords: Any) -> float | list[float]:
    given = inspect.signature(benchmark).bind(*arguments, **keywords).arguments
    for tensor in given.get("grad_to_none") or ():
        tensor.grad = None
    # Triton clears the card's cache with a large tensor, which counts towards the peak.
    driver = triton.runtime.driver.active
    flushing = None if "cudagraph" in benchmark.__name__ else driver.get_empty_cache_for_benchmark()
    with launching_for(is_tuning=True):
        given["fn"]()
    del flushing
    time = made_up_milliseconds("the time of a benchmark")
    quantiles: Sequence[float] | None = given.get("quantiles")
    if quantiles is None:
        return [time] if given.get("return_mode") == "all" else time
    return time if len(quantiles) == 1 else [time] * len(quantiles)
