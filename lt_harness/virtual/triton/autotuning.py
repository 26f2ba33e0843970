"""Checks every configuration of an autotuned kernel at every call, since a GPU might pick any of them."""

import functools
import math
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner

from lt_harness.virtual.triton.kernels import tuning


def install() -> None:
    tuned_run = Autotuner.run

    @functools.wraps(tuned_run)
    def run(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(tuner.configs) == 1:
            return tuned_run(tuner, *arguments, **keywords)
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        configs = tuner.prune_configs(keywords)
        usable = [config for config in configs if _compiles(tuner, config, arguments, keywords)] or configs
        chosen = usable[0]
        # Triton then picks that one, and still resets what it would after tuning. Its cache on disk must not learn it.
        tuner.cache_results = False
        tuner.cache.update(dict.fromkeys(tuner.cache, chosen))
        tuner._bench = lambda *_, config, **__: [1.0 if config is chosen else math.inf]
        tuner.prune_configs = lambda _: usable
        try:
            with tuning() as state:
                state.is_trial = True
                for config in usable[1:]:
                    state.note = _note(config)
                    _run_with(tuner, config, arguments, keywords)
                state.is_trial, state.note = False, _note(chosen)
                return tuned_run(tuner, *arguments, **keywords)
        finally:
            del tuner.prune_configs

    Autotuner.run = run


def _note(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps}
    return "with the autotune configuration " + ", ".join(f"{name}={value}" for name, value in settings.items())


def _run_with(tuner: Any, config: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    keywords = keywords | config.all_kwargs()
    if config.pre_hook:
        config.pre_hook(tuner.nargs | keywords)
    tuner.fn.run(*arguments, **keywords)


def _compiles(tuner: Any, config: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Triton passes over a configuration that a `tl.static_assert` rules out."""
    try:
        _run_with(tuner, config, arguments, keywords | {"warmup": True})
    except CompileTimeAssertionFailure:
        return False
    return True
