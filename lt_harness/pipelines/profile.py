"""Profiles one program and adds it to a run: rows for the host and any GPUs or for the virtual GPU, and for tests."""

import fcntl
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lt_harness.children.running import run_prepare
from lt_harness.errors import Exit, NotSupported, UsageError
from lt_harness.measure import in_process
from lt_harness.measure.gpus import CardsGrowthMeter, TreeOnGpusMeter, all_cards
from lt_harness.measure.nvml import NvmlCard, NvmlUnavailable
from lt_harness.measure.process_tree import ProcessTreeMeter
from lt_harness.measure.watching import Ending, Watch, watch
from lt_harness.model.allocations import VIRTUAL
from lt_harness.model.cards import Card
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.pipelines.profile_gathering import gather, keep_snapshot
from lt_harness.results.provenance import describe_machine
from lt_harness.results.record import FAILURES, Result, Status, profile_exit_status
from lt_harness.results.store import RUN_FILE, RunWriter, fresh_folder, load_run, runs_folder, writing_to
from lt_harness.results.usage import record_usage

_FLAGS = {"command": "profile"}
_TIMELINE_POINTS = 400
_SIGNAL_BASE = 128  # a shell reports death by a signal as this plus its number
_TESTS_FAILED = 1  # pytest's exit status
_PER_TEST = {"LT_HARNESS_PROFILE_TESTS": "1"}  # asks the pytest plugin for a result for each test
_NO_BUILD = "default"


class _Outcome(NamedTuple):
    ending: Ending
    programs: list[Result]  # of the whole program, on each device
    tests: list[Result]


def profile(
    command: Sequence[str],
    case: str | None,
    build: str | None,
    out: Path | None,
    virtual: bool,
    gpu: GpuOptions,
    raises: bool = False,
    snapshot: Path | None = None,
) -> int:
    """Returns the program's exit status or, where that is 0 on the virtual GPU, that of its results.

    `raises` has the virtual GPU refuse what does not fit, and `snapshot` is a file for its allocator's history.
    """
    with ExitStack() as built:
        try:
            variables = _build(gpu, virtual, built)
        except NotSupported as error:
            print(f"There is no figure: the virtual GPU does not support {error}.", file=sys.stderr)
            return Exit.NO_VERDICT
        switches = {in_process.RAISING_VARIABLE: raises, in_process.SNAPSHOT_VARIABLE: snapshot}
        variables |= {name: "1" if is_on else "" for name, is_on in switches.items()}
        return _profile_built(command, case, build, out, gpu if virtual else None, variables, snapshot)


def _build(gpu: GpuOptions, virtual: bool, built: ExitStack) -> dict[str, str]:
    """Runs --prepare and --setup, and returns the variables that the program is to get."""
    if not virtual:
        if gpu.prepare:
            run_prepare(gpu.prepare, os.environ)
        return {}
    from lt_harness.check.programs import built_extensions, prepare  # only here, as in _run_virtual

    prepare(gpu)
    return built.enter_context(built_extensions(gpu))


def _profile_built(
    command: Sequence[str],
    case: str | None,
    build: str | None,
    out: Path | None,
    gpu: GpuOptions | None,
    variables: dict[str, str],
    snapshot: Path | None,
) -> int:
    """`gpu` is None for the real machine."""
    if shutil.which(command[0]) is None:
        raise UsageError(f"cannot run {command[0]!r}: there is no such executable; give the program after --")
    folder = out or (runs_folder(Path.cwd()) / "profile" if case or build else fresh_folder(Path.cwd(), "-profile"))
    cards, no_gpu = ({}, "") if gpu else _find_cards()
    gpus = {"cuda": ", ".join(cards.values())} if cards else {}
    _prepare(
        folder, {VIRTUAL: _virtual_hardware(gpu.chosen_card)} if gpu else gpus | {"cpu": describe_machine()["cpu"]}
    )

    with tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True) as scratch:
        if gpu:
            ending, programs, tests = _run_virtual(command, Path(scratch), gpu.limit_bytes, variables)
        else:
            ending, programs, tests = _run_real(command, Path(scratch), list(cards))
        kept = keep_snapshot(Path(scratch), snapshot) if snapshot else ""
    results = [replace(result, case=case or result.case) for result in programs] + tests
    results = [replace(result, build=build) if build and result.build == _NO_BUILD else result for result in results]
    with redirect_stdout(sys.stderr):  # standard output is the program's alone
        print(f"\n{no_gpu or kept}\n" if no_gpu or kept else "")
        _record(folder, results)
    is_unsettled = bool(gpu) and any(result.status is Status.INCONCLUSIVE for result in programs)
    if (ending.status and not is_unsettled) or not gpu:
        return ending.status if ending.status >= 0 else _SIGNAL_BASE - ending.status
    return profile_exit_status(results)


def _virtual_hardware(card: Card) -> str:
    return f"a model of an {card.name}"


