"""Grows the tests of one revision, and keeps the log from which an audit is resumed."""

import shlex
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

import msgspec

from lt_harness.check.audit.accepted import AcceptedFile
from lt_harness.check.audit.changes.graph import SourceGraph
from lt_harness.check.audit.gaps import explain_doubts, explain_gaps, set_aside, within_reach
from lt_harness.check.audit.inventory import Inventory, kernels_in, project_root, source_files
from lt_harness.check.audit.kernel_states import State
from lt_harness.check.audit.outcome import Audit, join_results
from lt_harness.check.audit.results import SubjectResult
from lt_harness.check.audit.search.groundwork import in_series
from lt_harness.check.audit.search.limits import Limits, matches
from lt_harness.check.audit.selection import Selection
from lt_harness.check.audit.trials import Ending, ServerSetup, Subject
from lt_harness.errors import UsageError
from lt_harness.model.frames import HARNESS_FOLDER
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.results import provenance
from lt_harness.results.replacing import replace_text
from lt_harness.results.store import writing_to
from lt_harness.run.discovery.case_files import holds_cases
from lt_harness.run.progress import RunProgress
from lt_harness.run.scheduling import resuming
from lt_harness.run.scheduling.cluster import Cluster
from lt_harness.run.scheduling.dispatch import Dispatcher
from lt_harness.run.scheduling.fleet import Fleet, Placement
from lt_harness.run.scheduling.slots import LocalSlot
from lt_harness.run.scheduling.sources import Anchors, Sources, differences
from lt_harness.run.workers.auditor import AuditJob, Auditor
from lt_harness.run.workers.runner import StandIns
from lt_harness.settings import project_defaults
from lt_harness.units import GIB

LOG_FILE = "audit.log.jsonl"  # the beginning, and then a line for each test that is done
_LOG_START = b'{"request":'
_HOST_BYTES = GIB


@dataclass(frozen=True)
class AuditRequest:
    paths: tuple[str, ...]
    expression: str
    timeout: float
    limits: Limits
    gpu: GpuOptions = field(default_factory=GpuOptions)
    script: tuple[str, ...] = ()  # the words after `python`; `paths` then has its file

    @property
    def selection(self) -> Selection:
        return Selection(self.paths, self.expression)

    def roots(self) -> list[Path]:
        return list(dict.fromkeys(project_root(Path(path.partition("::")[0])) for path in self.paths))

    def setup(self) -> ServerSetup:
        """A folder goes to pytest unless it has only launch files."""
        if self.script:
            return ServerSetup((), (), "", self.timeout, _HOST_BYTES, self.gpu, script=self.script)
        tests, launch_files = [], []
        for name in self.paths:
            path = Path(name.partition("::")[0])
            if not path.exists():
                raise UsageError(f"there is no {path}; name a folder or a file of tests, or of launch files")
            if path.is_dir():
                tomls = source_files(path.resolve(), (".toml",))
                launch_files += (found := [str(shown(file)) for file in tomls if holds_cases(file)])
                if not found or any(source_files(path, (".py",))):
                    tests.append(name)
            elif path.suffix == ".toml":
                launch_files.append(str(shown(path.resolve())))
            elif path.suffix == ".py":
                tests.append(name)
            else:
                raise UsageError(f"{path} is neither a file of tests nor a launch file; name the tests that use it")
        launch_files = _matching(list(dict.fromkeys(launch_files)), self.expression)
        return ServerSetup(tuple(tests), tuple(launch_files), self.expression, self.timeout, _HOST_BYTES, self.gpu)


@dataclass(frozen=True)
class _Beginning:
    request: AuditRequest
    sources: Sources
    versions: dict[str, str]


def declared_limits() -> Limits:
    """Returns those of the project in the working folder."""
    defaults = project_defaults(Path.cwd())
    return Limits(defaults.get("size_limits", {}), defaults.get("memory_limit"))


def begin_empty_log(out: Path, request: AuditRequest) -> None:
    _begin_log(out, _Beginning(request, Sources(), library_versions()), [])


def recorded_request(folder: Path) -> AuditRequest | None:
    """Returns None if no audit has begun in the folder."""
    return _read_log(folder)[0].request if (folder / LOG_FILE).exists() else None


