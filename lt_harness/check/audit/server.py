"""The process that imports the tests once, on the virtual GPU, and forks a child for each test's trials.

A child keeps its compiled kernels from one trial to the next. If it hangs, crashes or eats memory, it is killed, and
what it had launched until then is still in its journal.
"""

import contextlib
import dataclasses
import functools
import gc
import os
import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import psutil
import pytest

from lt_harness.check.audit.launch_trials import launch_file_subject, run_launch_file
from lt_harness.check.audit.pytest_trials import PytestTrials
from lt_harness.check.audit.scripts import Script
from lt_harness.check.audit.sizes.pacing import Precedent
from lt_harness.check.audit.trials import Attempt, Ending, ServerSetup, Subject, Trial
from lt_harness.children.running import describe_exit, die_with_parent
from lt_harness.model.places import Place, shown
from lt_harness.sim import load_engine
from lt_harness.units import format_bytes
from lt_harness.verdicts.doubts import Doubt
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.records import (
    Record,
)
from lt_harness.virtual import boot, journal
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # compiling a kernel makes very many, and little garbage
_POLL_SECONDS = 0.05
_CHILDREN_SECONDS = 1  # between looks at the processes that a test has started, which are slow
_WALL_ALLOWANCE = 20  # times the timeout, for a test that waits for its compilers or for a core

_Runner = Callable[[Attempt, Precedent], Trial]


