"""Audits tests and launch files, and writes the audit's folder."""

import fcntl
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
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
from lt_harness.check.audit.search.limits import Limits, matches
from lt_harness.check.audit.selection import Selection
from lt_harness.check.audit.trials import Ending, ServerSetup, Subject
from lt_harness.check.patching.causes import find_causes
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.programs import prepare
from lt_harness.errors import Exit, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.pipelines.audit_changes import ChangeReview
from lt_harness.pipelines.patching import Patcher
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
from lt_harness.units import GIB, format_bytes
from lt_harness.verdicts.judge import Word

_LOG_FILE = "audit.log.jsonl"  # the beginning, and then a line for each test that is done
_LOG_START = b'{"request":'
_MOST_DEFAULT_JOBS = 4  # each holds a PyTorch of its own
_HOST_BYTES = GIB
_HARNESS = Path(__file__).resolve().parents[1]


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


def recorded_request(folder: Path) -> AuditRequest | None:
    """Returns None if no audit has begun in the folder."""
    return _read_log(folder)[0].request if (folder / _LOG_FILE).exists() else None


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


class _Sweep:
    """Grows the tests of one revision, in the working folder. What it has so far outlasts an interruption."""

    def __init__(self, request: AuditRequest, roots: Iterable[Path]) -> None:
        self._request = request
        self.files = list(dict.fromkeys(file for root in roots for file in source_files(root)))
        self.subjects: dict[str, Subject] = {}
        self._done: dict[str, SubjectResult] = {}

    def run(self, setup: ServerSetup, options: AuditOptions, is_wanted: Callable[[str], bool]) -> None:
        request, placement, out = self._request, options.placement, options.out
        beginning = _Beginning(request, Sources(), _versions())
        anchors = Anchors.here()
        watched = [_HARNESS, *self.files, *(Path(file).resolve() for file in setup.launch_files)]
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
            fleet = stack.enter_context(Fleet(placement, ["sim"], cluster, _say))
            _say("collecting the tests")
            collected = _collect(fleet, setup)
            _begin_log(out, beginning, list(done.values()))
            self.subjects = {name: subject for name, subject in collected.items() if is_wanted(name)}
            left = [name for name in self.subjects if name not in done or done[name].is_partial]
            jobs = [AuditJob(name, Path.cwd(), setup, request.limits) for name in left]
            _run(jobs, fleet, self.subjects, done, out, request.limits.ceiling)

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
            explain_gaps(audit, self._graph)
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


def audit_and_report(request: AuditRequest, options: AuditOptions) -> Exit:
    for stop in (signal.SIGINT, signal.SIGTERM):  # a cancelled CI job still gets its reports
        signal.signal(stop, signal.default_int_handler)
    if options.placement.jobs is None and options.placement.scheduler is None:
        jobs = min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)
        options = replace(options, placement=replace(options.placement, jobs=jobs))
    with ExitStack() as stack:
        stack.enter_context(_holding(options.out))
        started, review = time.monotonic(), None
        if options.base_rev:
            own_files = [options.out / name for name in _own_files()]
            own_files += [options.accepted.path] if options.accepted else []
            review = stack.enter_context(closing(ChangeReview(options.base_rev, _LOG_FILE, own_files)))
            if not _audit_base(request, options, review):
                _begin_log(options.out, _Beginning(request, Sources(), _versions()), [])
                _publish(Audit([], [], [], change=review.change), request, options, started)
                return Word.CLEAN.exit_status
        patcher = stack.enter_context(closing(Patcher(options.placement.jobs or 1))) if options.patch else None
        return _audit(request, options, review, patcher, started)


def _audit_base(request: AuditRequest, options: AuditOptions, review: ChangeReview) -> bool:
    """Returns False if the change needs no audit. Base goes first, since --prepare may install what it builds."""
    if not review.choose(setup := request.setup()):
        return False
    roots = [review.moved(root) for root in request.roots()]
    with review.in_base(review.narrowed(setup)) as setup, tempfile.TemporaryDirectory() as out:
        prepare(setup.gpu)
        sweep = _Sweep(request, roots)
        sweep.run(setup, replace(options, out=Path(out)), review.impact.selects)
        review.keep_base(sweep.joined())
    return True


def _audit(
    request: AuditRequest, options: AuditOptions, review: ChangeReview | None, patcher: Patcher | None, started: float
) -> Exit:
    prepare(request.gpu)  # once for all slots, and before the sources are listed, since it may write some
    setup = review.narrowed(request.setup()) if review else request.setup()
    sweep = _Sweep(request, request.roots())
    try:
        sweep.run(setup, options, review.impact.selects if review else lambda name: True)
    except (KeyboardInterrupt, UsageError):
        if sweep.subjects:
            _publish(_judged(sweep, request, replace(options, update=False), review), request, options, started)
        if sweep.subjects and not review:
            words = ["lt-harness", "audit", "--resume", "--out", str(shown(options.out))]
            _say(f"to finish it: {shlex.join([*words, *options.placement.options(), *options.words()])}")
        raise
    audit = _judged(sweep, request, options, review)
    tests = (subject.file for subject in sweep.subjects.values() if not setup.script)
    texts = ProjectTexts(Path.cwd(), sweep.files, tests)
    find_causes(texts, audit.findings)
    try:
        if patcher:
            audit.patch = patcher.patch(audit, texts, request.roots(), setup, request.limits)
    finally:  # the audit stands even if its patch is cut short
        _publish(audit, request, options, started)
    return audit.verdict.exit_status


