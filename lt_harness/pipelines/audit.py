"""Audits tests and launch files, and writes the audit's folder."""

import fcntl
import gc
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.trials import ServerSetup
from lt_harness.check.patching.causes import find_causes
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.errors import Exit, NotSupported, UsageError
from lt_harness.model.places import shown
from lt_harness.pipelines.audit_changes import ChangeReview
from lt_harness.pipelines.audit_sweep import (
    LOG_FILE,
    AuditOptions,
    AuditRequest,
    Sweep,
    begin_empty_log,
    declared_limits,
    is_audits_log,
    library_versions,
    say,
)
from lt_harness.pipelines.patching import Patcher
from lt_harness.pipelines.preparing import Prepared, prepared
from lt_harness.results import provenance
from lt_harness.results.replacing import replace_text
from lt_harness.results.store import writing_to
from lt_harness.units import format_bytes
from lt_harness.verdicts.judge import Word

_MOST_DEFAULT_JOBS = 4  # each holds a PyTorch of its own
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # the syntax trees of a large project would be gone through again and again
_SHOWN = ("lt-harness", "python", "torch", "triton")


def audit_and_report(request: AuditRequest, options: AuditOptions) -> Exit:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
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
            review = stack.enter_context(closing(ChangeReview(options.base_rev, LOG_FILE, own_files)))
            if not _audit_base(request, options, review):
                begin_empty_log(options.out, request)
                _publish(Audit([], [], [], change=review.change), request, options, started)
                return Word.CLEAN.exit_status
        patcher = stack.enter_context(closing(Patcher(options.placement.jobs or 1))) if options.patch else None
        try:
            return _audit(request, options, review, patcher, started)
        except NotSupported as error:
            say(f"There is no audit: the virtual GPU does not support {error}.")
            return Exit.NO_VERDICT


def _audit_base(request: AuditRequest, options: AuditOptions, review: ChangeReview) -> bool:
    """Returns False if the change needs no audit. Base goes first, since --prepare may install what it builds."""
    if not review.choose(setup := request.setup()):
        return False
    roots = [review.moved(root) for root in request.roots()]
    with (
        review.in_base(review.narrowed(setup)) as setup,
        tempfile.TemporaryDirectory() as out,
        prepared(setup.gpu, home=review.top) as copy,
    ):
        # A wider limit can bring a fault.
        sweep = Sweep(replace(request, limits=declared_limits()), _moved(roots, copy))
        sweep.run(_in_copy(setup, copy), replace(options, out=Path(out)), review.impact.selects)
        review.keep_base(copy.restored(sweep.joined()))
    return True


def _moved(paths: list[Path], copy: Prepared) -> list[Path]:
    return [copy.copy.moved(path) for path in paths] if copy.copy else paths


def _in_copy(setup: ServerSetup, copy: Prepared) -> ServerSetup:
    tests, script = (tuple(map(copy.moved, words)) for words in (setup.tests, setup.script))
    return replace(setup, tests=tests, script=script, variables=tuple(copy.variables.items()))


def _audit(
    request: AuditRequest, options: AuditOptions, review: ChangeReview | None, patcher: Patcher | None, started: float
) -> Exit:
    roots, out = request.roots(), options.out.absolute()
    sweep = Sweep(request, [])
    try:
        with prepared(request.gpu) as copy:  # once for all slots
            setup = review.narrowed(request.setup()) if review else request.setup()
            sweep = Sweep(request, _moved(roots, copy))  # the build may have written sources
            try:
                is_wanted = review.impact.selects if review else lambda name: True
                sweep.run(_in_copy(setup, copy), replace(options, out=out), is_wanted)
            finally:
                sweep = copy.restored(sweep)
    except (KeyboardInterrupt, UsageError):
        if sweep.subjects:
            _publish(_judged(sweep, request, replace(options, update=False), review), request, options, started)
        if sweep.subjects and not review:
            words = ["lt-harness", "audit", "--resume", "--out", str(shown(options.out))]
            say(f"to finish it: {shlex.join([*words, *options.placement.options(), *options.words()])}")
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


def _judged(sweep: Sweep, request: AuditRequest, options: AuditOptions, review: ChangeReview | None) -> Audit:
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
        review.judge(audit, is_prepared=bool(request.gpu.prepare or request.gpu.setup))
    else:
        sweep.keep_to_selection(audit)
    return audit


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
        "Versions": ", ".join(f"{name} {library_versions()[name]}" for name in _SHOWN if name in library_versions()),
        "Time": f"{time.monotonic() - started:,.0f} s",
    }
    publish(audit, facts, options.out)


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
        if taken and not is_audits_log(out / LOG_FILE):
            raise UsageError(f"{out} holds {taken[0]}, which no audit wrote; move it, or give --out another folder")
        yield
    finally:
        with suppress(OSError):  # an audit that never began leaves no folder
            for folder in made:
                folder.rmdir()
        os.close(descriptor)


def _own_files() -> tuple[str, ...]:
    from lt_harness.reports.audit_report import FILES

    return (*FILES, LOG_FILE)
