"""Starts a worker process, gives it jobs, watches it and stops it."""

import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lt_harness.children.linked import LinkedChild
from lt_harness.errors import UsageError
from lt_harness.measure import nvml
from lt_harness.measure.host import ResidentSetMeter
from lt_harness.measure.meter import Meter
from lt_harness.model.frames import is_project_file
from lt_harness.model.places import shown
from lt_harness.results.record import Status
from lt_harness.run.workers.memory_recorder import MemoryRecorder
from lt_harness.run.workers.protocol import Done, Hold, Job, Mark, Phase, Ready
from lt_harness.units import MIB

_MAIN_MODULE = "lt_harness.run.workers.worker_main"
_START_SECONDS = 180
_DRIFT_BYTES = 16 * MIB
_OUTPUT_LIMIT = 64 * 1024  # per case
# One heap, which malloc_trim can shrink, and which keeps verification's arrays from being mapped again and again.
_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": str(32 * MIB), "MALLOC_TRIM_THRESHOLD_": str(256 * MIB)}
# NumPy would ask for huge pages on that heap, and the resident set would then move in steps of 2 MiB.
_MALLOC["NUMPY_MADVISE_HUGEPAGE"] = "0"
_GONE = (EOFError, BrokenPipeError, ConnectionResetError)


class DeviceUnavailable(UsageError):
    def __init__(self, device: str, reason: str) -> None:
        super().__init__(device, reason)
        self.device, self.reason = device, reason

    def __str__(self) -> str:
        return f"the {self.device} device is not available: {self.reason}"


def _environment(device: str, gpu: str | None) -> dict[str, str]:
    environment = os.environ | _MALLOC | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    if device != "cpu":  # then BLAS serves only references, which have threads of their own for it to fight with
        environment.setdefault("OPENBLAS_NUM_THREADS", "1")
    return environment


class Worker:
    def __init__(self, device: str, gpu: str | None = None) -> None:
        """It dies with the thread that starts it. `gpu` is the only one that it will see."""
        self._output = tempfile.TemporaryFile(mode="a+b", buffering=0)  # noqa: SIM115 - it lives as long as the worker
        command = [sys.executable, "-Pum", _MAIN_MODULE, str(os.getpid()), device]
        self._child = LinkedChild(command, _environment(device, gpu), output=self._output)
        self._link, self._process = self._child.link, self._child.process
        self.unmeasured: str | None = None  # why there are no memory figures, on a device that has memory
        try:
            self.ready = self._await_ready(device)
            self.meter = self._find_meter()
            self._first_level = self.meter.read() if self.meter else None
        except BaseException:
            self.stop()
            raise

    @property
    def has_drifted(self) -> bool:
        """Return whether earlier cases have left it heavier than a fresh one, as CUDA's local memory does for good."""
        level = self.meter.read() if self.meter and self.meter.per_process else None
        return level is not None and self._first_level is not None and level - self._first_level > _DRIFT_BYTES

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job) -> Done:
        recorder = MemoryRecorder(self.meter)
        phase = Phase("starting", _START_SECONDS)
        deadline = time.monotonic() + phase.seconds
        try:
            self._link.send(job)
            while (left := deadline - time.monotonic()) > 0:
                if not self._has_message(min(left, recorder.interval or 1)):
                    if not self.is_alive:  # a child of its own may be keeping the link open
                        raise EOFError
                    recorder.sample()
                    continue
                match self._link.recv():
                    case Phase() as phase:
                        deadline = time.monotonic() + phase.seconds
                    case Mark() as mark:
                        self._link.send(recorder.answer(mark))
                    case Done() as done:
                        recorder.record(done.result)
                        sys.stderr.write(self._take_output())
                        return done
                    case UsageError() as error:
                        raise error
        except _GONE:
            return Done(
                job.result(Status.CRASHED, f"{self._how_it_died()} while {phase.doing}{self._where_and_output()}"),
                needs_new_worker=True,
            )
        self._process.send_signal(signal.SIGABRT)  # makes it print where it is
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        detail = f"no answer in {phase.seconds:.3g} s while {phase.doing}{self._where_and_output()}"
        return Done(
            job.result(Status.TIMEOUT, f"{detail}. If it is only slow, raise --timeout."), needs_new_worker=True
        )

    def kill(self) -> None:
        """Any thread may call this. The one that is in `run` sees a crash."""
        self._process.kill()

    def stop(self) -> None:
        self._child.stop()
        self._output.close()

    def _has_message(self, seconds: float) -> bool:
        watch = select.poll()
        watch.register(self._link, select.POLLIN)
        return bool(watch.poll(seconds * 1000))

    def _await_ready(self, device: str) -> Ready:
        try:
            answer = self._link.recv() if self._has_message(_START_SECONDS) else f"no answer in {_START_SECONDS} s"
        except _GONE:
            answer = f"{self._how_it_died()}{self._where_and_output()}"
        if not isinstance(answer, Ready):
            raise DeviceUnavailable(device, str(answer))
        return answer

    def _find_meter(self) -> Meter | None:
        if not self.ready.gpu:
            return ResidentSetMeter(self._process.pid) if self.ready.sampled else None
        try:
            card = nvml.NvmlCard.find(self.ready.gpu.pci_bus_id, self.ready.gpu.uuid)
            return nvml.attach(card, self._process.pid, self._hold)
        except nvml.NvmlUnavailable as reason:
            self.unmeasured = str(reason)
            return None

    @contextmanager
    def _hold(self, nbytes: int) -> Iterator[None]:
        self._link.send(Hold(nbytes))
        self._link.recv()
        yield
        self._link.send(Hold(0))
        self._link.recv()

    def _how_it_died(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)  # unmapping many GiB takes a while
        code = self._process.returncode
        if code == -signal.SIGKILL:
            return "the worker was killed (SIGKILL, as when memory runs out)"
        if code is not None and code < 0:
            return f"the worker died of signal {-code} ({signal.strsignal(-code)})"
        return f"the worker exited with status {code}"

    def _where_and_output(self) -> str:
        """Return the user's line in faulthandler's dump, and whatever was printed before it."""
        printed, _, dump = self._take_output().partition("Fatal Python error")
        frames = [frame for frame in re.findall(r'File "(.+)", line (\d+)', dump) if is_project_file(frame[0])]
        words = f", at {shown(Path(frames[0][0]))}:{frames[0][1]}" if frames else ""
        return "\n".join([words, *printed.strip().splitlines()[-5:]])

    def _take_output(self) -> str:
        if not (size := os.fstat(self._output.fileno()).st_size):
            return ""
        text = os.pread(self._output.fileno(), _OUTPUT_LIMIT, max(0, size - _OUTPUT_LIMIT)).decode(errors="replace")
        self._output.truncate(0)
        self._output.seek(0)
        return text