@dataclass(frozen=True)
class AuditOptions:
    """How an audit runs, and what is done with its answer. A resumed audit may have other ones."""

    placement: Placement
    out: Path
    accepted: AcceptedFile | None = None
    update: bool = False
    resume: bool = False
    patch: bool = False
    base_rev: str | None = None

    def words(self) -> list[str]:
        words = ["--changed", self.base_rev] if self.base_rev else []
        words += ["--accepted", str(self.accepted.path)] if self.accepted else []
        return [*words, *(["--patch"] if self.patch else [])]


class Sweep:
    """Grows the tests of one revision, in the working folder. What it has so far outlasts an interruption."""

    def __init__(self, request: AuditRequest, roots: Iterable[Path]) -> None:
        self._request = request
        self.files = list(dict.fromkeys(file for root in roots for file in source_files(root)))
        self.subjects: dict[str, Subject] = {}
        self._done: dict[str, SubjectResult] = {}

    def run(self, setup: ServerSetup, options: AuditOptions, is_wanted: Callable[[str], bool]) -> None:
        request, placement, out = self._request, options.placement, options.out
        beginning = _Beginning(request, Sources(), library_versions())
        anchors = Anchors.here()
        watched = [HARNESS_FOLDER.resolve(), *self.files, *(Path(file).resolve() for file in setup.launch_files)]
        beginning.sources.add(map(anchors.label, watched), anchors)
        self._done = done = _resumed(out, beginning) if options.resume else {}
        if options.base_rev and not (setup.tests or setup.launch_files or setup.script):
            _begin_log(out, beginning, [])
            return
        with ExitStack() as stack:
            cluster = None if placement.scheduler is None else stack.enter_context(Cluster(placement.scheduler))
            if cluster:
                cluster.await_workers()
                cluster.admit_workers(beginning.sources)
            fleet = stack.enter_context(Fleet(placement, ["sim"], cluster, say))
            say("collecting the tests")
            collected = _collect(fleet, setup)
            _begin_log(out, beginning, list(done.values()))
            self.subjects = {name: subject for name, subject in collected.items() if is_wanted(name)}
            _run(list(self._jobs_left(setup)), fleet, self.subjects, done, out, request.limits.ceiling)

    def _jobs_left(self, setup: ServerSetup) -> Iterator[AuditJob]:
        finished = {name: result for name, result in self._done.items() if not result.is_partial}
        for series in in_series(self.subjects, lambda name: self.subjects[name].file):
            earlier = tuple(finished[name] for name in series if name in finished)
            for name in (name for name in series if name not in finished):
                yield AuditJob(name, Path.cwd(), setup, self._request.limits, series[0], earlier)

    def joined(self) -> Audit:
        request, subjects = self._request, self.subjects
        results = [self._done[name] for name in subjects if name in self._done]
        left = len(subjects) - sum(not result.is_partial for result in results)
        audit = join_results(results, self._inventory.lines, left, request.limits.ceiling)
        for kernel in audit.kernels:
            if kernel.state is State.NOT_REACHED and (language := self._inventory.unsupported.get(kernel.id)):
                kernel.detail = f"it is written for {language}, which is not supported"
                audit.next_steps[kernel.id] = "Check it on a card"
        for finding in audit.findings:
            finding.gpu = request.gpu
        return audit

    def explain(self, audit: Audit, is_of_change: bool) -> None:
        explain_doubts(audit)
        if any(kernel.state is State.NOT_REACHED for kernel in audit.kernels):
            picks_rows = self._request.expression or any("[" in path for path in self._request.paths)
            explain_gaps(audit, self._graph, has_all_rows=not picks_rows)
        if is_of_change:
            return
        names = {name for subject in self.subjects.values() for row in subject.rows for name in row.sizes}
        names.update(name for result in audit.tests for name in result.sizes)
        for pattern in self._request.limits.sizes:
            if not any(matches(name, pattern) for name in names):
                audit.notes.append(f"size-limits has {pattern}, but none of these tests has a size of that name.")
        if not self.subjects:
            audit.notes.append(f"There are no tests or launch files in {', '.join(self._request.paths)} that match.")

    def keep_to_selection(self, audit: Audit) -> None:
        """An audit of some tests is judged on what those can reach."""
        if self._request.selection.is_part and not all(kernel.tests for kernel in audit.kernels):
            tests = self._request.paths if self._request.script else self.subjects
            set_aside(audit, within_reach(audit, self._graph, tests))

    @cached_property
    def _inventory(self) -> Inventory:
        return kernels_in(self.files)

    @cached_property
    def _graph(self) -> SourceGraph:
        return SourceGraph(self.files, self._inventory.lines)


