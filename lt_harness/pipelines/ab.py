"""Runs head's cases on two revisions' operators, and compares the results."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.check.launch_check import check_file
from lt_harness.check.launch_file import LaunchFile
from lt_harness.compare.comparison import RevisionFacts, compare
from lt_harness.compare.limits import Limits
from lt_harness.compare.sides import Side, load_side
from lt_harness.errors import INTERRUPTED, Exit, UsageError
from lt_harness.model.builds import DEFAULT_SEED
from lt_harness.model.places import shown
from lt_harness.pipelines.lost_cases import Outline, suite_changes
from lt_harness.pipelines.revisions import Repository
from lt_harness.pipelines.same_code import Trees, files_under_test
from lt_harness.reports.comparison_report import check_out_folder, publish_comparison
from lt_harness.results.spreadsheet import as_saved
from lt_harness.results.store import RUN_FILE, fresh_folder, refuse_overwrite
from lt_harness.results.table import make_table
from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root, find_root
from lt_harness.run.discovery.suites import launch_files, suite_names
from lt_harness.run.request import DEFAULT_SUITE, RunRequest
from lt_harness.units import counted

_COPIES = ".sources"  # hidden, or pytest and linters would take the copies for part of the project
_SECONDS_TO_REPORT = 10
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class _Revision:
    """One side's files are a copy of a commit, or the checkout itself."""

    commit: str | None
    top: Path  # of the repository
    root: Path  # of the project
    folder: Path  # stands for the user's working folder
    links: Path  # serves its packages, first on the import path


def run_ab(
    base_rev: str,
    head_rev: str | None,
    request: RunRequest,
    options: list[str],
    limits: Limits,
    out: Path | None,
    allow_same_code: bool,
) -> Exit:
    """`options` spell the request, without its targets, for `run`."""
    root = current_root()
    repository = Repository(root)
    head_commit = repository.commit(head_rev or "HEAD")
    base_commit = repository.base_commit(base_rev, head_commit)
    out = (out or fresh_folder(root, "-ab")).resolve()
    check_out_folder(out)
    refuse_overwrite(out, "base", "head", _COPIES)

    # The copies stay, so that the commands that reproduce a failure still work afterwards.
    copies = out / _COPIES
    base = _copy(repository, base_commit, root, copies / "base")
    head = _Revision(None, repository.top, root, Path.cwd(), copies / "no-imports")
    (copies / ".gitignore").write_text("*\n")
    targets = named = list(request.targets or [DEFAULT_SUITE])
    if head_rev:
        head = _copy(repository, head_commit, root, copies / "head")
        if not (head.root / "suites").is_dir() and (root / "suites").is_dir():
            raise UsageError(f"{head_rev} has no suites/, and ab runs head's cases; name a later revision")
        targets = [_in_revision(target, repository.top, head.top) for target in named]

    status = _run_side("head", head, head, options, targets, out)
    if not _has_run(status, out / "head"):
        if not (out / "head").exists():
            shutil.rmtree(copies)  # so that the corrected command can use the same --out
        if status == Exit.NO_VERDICT:
            return Exit.NO_VERDICT
        raise UsageError("head could not be run, for the reason above")
    head_side = load_side(shown(out / "head"))

    known = RevisionFacts()
    if not request.shipped:  # the package's suites are the same on both sides
        known = _compare_suites(base, _own_targets(named, repository.top, base), head, targets, request)
        _copy_missing_launch_files(launch_files(targets, head.root), head.top, base.top)
    status = _run_side("base", base, head, options, targets, out)
    if _has_run(status, out / "base"):
        base_side = load_side(shown(out / "base"))
        known = _check_code(known, Trees(repository.top, base.top, head.top), out, head.root)
    else:
        base_side = Side("not run", make_table([]))
        known = replace(known, no_verdict="base could not be run, for the reason that it printed")
    notes = [*known.notes, *_left_out(SHIPPED_ROOT if request.shipped else head.root, head_side)]
    known = replace(known, notes=notes, allow_same_code=allow_same_code or known.allow_same_code)
    try:
        comparison = compare(base_side, head_side, limits, known)
    except UsageError as error:
        raise UsageError(f"{error}. Both runs are kept in {shown(out)}, for `lt-harness compare`.") from None
    publish_comparison(comparison, out)
    return comparison.exit


def _copy(repository: Repository, commit: str, root: Path, top: Path) -> _Revision:
    copy = repository.export_project(commit, root, top)
    links = top.with_name(f"{top.name}-imports")
    links.mkdir()
    repository.redirect_imports(root, top, links)
    return _Revision(commit, top, copy, copy, links)


