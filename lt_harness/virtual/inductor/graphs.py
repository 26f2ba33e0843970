"""Has Inductor compile a graph with no card to time anything on, and says where a card's result could differ."""

import contextvars
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from lt_harness.model.generated import provenance_of
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.inductor import marks, profiles
from lt_harness.virtual.profiling import compiled_op, the_profiler

_OWN_SETTINGS = {
    # These choose by timing.
    "shape_padding": False,
    "benchmark_fusion": False,
    "benchmark_combo_kernel": False,
    "triton.multi_kernel": 0,
    "triton.autotune_at_compile_time": False,
    # These need a driver.
    "triton.cudagraphs": False,
    "cpp_wrapper": False,
    "bundle_triton_into_fx_graph_cache": False,
}
_PART_OF_THE_KEY = "aot_inductor.metadata"  # a setting that does nothing here but go into the caches' keys
_TUNED_PRODUCTS = "times matrix products, and may take a Triton template with fused neighbours where this took cuBLAS"
# What a card does under each setting, and the virtual GPU does not.
_ON_A_CARD = {
    "triton.cudagraphs": "replays CUDA graphs, whose pool and copies of the inputs hold more memory",
    "max_autotune": _TUNED_PRODUCTS,
    "max_autotune_gemm": _TUNED_PRODUCTS,
    "coordinate_descent_tuning": "searches for other tile sizes",
    "benchmark_fusion": "keeps only the fusions that it times as faster",
    "triton.multi_kernel": "times several kernels for each reduction",
}

_is_compiling = contextvars.ContextVar("is_compiling", default=False)


def install() -> None:
    patches.require(*(f"torch._inductor.config.{name}" for name in (*_OWN_SETTINGS, *_ON_A_CARD, _PART_OF_THE_KEY)))
    patches.wrap("torch._inductor.compile_fx.compile_fx", _compile)
    patches.replace({"torch._C._dynamo.guards._empty_strided_cuda": _empty_strided})
    if profiler := the_profiler():
        profiles.install(profiler)


def compile_in_this_process() -> None:
    patches.replace({"torch._inductor.async_compile.get_compile_threads": lambda: 1})


def choose_without_timing() -> None:
    patches.wrap("torch._inductor.select_algorithm.AlgorithmSelectorCache.__call__", _choose)


def _empty_strided(sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    token = compiled_op.set(provenance_of(sys._getframe(1)).operator)
    try:
        with torch._C.DisableTorchFunction():
            return torch.empty_strided(sizes, strides, dtype=dtype, device="cuda")
    finally:
        compiled_op.reset(token)


def _choose(choose: Callable[..., Any], cache: Any, name: str, choices: list[Any], *rest: Any, **options: Any) -> Any:
    """Takes the library's kernel if there is one, and otherwise the first template."""
    from_library = patches.find("torch._inductor.select_algorithm.ExternKernelCaller")
    return choose(
        cache, name, sorted(choices, key=lambda each: not isinstance(each, from_library))[:1], *rest, **options
    )


def _compile(compile_: Callable[..., Any], graph: Any, inputs: Sequence[Any], *rest: Any, **options: Any) -> Any:
    asked = options.get("config_patches") or {}
    is_ahead_of_time = patches.find("torch._inductor.virtualized.V").aot_compilation is True
    if _is_compiling.get() or is_ahead_of_time:  # it calls itself, once it has applied the settings
        return compile_(graph, inputs, *rest, **options)
    if _is_all_on_the_host(graph):
        return graph.forward  # building C++ for it would take seconds, and show nothing about the GPU
    differences = dict.fromkeys(_differences(asked))
    # Inductor's keys leave the lines out, and the code that it keeps has their marks.
    options["config_patches"] = {**asked, **_OWN_SETTINGS, _PART_OF_THE_KEY: {"lines": marks.digest_of_lines(graph)}}
    token = _is_compiling.set(True)
    try:
        compiled = compile_(graph, inputs, *rest, **options)
    finally:
        _is_compiling.reset(token)
    if not differences:
        return compiled

    @functools.wraps(compiled)
    def run(*arguments: Any) -> Any:
        for difference in differences:
            the_gpu().doubt(DoubtKind.NOT_TUNED, difference)
        return compiled(*arguments)

    return run


def _is_all_on_the_host(graph: Any) -> bool:
    values = [node.meta.get("example_value", node.meta.get("val")) for node in graph.graph.nodes]
    tensors = [each for each in torch.utils._pytree.tree_leaves(values) if isinstance(each, torch.Tensor)]
    return bool(tensors) and not any(tensor.is_cuda for tensor in tensors)


def _differences(asked: Mapping[str, Any]) -> Iterator[str]:
    for name, difference in _ON_A_CARD.items():
        if asked.get(name, patches.find(f"torch._inductor.config.{name}")):
            yield difference