def _judged(sweep: _Sweep, request: AuditRequest, options: AuditOptions, review: ChangeReview | None) -> Audit:
    audit, accepted = sweep.joined(), options.accepted
    sweep.explain(audit, is_of_change=bool(review))
    if accepted and options.update:
        with writing_to(accepted.path.parent):
            accepted.path.parent.mkdir(parents=True, exist_ok=True)
            replace_text(accepted.path, accepted.update(audit, request.selection))
        audit.notes.append(f"{accepted.path} now accepts what was audited. Give each new entry its reason.")
    if accepted:
        # A change selects some of the tests, as -k does.
        accepted.apply(audit, replace(request.selection, expression="changed") if review else request.selection)
    if review:
        review.judge(audit, is_prepared=bool(request.gpu.prepare))
    else:
        sweep.keep_to_selection(audit)
    return audit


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
            with lock, writing_to(out), (out / _LOG_FILE).open("ab") as log:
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


def _publish(audit: Audit, request: AuditRequest, options: AuditOptions, started: float) -> None:
    from lt_harness.reports.audit_report import publish  # pandas takes a while to load

    limits = [f"{name} at most {most:,}" for name, most in request.limits.sizes.items()]
    limits += [f"{format_bytes(request.limits.gpu_bytes)} of GPU memory"] if request.limits.gpu_bytes else []
    words = ["lt-harness", "audit", *request.paths, *(["-k", request.expression] if request.expression else [])]
    words += [*request.gpu.words(), *options.words()]
    if request.script:
        words = ["lt-harness", "audit", *request.gpu.words(), *options.words(), "--", "python", *request.script]
    root = request.roots()[0]
    commit, is_modified = provenance.commit_of(root)
    facts = {
        "Project": provenance.project_name(root),
        "Commit": f"{commit[:12]}{', with uncommitted changes' * is_modified}" if commit else "none",
        "Date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        "Command": shlex.join(words),
        "Method": "The tests ran on a virtual GPU at grown sizes, with a sample of each launch. No real GPU was used.",
        "GPU memory": "The bytes of the tensors of the library's largest launch.",
        "Ceiling": request.limits.describe_ceiling(),
        "Declared limits": ", ".join(limits) or "none",
        "Versions": ", ".join(f"{name} {_versions()[name]}" for name in _SHOWN if name in _versions()),
        "Time": f"{time.monotonic() - started:,.0f} s",
    }
    publish(audit, facts, options.out)


_SHOWN = ("lt-harness", "python", "torch", "triton")


def _versions() -> dict[str, str]:
    versions = provenance.installed_versions()
    for package in ("torch", "triton"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _matching(files: list[str], expression: str) -> list[str]:
    from lt_harness.run.discovery.name_filter import parse_name_filter

    return list(filter(parse_name_filter(expression), files)) if files and expression else files


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    """Keeps the folder for this audit alone. Raises UsageError if the audit would overwrite what is not an audit's."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file; give --out a folder")
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    with writing_to(out):
        descriptor = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            made = []
            raise UsageError(f"another audit is writing to {out}; wait for it, or give --out another folder") from None
        except OSError:
            pass  # a network file system may have no locks on folders
        taken = [name for name in _own_files() if os.path.lexists(out / name)]
        if taken and not _is_audits_log(out / _LOG_FILE):
            raise UsageError(f"{out} holds {taken[0]}, which no audit wrote; move it, or give --out another folder")
        yield
    finally:
        with suppress(OSError):  # an audit that never began leaves no folder
            for folder in made:
                folder.rmdir()
        os.close(descriptor)


def _own_files() -> tuple[str, ...]:
    from lt_harness.reports.audit_report import FILES

    return (*FILES, _LOG_FILE)


def _is_audits_log(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as log:
        return log.read(len(_LOG_START)) == _LOG_START
    return False


def _begin_log(out: Path, beginning: _Beginning, results: list[SubjectResult]) -> None:
    from lt_harness.reports.audit_report import FILES

    with writing_to(out):
        lines = [msgspec.json.encode(each).decode() + "\n" for each in (beginning, *results)]
        replace_text(out / _LOG_FILE, "".join(lines))
        for name in FILES:  # an earlier audit's verdict must not stand for this one's
            (out / name).unlink(missing_ok=True)


def _read_log(folder: Path) -> tuple[_Beginning, list[SubjectResult]]:
    """A last line that was cut off is left out, and so its test runs again."""
    try:
        first, *lines, _ = (folder / _LOG_FILE).read_bytes().split(b"\n")
        results = [msgspec.json.decode(line, type=SubjectResult) for line in lines]
        return msgspec.json.decode(first, type=_Beginning), results
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot resume from {folder / _LOG_FILE} ({error}); leave out --resume to begin anew"
        ) from None


def _resumed(out: Path, now: _Beginning) -> dict[str, SubjectResult]:
    if not (out / _LOG_FILE).exists():  # it was stopped before it began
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


def _say(line: str) -> None:
    print(line, file=sys.stderr)