def _find_cards() -> tuple[dict[NvmlCard, str], str]:
    try:
        return all_cards(), ""
    except NvmlUnavailable as reason:
        return {}, f"No GPU was measured ({reason}), so these figures are the host's. --virtual needs no GPU."


def _run_real(command: Sequence[str], scratch: Path, cards: list[NvmlCard]) -> _Outcome:
    tree = ProcessTreeMeter()
    host = Watch(tree)
    on_gpu = [Watch(TreeOnGpusMeter(cards, tree)), Watch(CardsGrowthMeter(cards))] if cards else []
    environment = in_process.environment(os.environ, scratch, bool(cards), None)
    ending = watch(command, [host, *on_gpu], environment | (_PER_TEST if cards else {}))
    host.trace.add_peak(ending.largest_process_bytes)

    gathered, blank = gather(scratch), _result(command, ending)
    blank.time_ms = round(1000 * ending.seconds, 1)
    blank.times_ms = [blank.time_ms]
    programs = [replace(_with_figures(blank, "cpu", host), held_bytes=gathered.resident_bytes)]
    if on_gpu:
        by_process, by_card = on_gpu
        # The driver may hide our processes, as in some containers; then only the card's total can tell.
        programs.insert(0, _with_figures(blank, "cuda", by_process if by_process.trace.max_mib else by_card))
        if gathered.usage and not gathered.tests:  # the peak of a whole pytest run depends on the order of its tests
            record_usage(programs[0], gathered.usage)
    return _Outcome(ending, programs, gathered.tests)


def _run_virtual(command: Sequence[str], scratch: Path, limit: int | None, variables: dict[str, str]) -> _Outcome:
    # Only here: these would raise the floor under the kernel's count of a real program's memory.
    from lt_harness.check.programs import read_journals
    from lt_harness.verdicts.doubts import Cost, DoubtKind
    from lt_harness.verdicts.judge import Judge
    from lt_harness.virtual import boot

    journals = scratch / "journals"
    journals.mkdir()
    environment = boot.environment(in_process.environment(os.environ | variables, scratch, False, limit), journals)
    environment |= _PER_TEST
    environment["PYTEST_PLUGINS"] += ",lt_harness.pytest_plugin.per_test"  # even where pytest loads none by itself
    ending = watch(command, [], environment)
    records = read_journals(shlex.join(command), ending.status, 0, journals).records

    gathered, program = gather(scratch), replace(_result(command, ending), device=VIRTUAL)
    if gathered.tests:
        has_failed_test = any(test.status in FAILURES for test in gathered.tests)
        is_explained = ending.status == 0 or (ending.status == _TESTS_FAILED and has_failed_test)
        return _Outcome(ending, [] if is_explained else [program], gathered.tests)
    for doubt in Judge(records).doubts:
        # A program that fails after such a doubt may have been sent a way that it would never take on a GPU.
        if doubt.kind is DoubtKind.UNSUPPORTED or (ending.status > 0 and doubt.costs(Cost.UPPER_BOUND)):
            program.detail = " ".join(filter(None, [doubt.sentence(), program.detail and f"Then {program.detail}."]))
            program.status = Status.INCONCLUSIVE
            break
    if gathered.usage:
        record_usage(program, gathered.usage)
    elif program.status is Status.PASSED:
        program.detail = "It allocated nothing on the virtual GPU; see that it is Python and asks for the cuda device."
    if program.status is Status.PASSED and program.peak_bytes is None:
        program.status = Status.INCONCLUSIVE
    return _Outcome(ending, [program], [])


def _prepare(folder: Path, devices: dict[str, str]) -> None:
    """Find out before the program runs, not after, whether its figures can be kept."""
    with _taking_turns(folder):
        if not (folder / RUN_FILE).exists():
            with RunWriter.create(folder, Path.cwd(), _FLAGS, devices):
                pass
        elif (info := load_run(folder, figures_only=True).info).flags != _FLAGS:
            raise UsageError(f"{folder} holds a run of suites, which profile does not add to; choose another --out")
        elif not devices.keys() <= info.devices.keys():
            with RunWriter.reopen(folder) as writer:
                writer.info.devices = devices | info.devices


def _record(folder: Path, results: list[Result]) -> None:
    with _taking_turns(folder):
        with RunWriter.reopen(folder) as writer:
            earlier = Counter((result.case, result.build, result.device) for result in writer.results)
            results = [replace(result, seed=earlier[result.case, result.build, result.device]) for result in results]
            writer.add(*results)
        if repeat := results[0].seed:
            print(
                f"This is repeat {repeat + 1} in this run, whose table shows the largest maximum; --out starts anew.\n"
            )
        # Only now: pandas would raise the floor under the kernel's count of the program's memory.
        from lt_harness.reports.run_report import publish

        publish(folder)


def _result(command: Sequence[str], ending: Ending) -> Result:
    result = Result(shlex.join(command), Path(command[0]).name, _NO_BUILD, "", 0, Status.PASSED)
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
