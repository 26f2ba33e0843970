"""Audits tests and launch files, and writes the audit's folder."""

import fcntl
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import msgspec

from lt_harness.check.audit.accepted import AcceptedFile
from lt_harness.check.audit.inventory import kernels_in, project_root, source_files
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


def audit_and_report(
    request: AuditRequest,
    placement: Placement,
    out: Path,
    accepted: AcceptedFile | None,
    update: bool,
    resume: bool,
    patch: bool = False,
) -> Exit:
    for stop in (signal.SIGINT, signal.SIGTERM):  # a cancelled CI job still gets its reports
        signal.signal(stop, signal.default_int_handler)
    if placement.jobs is None and placement.scheduler is None:
        placement = replace(placement, jobs=min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS))
    with _holding(out), closing(Patcher(placement.jobs or 1)) if patch else nullcontext() as patcher:
        return _audit(request, placement, out, accepted, update, resume, patcher)


def _audit(
    request: AuditRequest,
    placement: Placement,
    out: Path,
    accepted: AcceptedFile | None,
    update: bool,
    resume: bool,
    patcher: Patcher | None,
) -> Exit:
    started = time.monotonic()
    prepare(request.gpu)  # once for all slots, and before the sources are listed, since it may write some
    setup = request.setup()
    roots = dict.fromkeys(project_root(Path(path.partition("::")[0])) for path in request.paths)
    files = list(dict.fromkeys(file for root in roots for file in source_files(root)))
    beginning = _Beginning(request, Sources(), _versions())
    anchors = Anchors.here()
    watched = [_HARNESS, *files, *(Path(file).resolve() for file in setup.launch_files)]
    beginning.sources.add(map(anchors.label, watched), anchors)
    done = _resumed(out, beginning) if resume else {}
    subjects: dict[str, Subject] = {}
    try:
        with ExitStack() as stack:
            cluster = None if placement.scheduler is None else stack.enter_context(Cluster(placement.scheduler))
            if cluster:
                cluster.await_workers()
                cluster.admit_workers(beginning.sources)
            fleet = stack.enter_context(Fleet(placement, ["sim"], cluster, _say))
            _say("collecting the tests")
            collected = _collect(fleet, setup)
            _begin_log(out, beginning, list(done.values()))
            subjects = collected
            left = [name for name in subjects if name not in done or done[name].is_partial]
            jobs = [AuditJob(name, Path.cwd(), setup, request.limits) for name in left]
            _run(jobs, fleet, subjects, done, out, request.limits.ceiling)
    except (KeyboardInterrupt, UsageError):
        if subjects:
            audit = _joined(request, subjects, done, files)
            if accepted:
                accepted.apply(audit, request.selection)
            _publish(audit, request, started, out)
            options = [*placement.options(), *(["--patch"] if patcher else [])]
            words = ["lt-harness", "audit", "--resume", "--out", str(shown(out)), *options]
            _say(f"to finish it: {shlex.join([*words, *([f'--accepted={accepted.path}'] if accepted else [])])}")
        raise
    audit = _joined(request, subjects, done, files)
    if accepted and update:
        with writing_to(accepted.path.parent):
            accepted.path.parent.mkdir(parents=True, exist_ok=True)
            replace_text(accepted.path, accepted.update(audit, request.selection))
        audit.notes.append(f"{accepted.path} now accepts what was audited. Give each new entry its reason.")
    if accepted:
        accepted.apply(audit, request.selection)
    texts = ProjectTexts(Path.cwd(), files, (subject.file for subject in subjects.values() if not setup.script))
    find_causes(texts, audit.findings)
    try:
        if patcher:
            audit.patch = patcher.patch(audit, texts, roots, setup, request.limits)
    finally:  # the audit stands even if its patch is cut short
        _publish(audit, request, started, out)
    return audit.verdict.exit_status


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


def _joined(
    request: AuditRequest, subjects: dict[str, Subject], done: dict[str, SubjectResult], files: list[Path]
) -> Audit:
    results = [done[name] for name in subjects if name in done]
    inventory = kernels_in(files)
    left = len(subjects) - sum(not result.is_partial for result in results)
    audit = join_results(results, inventory.lines, left, request.limits.ceiling)
    for kernel in audit.kernels:
        if kernel.state is State.NOT_REACHED and (language := inventory.unsupported.get(kernel.id)):
            kernel.detail = f"it is written for {language}, which is not supported"
    for finding in audit.findings:
        finding.gpu = request.gpu
    names = {name for subject in subjects.values() for row in subject.rows for name in row.sizes}
    names.update(name for result in results for name in result.sizes)
    for pattern in request.limits.sizes:
        if not any(matches(name, pattern) for name in names):
            audit.notes.append(f"size-limits has {pattern}, but none of these tests has a size of that name.")
    if not subjects:
        audit.notes.append(f"There are no tests or launch files in {', '.join(request.paths)} that match.")
    return audit


def _publish(audit: Audit, request: AuditRequest, started: float, out: Path) -> None:
    from lt_harness.reports.audit_report import publish  # pandas takes a while to load

    limits = [f"{name} at most {most:,}" for name, most in request.limits.sizes.items()]
    limits += [f"{format_bytes(request.limits.gpu_bytes)} of GPU memory"] if request.limits.gpu_bytes else []
    words = ["lt-harness", "audit", *request.paths, *(["-k", request.expression] if request.expression else [])]
    words += request.gpu.words()
    if request.script:
        words = ["lt-harness", "audit", *request.gpu.words(), "--", "python", *request.script]
    facts = {
        "Command": shlex.join(words),
        "Method": "The tests ran on a virtual GPU at grown sizes, with a sample of each launch. No real GPU was used.",
        "GPU memory": "The bytes of the tensors of the library's largest launch.",
        "Ceiling": request.limits.describe_ceiling(),
        "Declared limits": ", ".join(limits) or "none",
        "Versions": ", ".join(f"{name} {_versions()[name]}" for name in _SHOWN if name in _versions()),
        "Time": f"{time.monotonic() - started:,.0f} s",
    }
    publish(audit, facts, out)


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
    from lt_harness.reports.audit_report import FILES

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
        taken = [name for name in (*FILES, _LOG_FILE) if os.path.lexists(out / name)]
        if taken and not _is_audits_log(out / _LOG_FILE):
            raise UsageError(f"{out} holds {taken[0]}, which no audit wrote; move it, or give --out another folder")
        yield
    finally:
        with suppress(OSError):  # an audit that never began leaves no folder
            for folder in made:
                folder.rmdir()
        os.close(descriptor)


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
