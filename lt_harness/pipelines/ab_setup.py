"""Holds what `ab` does alike for suites and for a command: choose the revisions, build them, and give the verdict."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.compare.comparison import RevisionFacts, compare
from lt_harness.compare.limits import RegressionLimits
from lt_harness.compare.sides import Side
from lt_harness.errors import Exit, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.pipelines.preparing import building_environment, building_variables
from lt_harness.pipelines.processes import importing_from, run_process
from lt_harness.pipelines.revisions import Repository
from lt_harness.pipelines.trailers import Trailers, read_trailers
from lt_harness.reports.comparison_report import check_out_folder, publish_comparison
from lt_harness.results.store import fresh_folder, refuse_overwrite
from lt_harness.run.discovery.project import current_root

COPIES = ".sources"  # hidden, or pytest and linters would take the copies for part of the project
_LOG_LINES = 15


@dataclass(frozen=True)
class AbOptions:
    base_rev: str
    head_rev: str | None  # None means the working tree
    limits: RegressionLimits
    out: Path | None = None
    prepare: str | None = None
    allow_same_code: bool = False
    trailers: bool | None = None  # by default they are read if base is a branch, as in a pull request


@dataclass(frozen=True)
class Revision:
    """One side's files are a copy of a commit, a copy of the working tree, or the checkout itself."""

    name: str  # base or head
    commit: str | None
    top: Path  # of the repository
    root: Path  # of the project
    import_path: Sequence[Path] = ()  # serves its packages, before any other folder

    def announce(self) -> None:
        print(f"{self.name}: {self.commit[:10] if self.commit else 'the working tree'}", file=sys.stderr)


class Review:
    """A review is one call of `ab`: two revisions of a repository, and the folder for their results."""

    def __init__(self, options: AbOptions) -> None:
        self.options = options
        self.root = current_root()
        self.repository = Repository(self.root)
        self._head_commit = self.repository.commit(options.head_rev or "HEAD")
        self._base_commit = self.repository.base_commit(options.base_rev, self._head_commit)
        self.out = (options.out or fresh_folder(self.root, "-ab")).resolve()
        check_out_folder(self.out)
        refuse_overwrite(self.out, "base", "head", COPIES)

    def revisions(self, copies: Path, has_setup: bool = False) -> tuple[Revision, Revision]:
        """Return base and head. The working tree is copied too if it must be built, so that it is only ever read."""
        base = self._copy("base", self._base_commit, copies)
        if self.options.head_rev:
            return base, self._copy("head", self._head_commit, copies)
        if self.options.prepare or has_setup:
            return base, self._copy("head", None, copies)
        return base, Revision("head", None, self.repository.top, self.root)

    def prepare(self, side: Revision, folder: Path, gpu: GpuOptions | None = None) -> str:
        """Build the side, if the user said how, and for a virtual GPU if one is given. Returns why that failed."""
        if not self.options.prepare:
            return ""
        base = importing_from(side.import_path)
        with (
            building_environment(base | building_variables(side.top, gpu)) if gpu else nullcontext(base) as environment
        ):
            command = ["sh", "-c", self.options.prepare]
            status = self.run_logged(command, environment, folder, f"{side.name}-prepare.log")
        if not status:
            return ""
        log = self.out / f"{side.name}-prepare.log"
        print(log_tail(log), file=sys.stderr)
        return f"{side.name} could not be built: --prepare exited with status {status}; see {shown(log)}"

    def run_logged(self, command: Sequence[str], environment: Mapping[str, str], folder: Path, log: str) -> int:
        with (self.out / log).open("wb") as file:
            return run_process(command, folder, environment, file, subprocess.STDOUT)

    def judge(self, base: Side, head: Side, known: RevisionFacts) -> Exit:
        options, trailers = self.options, Trailers()
        if self.repository.is_branch(options.base_rev) if options.trailers is None else options.trailers:
            trailers = read_trailers(self.repository, self._base_commit, self._head_commit)
        known = replace(
            known,
            notes=[*known.notes, *trailers.notes],
            allow_same_code=options.allow_same_code or known.allow_same_code,
        )
        try:
            comparison = compare(base, head, replace(options.limits, trailers=trailers.reasons), known)
        except UsageError as error:
            raise UsageError(f"{error}. Both runs are kept in {shown(self.out)}, for `lt-harness compare`.") from None
        publish_comparison(comparison, self.out)
        return comparison.exit

    def _copy(self, name: str, commit: str | None, copies: Path) -> Revision:
        top, links = copies / name, copies / f"{name}-imports"
        root = self.repository.export_project(commit, self.root, top)
        links.mkdir()
        return Revision(name, commit, top, root, self.repository.redirect_imports(self.root, top, links))


def log_tail(log: Path) -> str:
    return "\n".join(log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-_LOG_LINES:])