class _Child:
    def __init__(self, subject: str, run: _Runner, inherited: Connection) -> None:
        self.subject = subject
        self._pipe, theirs = Pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about libraries' idle threads
            pid = os.fork()
        if pid == 0:
            inherited.close()
            self._pipe.close()
            _answer_attempts(theirs, run)
        theirs.close()
        self._process = psutil.Process(pid)
        self._bytes_at_start = psutil.Process().memory_info().rss

    def run(self, attempt: Attempt, setup: ServerSetup, precedents: dict[str, Precedent]) -> Trial:
        """The server keeps what each row has shown, so that it outlasts a child."""
        started, cpu_at_start = time.monotonic(), self._cpu_seconds()
        looked_at, childrens_bytes, idle = started, 0, 0.0
        self._pipe.send((attempt, precedents.get(attempt.row, Precedent())))
        while not self._pipe.poll(_POLL_SECONDS):
            now, working = time.monotonic(), self._cpu_seconds() - cpu_at_start
            if now - looked_at > _CHILDREN_SECONDS:
                idle += 0 if self._is_busy() else now - looked_at
                looked_at, childrens_bytes = now, self._childrens_bytes()
            if self._process.memory_info().rss - self._bytes_at_start + childrens_bytes > setup.host_bytes:
                return Trial(Ending.OUT_OF_MEMORY, f"it took over {format_bytes(setup.host_bytes)} of host memory")
            if attempt.cpu_seconds and working > attempt.cpu_seconds:
                reason = f"it was still at work after {attempt.cpu_seconds:.0f} s"
                return Trial(Ending.TIMED_OUT, reason, cpu_seconds=attempt.cpu_seconds)
            # Waiting for a core does not count, so that a loaded machine gives the same answer.
            if working + idle > setup.timeout or now - started > _WALL_ALLOWANCE * setup.timeout:
                return Trial(Ending.TIMED_OUT, f"it had not ended after {setup.timeout:.0f} s; --timeout allows more")
        try:
            answer: tuple[Trial, Precedent] = self._pipe.recv()
        except (EOFError, ConnectionError):
            return Trial(Ending.CRASHED, describe_exit(self.stop()))
        trial, precedents[attempt.row] = answer
        return dataclasses.replace(trial, cpu_seconds=self._cpu_seconds() - cpu_at_start)

    def stop(self) -> int:
        """Returns its exit status."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (*self._process.children(recursive=True), self._process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self._pipe.close()
        return int(self._process.wait() or 0)

    def _cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return times.user + times.system

    def _is_busy(self) -> bool:
        """Says whether it, or a compiler that it has started, is running or waits for a core or the disk."""
        with contextlib.suppress(psutil.NoSuchProcess):
            compilers = (child for child in self._children() if not _is_python(child))
            busy = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            return any(process.status() in busy for process in (self._process, *compilers))
        return True

    def _childrens_bytes(self) -> int:
        """Compilers do not count, since a first build of an extension may take much."""
        with contextlib.suppress(psutil.Error):
            return sum(child.memory_full_info().pss for child in self._children() if _is_python(child))
        return 0

    def _children(self) -> list[psutil.Process]:
        return self._process.children(recursive=True)


def _is_python(process: psutil.Process) -> bool:
    return process.exe() == psutil.Process().exe()


def _answer_attempts(pipe: Connection, run: _Runner) -> NoReturn:
    try:
        die_with_parent()
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        memory, kept_bytes = the_gpu().memory, 0
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        while True:
            attempt, precedent = pipe.recv()
            for generation in (1, 2):  # the last trial's tensors must not count towards this one's bytes
                if memory.allocated_bytes != kept_bytes:
                    gc.collect(generation)
            kept_bytes = memory.allocated_bytes
            if not kept_bytes:
                gc.freeze()  # what is left is mostly compiled kernels, which later collections need not go through
            the_gpu().set_effort(Effort.FAULTS_ONLY if attempt.is_quick else Effort.MODEST)
            try:
                trial = run(attempt, precedent)
            except (Exception, KeyboardInterrupt) as error:
                trial = Trial(Ending.CRASHED, f"{type(error).__name__}: {error}")
            pipe.send((trial, precedent))
    finally:
        os._exit(1)


class _Server:
    def __init__(self, client: Connection) -> None:
        self._client = client
        self._setup: ServerSetup = client.recv()
        self._pytest = PytestTrials(client.send, self._serve)
        self._script = Script(self._setup.script) if self._setup.script else None

    def run(self) -> int:
        """Tells the client of each file as it begins to collect it, then of the subjects, and then answers attempts."""
        setup = self._setup
        if not setup.tests:
            self._serve([self._script.subject()] if self._script else [])
            return 0
        options = ["-k", setup.expression, "--capture=no", "--tb=no", "-p", f"no:{boot.PYTEST_PLUGIN}"]
        options += ["-o", f"cache_dir={journal.FOLDER}/cache", *(f"--ignore={file}" for file in setup.ignored)]
        status = pytest.main([*options, "--", *setup.tests], [self._pytest])
        if status == pytest.ExitCode.USAGE_ERROR and self._pytest.uncollected:
            self._client.send(self._pytest.uncollected[-1])  # pytest gives up on an id whose file it cannot import
        return status

    def _serve(self, tests: list[Subject]) -> None:
        load_engine()
        launch_files = [launch_file_subject(Path(file), self._setup.gpu) for file in self._setup.launch_files]
        _take_records()
        self._client.send([*tests, *launch_files])
        child = None
        precedents: dict[str, Precedent] = {}
        with contextlib.suppress(EOFError):
            while attempt := self._client.recv():
                if child and child.subject != attempt.subject:
                    child.stop()
                    child = None
                child = child or self._fork(attempt)
                trial = child.run(attempt, self._setup, precedents)
                if trial.ending.is_costly:
                    child.stop()
                    child = None
                records = _portable((*trial.records, *_take_records()))
                self._client.send(dataclasses.replace(trial, records=records))

    def _fork(self, attempt: Attempt) -> _Child:
        if attempt.subject in self._setup.launch_files:
            return _Child(attempt.subject, functools.partial(run_launch_file, self._setup.gpu), self._client)
        if not self._script:
            self._pytest.prepare(attempt)
        gc.freeze()  # or else the collector would touch, and so copy, every page that the child shares
        try:
            return _Child(attempt.subject, (self._script or self._pytest).run, self._client)
        finally:
            gc.unfreeze()


def _take_records() -> list[Record]:
    """Empty the journals, which include those of any process that the test started."""
    return [record for each in journal.read(Path(journal.FOLDER), remove=True) for record in each.records]


def _portable(value: Any) -> Any:
    """Makes the places within a value relative to the project, which may lie elsewhere on another machine."""
    if isinstance(value, Place):
        return dataclasses.replace(value, file=_in_project(value.file), caller=_portable(value.caller))
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(
            value, **{name: _portable(getattr(value, name)) for name in value.__struct_fields__}
        )
    if isinstance(value, Finding | Doubt):
        return dataclasses.replace(value, place=_portable(value.place))
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_portable, value))
    return value


@functools.cache
def _in_project(file: str) -> str:
    return str(shown(Path(file).resolve()))


def main() -> int:
    die_with_parent()
    return _Server(Connection(int(sys.argv.pop()))).run()
