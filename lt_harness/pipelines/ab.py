"""Runs head's cases on two revisions' operators, and compares the results."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.check.launch_check import check_file
from lt_harness.check.launch_file import LaunchFile
from lt_harness.children.running import module_command
from lt_harness.compare.comparison import RevisionFacts
from lt_harness.compare.sides import Side, load_side
from lt_harness.errors import Exit, UsageError
from lt_harness.model.builds import DEFAULT_SEED
from lt_harness.model.places import shown
from lt_harness.pipelines.ab_setup import COPIES, Review, Revision
from lt_harness.pipelines.lost_cases import Outline, suite_changes
from lt_harness.pipelines.processes import importing_from, run_process
from lt_harness.pipelines.same_code import Trees, files_under_test
from lt_harness.results.spreadsheet import as_saved
from lt_harness.results.store import RUN_FILE
from lt_harness.results.table import make_table
from lt_harness.run.discovery.project import SHIPPED_ROOT, find_root
from lt_harness.run.discovery.suites import launch_files, suite_names
from lt_harness.run.request import DEFAULT_SUITE, RunRequest
from lt_harness.units import counted


def run_ab(review: Review, request: RunRequest, options: list[str]) -> Exit:
    """`options` spell the request, without its targets, for `run`."""
    checkout, out = review.repository.top, review.out
    # The copies stay, so that the commands that reproduce a failure still work afterwards.
    copies = out / COPIES
    copies.mkdir()
    (copies / ".gitignore").write_text("*\n")
    base, head = review.revisions(copies)
    targets = named = list(request.targets or [DEFAULT_SUITE])
    if head.top != checkout:
        if not (head.root / "suites").is_dir() and (review.root / "suites").is_dir():
            raise UsageError(
                f"{review.options.head_rev} has no suites/, and ab runs head's cases; name a later revision"
            )
        targets = [_in_revision(target, checkout, head.top) for target in named]
    folder = Path.cwd() if head.top == checkout else head.root

    head.announce()
    not_built = review.prepare(head, head.root)
    status = Exit.USAGE if not_built else _run_side(head, folder, options, targets, out)
    if not _has_run(status, out / "head"):
        if not (out / "head").exists():
            shutil.rmtree(copies)  # so that the corrected command can use the same --out
        if status == Exit.NO_VERDICT:
            return Exit.NO_VERDICT
        raise UsageError(not_built or "head could not be run, for the reason above")
    head_side = load_side(shown(out / "head"))
    head_cases = [] if request.shipped else _list_cases(head, folder, targets)

    base.announce()
    known = RevisionFacts()
    not_built = review.prepare(base, base.root)
    if not request.shipped and not not_built:  # the package's suites are the same on both sides
        known = _compare_suites(_list_cases(base, base.root, _own_targets(named, checkout, base)), head_cases, request)
        _copy_missing_launch_files(launch_files(targets, head.root), head.top, base.top)
    if not not_built and _has_run(_run_side(base, folder, options, targets, out), out / "base"):
        base_side = load_side(shown(out / "base"))
        known = _check_code(known, Trees(checkout, base.top, head.top), out, head.root)
    else:
        base_side = Side("not run", make_table([]))
        known = replace(known, no_verdict=not_built or "base could not be run, for the reason that it printed")
    notes = [*known.notes, *_left_out(SHIPPED_ROOT if request.shipped else head.root, head_side)]
    return review.judge(base_side, head_side, replace(known, notes=notes))


def _run_side(side: Revision, folder: Path, options: list[str], targets: list[str], out: Path) -> int:
    operators = [f"--ops-from={side.root}"] if side.commit else []
    return _run_module(
        ["lt_harness", "run", *options, f"--out={out / side.name}", *operators, "--", *targets], folder, side
    )


def _has_run(status: int, folder: Path) -> bool:
    return status != Exit.USAGE and (folder / RUN_FILE).exists()


def _compare_suites(before: list[Outline] | None, after: list[Outline] | None, request: RunRequest) -> RevisionFacts:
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


def _list_cases(side: Revision, folder: Path, targets: list[str]) -> list[Outline] | None:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        if _run_module(["lt_harness.pipelines.lost_cases", file.name, *targets], folder, side):
            return None
        return [Outline(**fields) for fields in json.load(file)]


def _own_targets(targets: Sequence[str], top: Path, side: Revision) -> list[str]:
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


def _run_module(arguments: list[str], folder: Path, side: Revision) -> int:
    """Run it in a process of its own, so that nothing that one side imported can serve the other."""
    return run_process(module_command(*arguments), folder, importing_from(side.import_path), subprocess.DEVNULL)
