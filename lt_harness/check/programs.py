"""Runs a user's command on the virtual GPU, and gathers what its processes recorded."""

import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from lt_harness.children.resizing import size_variables
from lt_harness.children.running import NotStarted, run_child
from lt_harness.errors import CompileError, NotSupported, UsageError
from lt_harness.model.card_skips import OTHER_CARDS
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import Doubted, Launched, Record, WantsAnotherCard
from lt_harness.virtual import boot, journal
from lt_harness.virtual.cuda.programs import command_for

_NO_TEST_FAILED = (0, 5)  # pytest gives the second if it collected none


@dataclass(frozen=True)
class ProgramRun:
    name: str  # the command, as the user gave it
    status: int  # negative for a signal
    pid: int
    journals: dict[int, list[Record]]  # of every process that had the virtual GPU, by its pid
    unfinished: list[int]  # the pids of those that were still at work, or had been cut off in the middle of a record

    @property
    def records(self) -> list[Record]:
        return [record for records in self.journals.values() for record in records]

    def has(self, kind: type) -> bool:
        return any(isinstance(record, kind) for record in self.records)


def build_program(sources: Sequence[Path], include_dirs: Sequence[Path], defines: Sequence[str]) -> list[str]:
    """Build a CUDA program, and return the command that runs it. Raises NotSupported if it needs what sim lacks."""
    try:
        return command_for(sources, include_dirs, defines)
    except NotSupported:
        raise
    except CompileError as error:
        raise UsageError(
            f"{error}\nGive folders of headers with -I, macros with -D, and each source with --run."
        ) from None


def not_built(name: str, error: NotSupported) -> ProgramRun:
    return ProgramRun(name, 0, 0, {0: [Doubted(Doubt(DoubtKind.UNSUPPORTED, str(error)))]}, [])


def run_program(
    command: Sequence[str], name: str, gpu: GpuOptions, output_to_stderr: bool, sizes: dict[str, int]
) -> ProgramRun:
    """If no card was chosen, and tests launch nothing because they want another, they get the first that will do."""
    first = _run_once(command, name, gpu, output_to_stderr, sizes)
    is_skipped = not first.has(Launched) and first.has(WantsAnotherCard) and first.status in _NO_TEST_FAILED
    for card in OTHER_CARDS if is_skipped and not (gpu.card or gpu.arch) else ():
        print(f"The tests skip on {gpu.chosen_card.name}; trying --card {card}", file=sys.stderr)
        run = _run_once(command, name, gpu.on_card(card), output_to_stderr, sizes)
        if run.has(Launched):
            return replace(run, name=f"{name}, with --card {card}")
    return first


def _run_once(
    command: Sequence[str], name: str, gpu: GpuOptions, output_to_stderr: bool, sizes: dict[str, int]
) -> ProgramRun:
    with tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True) as folder:
        environment = boot.environment(os.environ | gpu.variables() | size_variables(sizes), Path(folder))
        try:  # a time limit that stops this command stops the program, and what it had found is still reported
            ended = run_child(command, environment, stdout=sys.stderr if output_to_stderr else None)
        except NotStarted as error:
            example = shlex.join(["python", *command] if command[0].endswith(".py") else ["python", "script.py"])
            raise UsageError(f"{error}; give a whole command, as in: lt-harness check -- {example}") from None
        return read_journals(name, ended.returncode, ended.pid, Path(folder))


def read_journals(name: str, status: int, first_pid: int, folder: Path) -> ProgramRun:
    """Raises UsageError if the virtual GPU could not start."""
    running = {int(file.stem) for file in folder.glob("*.jsonl") if _is_running(int(file.stem))}
    journals = journal.read(folder)
    unfinished = [each.pid for each in journals if each.is_cut_off or (each.records and each.pid in running)]
    return ProgramRun(name, status, first_pid, {each.pid: each.records for each in journals}, unfinished)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
