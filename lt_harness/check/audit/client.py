"""Starts a server for trials, and talks to it."""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from lt_harness.check.audit.trials import Attempt, ServerSetup, Subject, Trial
from lt_harness.children.linked import LinkedChild
from lt_harness.children.running import describe_exit
from lt_harness.errors import UsageError
from lt_harness.model.places import shown
from lt_harness.virtual import boot, journal

_SERVER = "import sys; from lt_harness.check.audit.server import main; sys.exit(main())"
# A pool of threads does not survive a fork, and pytest's ids must be the same in every server.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
# Every launch takes and frees some megabytes, and new pages cost more than the launch.
_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
_IMPORT_ALLOWANCE = 10  # times the timeout, since an import may build an extension
_LOG_LINES = 12


class TrialServer:
    """`subjects` has what it collected, once `start` has returned."""

    def __init__(self, setup: ServerSetup, folder: Path) -> None:
        self.setup, self._folder = setup, folder
        self.subjects: dict[str, Subject] = {}
        self._scratch = Path(tempfile.mkdtemp(prefix="lt-harness-"))
        self._child: LinkedChild | None = None

    def start(self) -> None:
        """A file that stops the server as it is imported is left out, and the server starts again."""
        setup, lost = self.setup, []
        while isinstance(answer := self._collect(setup), Subject):
            lost.append(answer)
            tests = tuple(path for path in setup.tests if self._file_of(path) != self._file_of(answer.file))
            setup = replace(setup, tests=tests, ignored=(*setup.ignored, answer.file))
        self.subjects = {subject.name: subject for subject in (*lost, *answer)}

    def run(self, attempt: Attempt) -> Trial:
        try:
            self._pipe.send(attempt)
            trial: Trial = self._pipe.recv()
        except (EOFError, OSError):
            raise UsageError(f"the process that runs the tests is gone: {self._last_words()}") from None
        return replace(trial, strict=self.setup.gpu.strict)

    def kill(self) -> None:
        """Any thread may call this."""
        if self._child:
            self._child.kill()

    def stop(self) -> None:
        if self._child:
            self._child.stop()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _collect(self, setup: ServerSetup) -> list[Subject] | Subject:
        """Returns the subjects, or else the file that took the server down."""
        variables = dict(setup.variables) | setup.gpu.variables() | _ENVIRONMENT
        environment = boot.environment(os.environ | variables, self._scratch)
        with (self._scratch / "log").open("wb") as log:
            self._child = child = LinkedChild([sys.executable, "-c", _SERVER], environment, self._folder, log)
        self._pipe = child.link
        self._pipe.send(setup)
        file, seconds = None, _IMPORT_ALLOWANCE * setup.timeout
        try:
            while self._pipe.poll(seconds):
                message: Path | Subject | list[Subject] = self._pipe.recv()
                if isinstance(message, list):
                    return message
                if isinstance(message, Path):
                    file = str(shown(message))
                elif message.file not in setup.ignored:
                    child.stop()
                    return message
            reason = f"it was still being imported after {seconds:.0f} s"
        except (EOFError, ConnectionError):
            reason = f"{describe_exit(child.process.wait())} as it was imported"
        child.stop()
        journal.read(self._scratch)  # raises if the virtual GPU could not start
        if file is None or file in setup.ignored or child.process.returncode == pytest.ExitCode.USAGE_ERROR:
            raise UsageError(f"pytest cannot collect the tests:\n{self._last_words()}")
        return Subject(file, file, error=reason)

    def _file_of(self, test: str) -> Path:
        return (self._folder / test.partition("::")[0]).resolve()

    def _last_words(self) -> str:
        lines = (self._scratch / "log").read_text(errors="replace").strip().splitlines()
        return "\n".join(lines[-_LOG_LINES:])
