"""Profiles one program and adds it to a run: a row for the host's memory, and one for any GPUs'."""

import fcntl
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.measure.gpus import CardsGrowthMeter, TreeOnGpusMeter, all_cards
from lt_harness.measure.nvml import NvmlUnavailable
from lt_harness.measure.process_tree import ProcessTreeMeter
from lt_harness.measure.watching import Ending, Watch, watch
from lt_harness.results.provenance import describe_machine
from lt_harness.results.record import Result, Status
from lt_harness.results.store import RUN_FILE, RunWriter, fresh_folder, load_run, runs_folder, writing_to

_FLAGS = {"command": "profile"}
_TIMELINE_POINTS = 400
_SIGNAL_BASE = 128  # a shell reports death by a signal as this plus its number


def profile(command: Sequence[str], case: str | None, build: str | None, out: Path | None) -> int:
    """Returns the program's exit status."""
    if shutil.which(command[0]) is None:
        raise UsageError(f"cannot run {command[0]!r}: there is no such executable; give the program after --")
    folder = out or (runs_folder(Path.cwd()) / "profile" if case or build else fresh_folder(Path.cwd(), "-profile"))
    try:
        cards, no_gpu = all_cards(), ""
    except NvmlUnavailable as reason:
        cards, no_gpu = {}, f"No GPU was measured ({reason}), so these figures are the host's."
    _prepare(folder, gpus=", ".join(cards.values()))

    tree = ProcessTreeMeter()
    host = Watch(tree)
    on_gpu = [Watch(TreeOnGpusMeter(list(cards), tree)), Watch(CardsGrowthMeter(list(cards)))] if cards else []
    ending = watch(command, [host, *on_gpu])
    host.trace.add_peak(ending.largest_process_bytes)

    blank = _result(command, case or shlex.join(command), build or "default", ending)
    results = [_with_figures(blank, "cpu", host)]
    if on_gpu:
        by_process, by_card = on_gpu
        # The driver may hide our processes, as in some containers; then only the card's total can tell.
        results.insert(0, _with_figures(blank, "cuda", by_process if by_process.trace.max_mib else by_card))
    with redirect_stdout(sys.stderr):  # standard output is the program's alone
        print(f"\n{no_gpu}\n" if no_gpu else "")
        _record(folder, results)
    return ending.status if ending.status >= 0 else _SIGNAL_BASE - ending.status


def _prepare(folder: Path, gpus: str) -> None:
    """Find out before the program runs, not after, whether its figures can be kept."""
    with _taking_turns(folder):
        if not (folder / RUN_FILE).exists():
            devices = ({"cuda": gpus} if gpus else {}) | {"cpu": describe_machine()["cpu"]}
            with RunWriter.create(folder, Path.cwd(), _FLAGS, devices):
                pass
        elif load_run(folder, figures_only=True).info.flags != _FLAGS:
            raise UsageError(f"{folder} holds a run of suites, which profile does not add to; choose another --out")


def _record(folder: Path, results: list[Result]) -> None:
    with _taking_turns(folder):
        with RunWriter.reopen(folder) as writer:
            name = (results[0].case, results[0].build)
            repeat = len({result.seed for result in writer.results if (result.case, result.build) == name})
            for result in results:
                writer.add(replace(result, seed=repeat))
        if repeat:
            print(
                f"This is repeat {repeat + 1} in this run, whose table shows the largest maximum; --out starts anew.\n"
            )
        # Only now: pandas would raise the floor under the kernel's count of the program's memory.
        from lt_harness.reports.run_report import publish

        publish(folder)


def _result(command: Sequence[str], case: str, build: str, ending: Ending) -> Result:
    milliseconds = round(1000 * ending.seconds, 1)
    result = Result(
        case, Path(command[0]).name, build, "", 0, Status.PASSED, time_ms=milliseconds, times_ms=[milliseconds]
    )
    if ending.status > 0:
        result.status, result.detail = Status.FAILED, f"the command exited with status {ending.status}"
    elif ending.status < 0:
        result.status, result.detail = (
            Status.CRASHED,
            f"the command ended on a signal: {signal.strsignal(-ending.status)}",
        )
    if ending.status:
        result.reproduce = shlex.join(command)
    return result


def _with_figures(result: Result, device: str, watched: Watch) -> Result:
    trace, result = watched.trace, replace(result, device=device)
    if len(trace):  # a program may end before its first sample
        result.avg_mib, result.max_mib, result.baseline_mib = round(trace.avg_mib, 2), round(trace.max_mib, 2), 0.0
        result.memory_source, result.samples = watched.meter.source, len(trace)
        result.timeline = trace.timeline(_TIMELINE_POINTS)
    return result


@contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    """Programs may be profiled into one run at the same time."""
    with writing_to(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