def _collect(fleet: Fleet, setup: ServerSetup) -> dict[str, Subject]:
    """The first slot keeps the tests that it has imported, for its jobs."""
    if local := next((slot for slot in fleet.slots if isinstance(slot, LocalSlot)), None):
        return local.call(lambda: local.auditor.subjects(setup, Path.cwd())).result()
    auditor = Auditor()
    try:
        return auditor.subjects(setup, Path.cwd())
    finally:
        auditor.close()


def _run(
    jobs: Sequence[AuditJob],
    fleet: Fleet,
    subjects: dict[str, Subject],
    done: dict[str, SubjectResult],
    out: Path,
    ceiling: int,
) -> None:
    with RunProgress(len(subjects)) as progress:
        progress.count_resumed(len(subjects) - len(jobs))
        seen = {fault.id for result in done.values() for fault in result.faults}
        lock = threading.Lock()  # each slot has a thread

        def keep(result: SubjectResult) -> None:
            with lock, writing_to(out), (out / LOG_FILE).open("ab") as log:
                line = msgspec.json.encode(result)
                log.write(line + b"\n")
                done[result.name] = msgspec.json.decode(line, type=SubjectResult)  # the search goes on with its own
                for fault in result.faults:
                    if fault.id not in seen and fault.smallest.bytes <= ceiling:
                        seen.add(fault.id)
                        progress.say(f"found {fault.smallest.finding.kind} at {fault.id.file}:{fault.id.line}")

        for slot in fleet.slots:
            if isinstance(slot, LocalSlot):
                slot.auditor.on_fault = lambda so_far: keep(replace(so_far, is_partial=True, trace=[]))
        dispatcher = Dispatcher[AuditJob](fleet, StandIns(), lambda job: progress.begin_named(job.name))
        for (finished,) in dispatcher.run(jobs):
            name = finished.result.case
            result = finished.audited or SubjectResult(
                name, subjects[name].file, Ending.CRASHED, finished.result.detail
            )
            keep(result)
            progress.finish([])
            if result.problem:
                progress.say(f"{result.problem}: {name}")


def library_versions() -> dict[str, str]:
    versions = provenance.installed_versions()
    for package in ("torch", "triton"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _matching(files: list[str], expression: str) -> list[str]:
    from lt_harness.run.discovery.name_filter import parse_name_filter

    return list(filter(parse_name_filter(expression), files)) if files and expression else files


def is_audits_log(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as log:
        return log.read(len(_LOG_START)) == _LOG_START
    return False


def _begin_log(out: Path, beginning: _Beginning, results: list[SubjectResult]) -> None:
    from lt_harness.reports.audit_report import FILES

    with writing_to(out):
        lines = [msgspec.json.encode(each).decode() + "\n" for each in (beginning, *results)]
        replace_text(out / LOG_FILE, "".join(lines))
        for name in FILES:  # an earlier audit's verdict must not stand for this one's
            (out / name).unlink(missing_ok=True)


def _read_log(folder: Path) -> tuple[_Beginning, list[SubjectResult]]:
    """A last line that was cut off is left out, and so its test runs again."""
    try:
        first, *lines, _ = (folder / LOG_FILE).read_bytes().split(b"\n")
        results = [msgspec.json.decode(line, type=SubjectResult) for line in lines]
        return msgspec.json.decode(first, type=_Beginning), results
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot resume from {folder / LOG_FILE} ({error}); leave out --resume to begin anew"
        ) from None


def _resumed(out: Path, now: _Beginning) -> dict[str, SubjectResult]:
    if not (out / LOG_FILE).exists():  # it was stopped before it began
        return {}
    then, results = _read_log(out)
    if then.request != now.request:
        raise UsageError(
            f"the audit in {out} began with other paths, options or limits; "
            f"`lt-harness audit --resume --out {shlex.quote(str(out))}` finishes it as it began"
        )
    changes = differences(then.sources.digests, now.sources.digests)
    resuming.refuse_changes(changes + resuming.upgrades(then.versions, now.versions))
    return {result.name: result for result in results}


def say(line: str) -> None:
    print(line, file=sys.stderr)
