"""Head's cases, run on two revisions' operators."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lt_harness.checking.check import check_file
from lt_harness.checking.launch_file import LaunchFile
from lt_harness.comparing.comparison import compare
from lt_harness.comparing.limits import Limits
from lt_harness.comparing.revisions import Repository
from lt_harness.comparing.sides import load_side
from lt_harness.discovery.project import current_root, find_root
from lt_harness.discovery.suites import launch_files
from lt_harness.errors import Exit, UsageError
from lt_harness.model.builds import DEFAULT_SEED
from lt_harness.model.origins import shown
from lt_harness.reports.comparison_report import check_out_folder, publish_comparison
from lt_harness.results.store import RUN_FILE, fresh_folder, refuse_overwrite
from lt_harness.running.request import DEFAULT_SUITE

_INTERRUPTED = 130
_COPIES = ".sources"  # hidden, or pytest and linters would take the copies for part of the project
_SECONDS_TO_REPORT = 10


def run_ab(
    base_rev: str, head_rev: str | None, targets: Sequence[str], options: list[str], limits: Limits, out: Path | None
) -> Exit:
    """`options` are passed on to `run`."""
    root = current_root()
    repository = Repository(root)
    head_commit = repository.commit(head_rev or "HEAD")
    commits = {"head": head_commit if head_rev else None, "base": repository.base_commit(base_rev, head_commit)}
    out = (out or fresh_folder(root, "-ab")).resolve()
    check_out_folder(out)
    refuse_overwrite(out, "base", "head", _COPIES)

    # The copies stay, so that the commands that reproduce a failure still work afterwards.
    sources = out / _COPIES
    roots = {
        side: repository.export_project(commit, root, sources / side) for side, commit in commits.items() if commit
    }
    (sources / ".gitignore").write_text("*\n")
    cases_from, head_top = Path.cwd(), repository.top
    if head_rev:
        cases_from, head_top = roots["head"], sources / "head"
        if not (cases_from / "suites").is_dir() and (root / "suites").is_dir():
            raise UsageError(f"{head_rev} has no suites/, and ab runs head's cases; name a later revision")
        targets = [_in_revision(target, repository.top, head_top) for target in targets]

    for side, commit in commits.items():
        print(f"{side}: {commit[:10] if commit else 'the working tree'}", file=sys.stderr)
        if side == "base" and "--shipped" not in options:
            _lend(launch_files(targets or [DEFAULT_SUITE], roots.get("head", root)), head_top, sources / side)
        arguments = [
            *options,
            f"--out={out / side}",
            *([f"--ops-from={roots[side]}"] if commit else []),
            "--",
            *targets,
        ]
        with tempfile.TemporaryDirectory() as links:
            if commit:
                repository.redirect_imports(root, sources / side, Path(links))
            status = _run(arguments, cases_from, links)
        if status == _INTERRUPTED:
            raise KeyboardInterrupt
        if status == Exit.USAGE or not (out / side / RUN_FILE).exists():
            if not (out / "head").exists():
                shutil.rmtree(sources)  # so that the corrected command can use the same --out
            if status == Exit.NO_VERDICT:
                return Exit.NO_VERDICT
            raise UsageError(f"{side} could not be run, for the reason above")

    base, head = (load_side(shown(out / side)) for side in ("base", "head"))
    try:
        comparison = compare(base, head, limits)
    except UsageError as error:
        raise UsageError(f"{error}. Both runs are kept in {shown(out)}, for `lt-harness compare`.") from None
    publish_comparison(comparison, out)
    return comparison.exit


def _in_revision(target: str, top: Path, copy: Path) -> str:
    """A path into the checkout means head's version of that file, if it has one. A suite's name needs no change."""
    path = Path(target).resolve()
    if Path(target).name == target and ((find_root(Path.cwd()) or top) / "suites" / target).is_dir():
        return target
    if path.suffix.lower() == ".toml" and path.is_file():
        _lend([path], top, copy)
    if path.is_relative_to(top) and (own := copy / path.relative_to(top)).exists():
        return str(own)
    return str(path) if path.exists() else target


def _lend(files: Sequence[Path], top: Path, copy: Path) -> None:
    """Give a revision the launch files that it lacks, where it has a kernel that they fit."""
    for file in files:
        if file.is_relative_to(top) and not (lent := copy / file.relative_to(top)).exists():
            lent.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, lent)
            try:
                check_file(LaunchFile(lent), DEFAULT_SEED)
            except UsageError:
                lent.unlink()


def _run(arguments: list[str], folder: Path, first_on_path: str) -> int:
    """In a process of its own, so that nothing that one side imported can serve the other."""
    inherited = [str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([first_on_path, *inherited])}
    # -P keeps the current folder off the import path: both sides use this harness, whatever the revisions hold.
    command = [sys.executable, "-P", "-m", "lt_harness", "run", *arguments]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as run:
        previous = signal.signal(signal.SIGTERM, lambda *_: run.terminate())
        try:
            return run.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                run.wait(_SECONDS_TO_REPORT)  # a terminal has sent it Ctrl-C too
            run.terminate()
            run.wait()
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