def _run_side(name: str, side: _Revision, head: _Revision, options: list[str], targets: list[str], out: Path) -> int:
    print(f"{name}: {side.commit[:10] if side.commit else 'the working tree'}", file=sys.stderr)
    operators = [f"--ops-from={side.root}"] if side.commit else []
    arguments = ["lt_harness", "run", *options, f"--out={out / name}", *operators, "--", *targets]
    return _run_module(arguments, head.folder, side.links)


def _has_run(status: int, folder: Path) -> bool:
    return status != Exit.USAGE and (folder / RUN_FILE).exists()


def _compare_suites(
    base: _Revision, base_targets: list[str], head: _Revision, head_targets: list[str], request: RunRequest
) -> RevisionFacts:
    before, after = _list_cases(base, base_targets), _list_cases(head, head_targets)
    if before is None or after is None:
        side = "base" if before is None else "head"
        return RevisionFacts(no_verdict=f"{side}'s own cases could not be listed, for the reason that it printed")
    changes = suite_changes(before, after, request.expression, request.names)
    lost = {as_saved(case): how for case, how in changes.lost.items()}
    if not changes.renamed:
        return RevisionFacts(lost)
    old, new = next(iter(changes.renamed.items()))
    # That nothing was lost is all there is to judge in a change that only renames cases.
    note = f"Head renames {counted(len(changes.renamed), 'case')}, such as {old} to {new}."
    return RevisionFacts(lost, allow_same_code=True, notes=[note])


def _list_cases(side: _Revision, targets: list[str]) -> list[Outline] | None:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        if _run_module(["lt_harness.pipelines.lost_cases", file.name, *targets], side.folder, side.links):
            return None
        return [Outline(**fields) for fields in json.load(file)]


def _own_targets(targets: Sequence[str], top: Path, side: _Revision) -> list[str]:
    """Return a revision's versions of the suites and paths that the user named, where it has them."""
    own = []
    for target in targets:
        suite, path = side.root / "suites" / target, Path(target).resolve()
        if Path(target).name == target != ".." and suite.is_dir():
            own.append(suite)
        elif path.is_relative_to(top):
            own.append(side.top / path.relative_to(top))
    return [str(path) for path in own if path.exists()]


def _check_code(known: RevisionFacts, trees: Trees, out: Path, project: Path) -> RevisionFacts:
    base_files, head_files = (files_under_test(out / side, project) for side in ("base", "head"))
    if bypassed := trees.bypassed_change(base_files):
        return replace(known, no_verdict=f"both sides ran the same code: {bypassed}")
    if trees.ran_a_change(base_files, head_files):
        return known
    return replace(known, same_code="no operator, kernel or launch file that they ran differs between the revisions")


def _left_out(root: Path, head: Side) -> list[str]:
    ran = set(head.table["suite"])
    others = [name for name in suite_names(root) if name not in ran]
    if not others:
        return []
    return [f"Compared: {', '.join(sorted(ran))}. Left out: {', '.join(others)}; add a suite with --suite NAME."]


def _in_revision(target: str, top: Path, copy: Path) -> str:
    """A path into the checkout means head's version of that file, if it has one. A suite's name needs no change."""
    path = Path(target).resolve()
    if Path(target).name == target and ((find_root(Path.cwd()) or top) / "suites" / target).is_dir():
        return target
    if path.suffix.lower() == ".toml" and path.is_file():
        _copy_missing_launch_files([path], top, copy)
    if path.is_relative_to(top) and (own := copy / path.relative_to(top)).exists():
        return str(own)
    return str(path) if path.exists() else target


def _copy_missing_launch_files(files: Sequence[Path], top: Path, copy: Path) -> None:
    """Give a revision the launch files that it lacks, where it has a kernel that they fit."""
    for file in files:
        if file.is_relative_to(top) and not (lent := copy / file.relative_to(top)).exists():
            lent.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, lent)
            try:
                check_file(LaunchFile(lent), DEFAULT_SEED)
            except UsageError:
                lent.unlink()


def _run_module(arguments: list[str], folder: Path, first_on_path: Path) -> int:
    """Run it in a process of its own, so that nothing that one side imported can serve the other."""
    inherited = [str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(first_on_path), *inherited])}
    # -P keeps the current folder off the import path: both sides use this harness, whatever the revisions hold.
    command = [sys.executable, "-P", "-m", *arguments]
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # it stops even if this process is killed
    ) as run:
        previous = signal.signal(signal.SIGTERM, lambda *_: run.terminate())
        try:
            status = run.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                run.wait(_SECONDS_TO_REPORT)  # a terminal has sent it Ctrl-C too
            run.terminate()
            run.wait()
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
    if status in (INTERRUPTED, -signal.SIGTERM):
        raise KeyboardInterrupt
    return status
