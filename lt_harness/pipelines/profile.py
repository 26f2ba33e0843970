"""Profiles one program and adds it to a run: rows for the host and any GPUs or for the virtual GPU, and for tests."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.children.running import run_prepare
from lt_harness.errors import Exit, NotSupported, UsageError
from lt_harness.measure import in_process
from lt_harness.measure.gpus import CardsGrowthMeter, TreeOnGpusMeter, all_cards
from lt_harness.measure.nvml import NvmlCard, NvmlUnavailable
from lt_harness.measure.process_tree import ProcessTreeMeter
from lt_harness.measure.watching import Watch, watch
from lt_harness.model.allocations import VIRTUAL
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.pipelines.profile_gathering import NO_BUILD, PER_TEST, ProfileOutcome, gather, program_result
from lt_harness.results.provenance import describe_machine
from lt_harness.results.record import Result, Status, profile_exit_status
from lt_harness.results.store import RUN_FILE, RunWriter, fresh_folder, load_run, runs_folder, writing_to
from lt_harness.results.usage import record_usage

_FLAGS = {"command": "profile"}
_TIMELINE_POINTS = 400
_Beginning = Callable[[dict[str, str]], Path]  # makes the run's folder, given its devices
_SIGNAL_BASE = 128  # a shell reports death by a signal as this plus its number


@dataclass(frozen=True)
class ModelOptions:
    """What else is asked of the modelled card."""

    raises: bool = False  # it refuses what does not fit
    snapshot: Path | None = None  # a file for its allocator's history
    largest: str | None = None  # the name of a size


def profile(
    command: Sequence[str],
    case: str | None,
    build: str | None,
    out: Path | None,
    virtual: bool,
    gpu: GpuOptions,
    model: ModelOptions = ModelOptions(),
) -> int:
    """Returns the program's exit status or, where that is 0 on the virtual GPU, that of its results."""
    here = Path.cwd()

    def begin(devices: dict[str, str]) -> Path:
        """Makes the run's folder, once the program has been built."""
        with chdir(here):
            folder = out or (runs_folder(here) / "profile" if case or build else fresh_folder(here, "-profile"))
            _prepare(folder, devices)
        return folder

    try:
        folder, outcome, notice = (
            _profile_virtual(command, begin, gpu, model) if virtual else _profile_real(command, begin, gpu)
        )
    except NotSupported as error:
        print(f"There is no figure: the virtual GPU does not support {error}.", file=sys.stderr)
        return Exit.NO_VERDICT
    results = [replace(result, case=case or result.case) for result in outcome.programs] + outcome.tests
    results = [replace(result, build=build) if build and result.build == NO_BUILD else result for result in results]
    with redirect_stdout(sys.stderr):  # standard output is the program's alone
        print(f"\n{notice}\n" if notice else "")
        _record(folder, results)
    status = outcome.ending.status
    if not virtual or (status and not any(result.status is Status.INCONCLUSIVE for result in outcome.programs)):
        return status if status >= 0 else _SIGNAL_BASE - status
    return profile_exit_status(results)


def _require_program(command: Sequence[str]) -> None:
    if shutil.which(command[0]) is None:
        raise UsageError(f"cannot run {command[0]!r}: there is no such executable; give the program after --")


def _profile_virtual(
    command: Sequence[str], begin: _Beginning, gpu: GpuOptions, model: ModelOptions
) -> tuple[Path, ProfileOutcome, str]:
    """Returns the run's folder, and a notice for the user too."""
    # Only here: these would raise the floor under the kernel's count of a real program's memory.
    from lt_harness.pipelines.preparing import prepared
    from lt_harness.pipelines.profile_virtual import run_largest, run_virtual

    switches = {in_process.RAISING_VARIABLE: model.raises, in_process.SNAPSHOT_VARIABLE: model.snapshot}
    variables = gpu.variables() | {name: "1" if is_on else "" for name, is_on in switches.items()}
    with prepared(gpu) as copy:
        _require_program(command := [copy.moved(word) for word in command])
        folder = begin({VIRTUAL: f"a model of an {gpu.chosen_card.name}"})
        if model.largest and gpu.limit_bytes:
            outcome = copy.restored(run_largest(model.largest, command, gpu.limit_bytes, variables))
        else:
            outcome = copy.restored(run_virtual(command, gpu.limit_bytes, variables))
    return folder, outcome, _write_snapshot(outcome.snapshot, model.snapshot) if model.snapshot else ""


def _write_snapshot(snapshot: bytes, file: Path) -> str:
    if not snapshot:
        return "There is no snapshot, since no process that used the GPU came to its end."
    try:
        file.write_bytes(snapshot)
    except OSError as error:
        return f"The snapshot could not be written to {file}: {error.strerror}."
    return f"{file} has the modelled allocator's history; drop it on https://pytorch.org/memory_viz to see it."


def _profile_real(command: Sequence[str], begin: _Beginning, gpu: GpuOptions) -> tuple[Path, ProfileOutcome, str]:
    if gpu.prepare:
        run_prepare(gpu.prepare, os.environ)
    _require_program(command)
    cards, no_gpu = _find_cards()
    folder = begin(({"cuda": ", ".join(cards.values())} if cards else {}) | {"cpu": describe_machine()["cpu"]})
    with tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True) as scratch:
        return folder, _run_real(command, Path(scratch), list(cards)), no_gpu


def _find_cards() -> tuple[dict[NvmlCard, str], str]:
    try:
        return all_cards(), ""
    except NvmlUnavailable as reason:
        return {}, f"No GPU was measured ({reason}), so these figures are the host's. --virtual needs no GPU."


def _run_real(command: Sequence[str], scratch: Path, cards: list[NvmlCard]) -> ProfileOutcome:
    tree = ProcessTreeMeter()
    host = Watch(tree)
    on_gpu = [Watch(TreeOnGpusMeter(cards, tree)), Watch(CardsGrowthMeter(cards))] if cards else []
    environment = in_process.environment(os.environ, scratch, bool(cards), None)
    ending = watch(command, [host, *on_gpu], environment | (PER_TEST if cards else {}))
    host.trace.add_peak(ending.largest_process_bytes)

    gathered, blank = gather(scratch), program_result(command, ending)
    blank.time_ms = round(1000 * ending.seconds, 1)
    blank.times_ms = [blank.time_ms]
    programs = [replace(_with_figures(blank, "cpu", host), held_bytes=gathered.resident_bytes)]
    if on_gpu:
        by_process, by_card = on_gpu
        # The driver may hide our processes, as in some containers; then only the card's total can tell.
        programs.insert(0, _with_figures(blank, "cuda", by_process if by_process.trace.max_mib else by_card))
        if gathered.usage and not gathered.tests:  # the peak of a whole pytest run depends on the order of its tests
            record_usage(programs[0], gathered.usage)
    return ProfileOutcome(ending, programs, gathered.tests)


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
