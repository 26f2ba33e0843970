"""Checks the configurations of an autotuned kernel at every call, since a GPU might pick any of them.

The tuner's own `run` then sees only the one that computes the results. So it times nothing, and has nothing to save.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from lt_harness.model.cards import WARP_SIZE
from lt_harness.model.launches import THREAD_LIMIT
from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.triton.configurations import count_distinct, extremes
from lt_harness.virtual.triton.front_end import SCHEDULING_OPTIONS
from lt_harness.virtual.triton.purposes import LaunchPurpose, TunedCall, current_purpose, launching_for

_AUTOTUNER = "triton.runtime.autotuner.Autotuner"
_lock = threading.RLock()  # another thread must not see a tuner with one configuration


def install() -> None:
    patches.require(f"{_AUTOTUNER}.prune_configs", "triton.runtime.autotuner.Config.all_kwargs")
    patches.wrap(f"{_AUTOTUNER}.run", _run)
    patches.replace({f"{_AUTOTUNER}.__init_subclass__": classmethod(_follow_subclass)})


def _follow_subclass(subclass: Any, /, **options: Any) -> None:
    """A library's tuner may have a `run` that never comes to Triton's, and a store of its own for the timings."""
    super(Autotuner, subclass).__init_subclass__(**options)
    run = vars(subclass).get("run")
    if isinstance(run, FunctionType) and {"super", "Autotuner"}.isdisjoint(run.__code__.co_names):
        subclass.run = functools.wraps(run)(lambda *arguments, **keywords: _run(run, *arguments, **keywords))


def _run(run: Callable[..., Any], tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with _lock:
        if len(tuner.configs) == 1:
            return run(tuner, *arguments, **keywords)
        call = _Tuning(tuner, arguments, keywords)
        chosen, *others = call.worth_checking()
        with launching_for(call=TunedCall(restored={*tuner.reset_to_zero, *tuner.restore_value})):
            if not keywords.get("warmup"):
                call.tune(chosen, others)
            with launching_for(note=_note(chosen)), _having_only(tuner, chosen):
                return run(tuner, *arguments, **keywords)


@contextlib.contextmanager
def _having_only(tuner: Any, config: Any) -> Iterator[None]:
    every, tuner.configs = tuner.configs, [config]
    try:
        yield
    finally:
        tuner.configs = every


class _Tuning:
    """One call of an autotuned kernel."""

    def __init__(self, tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._tuner, self._arguments, self._keywords = tuner, arguments, keywords
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        self._named = tuner.nargs | keywords
        self._configs = list(tuner.prune_configs(keywords))
        self._usable: dict[int, bool] = {}
        self._reads_scheduling = False

    def worth_checking(self) -> list[Any]:
        """Returns configurations, of which the first can run if any can."""
        configs = self._configs
        first = next((number for number in range(len(configs)) if self._is_usable(number)), None)
        if first is None:
            return configs[:1]
        if the_profiler():
            return [configs[first]]
        has_own_memory = current_purpose().runner is not None
        if the_gpu().launcher.effort is Effort.FULL and not has_own_memory:
            return configs[first:]
        settings = [self._settings(config) for config in configs[first:]]
        numbers = [0] if has_own_memory else extremes(settings, lambda number: self._is_usable(first + number))
        if (distinct := count_distinct(settings)) > len(numbers):
            code = self._tuner.base_fn.__code__
            what = (
                f"Only {len(numbers)} of the {distinct} tilings that the autotuner of {self._tuner.base_fn.__name__} "
                "may pick were tried; `lt-harness check` tries them all"
            )
            the_gpu().doubt(DoubtKind.NOT_CHECKED, what, Place(code.co_filename, code.co_firstlineno))
        return [configs[first + number] for number in numbers]

    def tune(self, chosen: Any, others: list[Any]) -> None:
        """Checks the others. On the first call with a key, also does to the arguments what a GPU's benchmarks do."""
        is_new = self._remember(chosen) and len(self._configs) > 1
        if others:
            self._try(chosen, LaunchPurpose.NOTICE, with_hooks=False)
        for config in others:
            with contextlib.suppress(CompileTimeAssertionFailure, OutOfResources):  # as Triton does
                self._try(config, LaunchPurpose.TRIAL, with_hooks=is_new)
        if is_new:
            if not current_purpose().runner:
                with contextlib.suppress(OutOfResources):  # the real launch reports it
                    self._try(chosen, LaunchPurpose.BENCHMARK, with_hooks=True)
            self._tuner.pre_hook(self._named | chosen.all_kwargs(), reset_only=True)

    def _remember(self, chosen: Any) -> bool:
        """Returns whether the key is new. Triton's has the arguments that the tuner names, and each tensor's dtype."""
        tuner = self._tuner
        given = {name: value for name, value in self._named.items() if name in tuner.arg_names}
        dtypes = [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
        key = (*(given[name] for name in tuner.keys if name in given), *dtypes)
        # A library's own cache may lie on disk.
        known = tuner.cache if type(tuner.cache) is dict else vars(tuner).setdefault("_lt_harness_keys", {})
        is_new = key not in known
        known[key] = chosen
        return is_new

    def _try(self, config: Any, role: LaunchPurpose, with_hooks: bool) -> None:
        named = self._named | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(named)
        if with_hooks:
            self._tuner.pre_hook(named)
        failure = None
        try:
            with launching_for(role=role, note=_note(config), is_tuning=True):
                self._tuner.fn.run(*self._arguments, **self._keywords | config.all_kwargs())
        except Exception as error:
            failure = error
            raise
        finally:
            if with_hooks:
                self._tuner.post_hook(named, exception=failure)

    def _is_usable(self, number: int) -> bool:
        """Triton passes over a configuration that a `tl.static_assert` rules out, or that has too many threads."""
        if number not in self._usable:
            config, self._usable[number] = self._configs[number], False
            if config.pre_hook:  # it may set the shape of a descriptor's block
                config.pre_hook(self._named | config.all_kwargs())
            keywords = self._keywords | config.all_kwargs() | {"warmup": True}
            with contextlib.suppress(CompileTimeAssertionFailure):
                kernel = self._tuner.fn.run(*self._arguments, **keywords)
                self._usable[number] = WARP_SIZE * config.num_warps <= THREAD_LIMIT
                self._reads_scheduling |= getattr(kernel, "reads_scheduling", True)  # a wrapper may hide the kernel
        return self._usable[number]

    def _settings(self, config: Any) -> dict[str, Any]:
        """Returns the settings that can change what the kernel computes."""
        options = [name for name in SCHEDULING_OPTIONS if self._reads_scheduling or name in self._tuner.arg_names]
        return {**config.kwargs, **{name: getattr(config, name) for name in options}}


def _note(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps}
    return "with the autotune configuration " + ", ".join(f"{name}={value}" for name, value in settings.items())
