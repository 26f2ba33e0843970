"""Takes the place of Inductor's autotuner. It times nothing, and checks the other configurations at every call."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import triton
from triton.compiler import ASTSource
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.inductor import marks
from lt_harness.virtual.inductor.own_kernels import GeneratedKernel
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.triton.arguments import allocation_of
from lt_harness.virtual.triton.configurations import extremes
from lt_harness.virtual.triton.purposes import LaunchPurpose, launching_for

_HEURISTICS = "torch._inductor.runtime.triton_heuristics"
_TUNER = f"{_HEURISTICS}.CachingAutotuner"


def install() -> None:
    patches.require(f"{_TUNER}._create_compile_meta", f"{_HEURISTICS}.TritonCompileResult.make_launcher")
    patches.replace({f"{_TUNER}.precompile": lambda *arguments, **options: None, f"{_TUNER}.run": _run})


def _run(tuner: Any, *arguments: Any, stream: int, benchmark_run: bool = False, **keywords: Any) -> None:
    if "lt_harness_kernel" not in vars(tuner):
        tuner.lt_harness_kernel = _TunedKernel(tuner)
    tuner.lt_harness_kernel.launch(arguments, keywords | {"stream": stream})


class _TunedKernel:
    def __init__(self, tuner: Any) -> None:
        self._tuner, self._configs = tuner, list(tuner.configs)
        self._original = marks.original_of(tuner.fn)
        self._launcher = functools.cache(self._make_launcher)
        self._is_new = True

    def launch(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        usable = (number for number in range(len(self._configs)) if self._is_usable(number))
        chosen = next(usable, 0)
        for number in self._worth_trying(chosen, arguments):
            with (
                contextlib.suppress(CompileTimeAssertionFailure, OutOfResources),
                launching_for(role=LaunchPurpose.TRIAL, note=self._note(number), is_tuning=True),
            ):
                self._launcher(number)(*arguments, **keywords)
        if self._is_new and len(self._configs) > 1:  # as after a card's benchmarks
            self._tuner.reset_to_zero_args(*arguments)
        self._is_new = False
        with launching_for(note=self._note(chosen)):
            self._launcher(chosen)(*arguments, **keywords)

    def _is_usable(self, number: int) -> bool:
        with contextlib.suppress(CompileTimeAssertionFailure):
            return bool(self._launcher(number))
        return False

    def _worth_trying(self, chosen: int, arguments: Sequence[Any]) -> list[int]:
        """Inductor's own tilings differ only in where an index overflows, which takes a large tensor."""
        numbers: Sequence[int] = range(len(self._configs))
        if the_profiler():
            return []
        if not self._original:
            is_small = all(allocation.is_small for each in arguments if (allocation := allocation_of(each)))
            numbers = [] if is_small else extremes([config.kwargs for config in self._configs], self._is_usable)
        return [number for number in numbers if number != chosen]

    def _note(self, number: int) -> str:
        config = self._configs[number]
        settings = ", ".join(
            f"{name}={value}" for name, value in {**config.kwargs, "num_warps": config.num_warps}.items()
        )
        return f"with the autotune configuration {settings}" if len(self._configs) > 1 else ""

    def _make_launcher(self, number: int) -> Callable[..., None]:
        """Inductor's launcher works out the grid, and fills in the constants."""
        tuner, config = self._tuner, self._configs[number]
        if tuner.fn.is_gluon():
            the_gpu().unsupported("Gluon kernels")
            raise NotImplementedError("the virtual GPU does not support Gluon kernels")
        meta = tuner._create_compile_meta(config)
        source = ASTSource(self._original or tuner.fn, meta["signature"], meta["constants"])
        options = {"num_warps": config.num_warps, "num_stages": config.num_stages}
        if self._original:
            run = triton.compile(source, options=options).run
        else:
            run = GeneratedKernel(source, options, tuner.mutated_arg_names).run
        # The launcher would ask a VirtualKernel for its registers, which takes the real compiler.
        binary = SimpleNamespace(
            src=source,
            run=run,
            hash="00",
            shared=0,
            function=None,
            packed_metadata=None,
            metadata=SimpleNamespace(**options),
            launch_metadata=lambda *arguments: None,
            _init_handles=lambda: None,
        )
        result = patches.find(f"{_HEURISTICS}.TritonCompileResult")(binary, config, meta, tuner.inductor_meta)
        launcher: Callable[..., None] = result.make_launcher()
        return launcher
