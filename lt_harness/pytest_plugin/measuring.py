"""The `lt_measure` fixture records the memory and time of a block of any test."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe

import pytest

from lt_harness.devices.catalogue import has_nvidia_gpu
from lt_harness.measure.host import trim_heap
from lt_harness.pytest_plugin.choices import choices
from lt_harness.results.record import Result, Status
from lt_harness.run.workers.protocol import Mark

_IDLE_OBSERVERS = pytest.StashKey[list["_Observer"]]()


class _Observer:
    def __init__(self) -> None:
        self.link, their_end = Pipe()
        with their_end:
            command = [sys.executable, "-Pm", "lt_harness.pytest_plugin.observer", str(their_end.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[their_end.fileno()], start_new_session=True)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.link.close()


class Measure:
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
            with self._observed(result):
                yield result
        except (pytest.skip.Exception, pytest.xfail.Exception) as reason:
            result.status, result.detail = Status.SKIPPED, str(reason)
            raise
        except BaseException as error:
            result.status, result.detail = Status.FAILED, f"{type(error).__name__}: {error}"
            raise
        if max_mib is not None and (result.max_mib is None or result.max_mib > max_mib):
            found = "could not be measured" if result.max_mib is None else f"rose by {result.max_mib:,.1f} MiB"
            memory = "GPU" if result.device == "cuda" else "host"
            result.status, result.detail = Status.FAILED, f"{memory} memory {found}, and the limit is {max_mib:,g} MiB"
            pytest.fail(result.detail)

    def _default_device(self) -> str:
        named = [device for device in choices(self._test.config)["devices"] if device != "sim"]
        if named:
            return str(named[0])
        return "cuda" if has_nvidia_gpu() else "cpu"

    def _blank_result(self, name: str, device: str) -> Result:
        if device not in ("cuda", "cpu"):
            raise ValueError(f"lt_measure's device is 'cuda' or 'cpu', not {device!r}")
        if device == "cuda" and not has_nvidia_gpu():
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
    def _observed(self, result: Result) -> Iterator[None]:
        idle = self._test.config.stash.setdefault(_IDLE_OBSERVERS, [])
        if any(other.device == result.device == "cpu" and other.time_ms is None for other in self._results[:-1]):
            raise ValueError("lt_measure blocks cannot be nested on cpu, since a process has one high-water mark")
        if not idle:
            idle.append(_Observer())
            self._test.config.add_cleanup(idle[0].stop)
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
            vars(result).update(vars(observer.link.recv()), time_ms=milliseconds, times_ms=[milliseconds])
            idle.append(observer)
