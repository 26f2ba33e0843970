"""The `lt_measure` fixture records the memory and time of a block of any test."""

import gc
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType

import pytest

from lt_harness.children.linked import LinkedChild
from lt_harness.children.running import module_command
from lt_harness.devices.catalogue import has_nvidia_gpu
from lt_harness.measure import in_process
from lt_harness.measure.host import trim_heap
from lt_harness.model.allocations import VIRTUAL
from lt_harness.pytest_plugin.choices import choices
from lt_harness.results.record import Result, Status
from lt_harness.results.usage import record_usage
from lt_harness.run.workers.protocol import Mark
from lt_harness.units import MIB

_IDLE_OBSERVERS = pytest.StashKey[list[LinkedChild]]()
_SAMPLED = ("avg_mib", "max_mib", "baseline_mib", "memory_source", "samples", "timeline")
_NOT_WORTH_COLLECTING = MIB  # a search for garbage is slow


class MeasureFixture:
    def __init__(self, test: pytest.Function, results: list[Result]) -> None:
        self._test, self._results = test, results
        self._names: list[str] = []

    @contextmanager
    def __call__(self, name: str = "", *, device: str | None = None, max_mib: float | None = None) -> Iterator[Result]:
        """Yields the block's result, whose figures are there once it has ended.

        `name` tells a test's blocks apart. `device` is "cuda" or "cpu"; by default the GPU, if there is one.
        The test fails if memory rises by more than `max_mib` above its level at the start.
        """
        __tracebackhide__ = True
        if max_mib is not None and not max_mib >= 0:
            raise ValueError(f"lt_measure's max_mib is a number of MiB, 0 or more, not {max_mib}")
        result = self._blank_result(name, device or self._default_device())
        self._results.append(result)
        try:
            with self._measured(result):
                yield result
        except (pytest.skip.Exception, pytest.xfail.Exception) as reason:
            result.status, result.detail = Status.SKIPPED, str(reason)
            raise
        except BaseException as error:
            result.status, result.detail = Status.FAILED, f"{type(error).__name__}: {error}"
            raise
        rise = (result.peak_bytes or 0) / MIB if result.device == VIRTUAL else result.max_mib
        if max_mib is not None and (rise is None or rise > max_mib):
            found = "could not be measured" if rise is None else f"rose by {rise:,.1f} MiB"
            memory = {"cuda": "GPU", VIRTUAL: "tensor", "cpu": "host"}[result.device]
            result.status, result.detail = Status.FAILED, f"{memory} memory {found}, and the limit is {max_mib:,g} MiB"
            pytest.fail(result.detail)

    def _default_device(self) -> str:
        named = [device for device in choices(self._test.config)["devices"] if device != "sim"]
        if named:
            return str(named[0])
        return "cuda" if _is_virtual() or has_nvidia_gpu() else "cpu"

    def _blank_result(self, name: str, device: str) -> Result:
        if device not in ("cuda", "cpu"):
            raise ValueError(f"lt_measure's device is 'cuda' or 'cpu', not {device!r}")
        if device == "cuda" and _is_virtual():
            device = VIRTUAL
        elif device == "cuda" and not has_nvidia_gpu():
            raise ValueError("lt_measure was asked for cuda, but there is no NVIDIA GPU; use device='cpu' for the host")
        if name in self._names:
            raise ValueError(f"this test already has a block named {name!r}; give each its own, as lt_measure('step')")
        self._names.append(name)
        callspec = getattr(self._test, "callspec", None)
        build, case = "default", self._test.nodeid
        if callspec and "lt_build" in callspec.params:  # without the build in its name, the builds stand side by side
            build = callspec.params["lt_build"]
            others = f"-{callspec.id}-".replace(f"-{build}-", "-", 1)[1:-1]
            case = case.removesuffix(f"[{callspec.id}]") + (f"[{others}]" if others else "")
        result = Result(f"{case} {name}".strip(), self._test.originalname, build, device, 0, Status.PASSED)
        result.suite, result.reproduce = "pytest", shlex.join(["pytest", self._test.nodeid])
        return result

    @contextmanager
    def _measured(self, result: Result) -> Iterator[None]:
        if any(other.device == result.device == "cpu" and other.time_ms is None for other in self._results[:-1]):
            raise ValueError("lt_measure blocks cannot be nested on cpu, since a process has one high-water mark")
        with _counted(result), nullcontext() if result.device == VIRTUAL else observed(result, self._test.config):
            yield


def _is_virtual() -> bool:
    return in_process.tracker is not None and in_process.tracker.device == VIRTUAL


@contextmanager
def _counted(result: Result) -> Iterator[None]:
    """Add exact figures where something counts the GPU's tensors. NVML would take PyTorch's cache for held memory."""
    tracker, torch = in_process.tracker, sys.modules.get("torch")
    if tracker and tracker.device == result.device:
        scope = tracker.open()
        try:
            yield
        finally:
            record_usage(result, tracker.close(scope), judges_fit=False)
    elif result.device == "cuda" and torch and torch.cuda.is_initialized():
        before = _tensor_bytes(torch)
        yield
        result.held_bytes = max(0, _tensor_bytes(torch) - before)
    else:
        yield


def _tensor_bytes(torch: ModuleType) -> int:
    return sum(torch.cuda.memory_allocated(card) for card in range(torch.cuda.device_count()))


@contextmanager
def observed(result: Result, config: pytest.Config) -> Iterator[None]:
    """Sample this process's memory on the result's device, and put the figures and the time in it."""
    idle = config.stash.setdefault(_IDLE_OBSERVERS, [])
    if not idle:
        idle.append(LinkedChild(module_command("lt_harness.pytest_plugin.observer")))
        config.add_cleanup(idle[0].stop)
    observer = idle.pop()
    trim_heap()
    observer.link.send(result)
    observer.link.recv()
    started = time.perf_counter()
    try:
        yield
    finally:
        milliseconds = round(1000 * (time.perf_counter() - started), 3)
        observer.link.send(Mark.STOP)
        sampled = observer.link.recv()
        vars(result).update({name: getattr(sampled, name) for name in _SAMPLED})
        result.time_ms, result.times_ms = milliseconds, [milliseconds]
        result.held_bytes = _held_bytes(observer)
        if (result.held_bytes or 0) > _NOT_WORTH_COLLECTING:
            gc.collect()
            result.held_bytes = _held_bytes(observer)
        observer.link.send(None)
        idle.append(observer)


def _held_bytes(observer: LinkedChild) -> int | None:
    trim_heap()
    observer.link.send(Mark.LEVEL)
    held: int | None = observer.link.recv()
    return held
