"""Does the work of `audit --changed` that a plain audit lacks: the copy of base, and the choice of tests."""

import contextlib
import filecmp
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lt_harness.check.audit.changes.comparing import BaseAudit, compare_audits
from lt_harness.check.audit.changes.graph import SourceGraph
from lt_harness.check.audit.changes.impact import Impact, impact_of, is_prose
from lt_harness.check.audit.gaps import set_aside
from lt_harness.check.audit.inventory import kernels_in, source_files
from lt_harness.check.audit.kernel_states import State
from lt_harness.check.audit.outcome import Audit, ChangeUnderReview
from lt_harness.check.audit.trials import ServerSetup
from lt_harness.errors import NotSupported, UsageError
from lt_harness.pipelines.processes import importing_from, variable
from lt_harness.pipelines.revisions import Repository
from lt_harness.units import counted

_CACHES = ("__pycache__", ".egg-info", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis")


class ChangeReview:
    """Head is the working tree. Base is a copy outside the checkout, which lasts until `close`."""

    def __init__(self, revision: str, log_name: str, own_files: Iterable[Path]) -> None:
        """`own_files` are the audit's. They are no part of the change, nor is a folder with a file of `log_name`."""
        self._repository = repository = Repository(Path.cwd())
        self.top = repository.top
        commit = repository.base_commit(revision, repository.commit("HEAD"))
        self._stack = contextlib.ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="lt-harness-base-", ignore_cleanup_errors=True)
        self._scratch = Path(self._stack.enter_context(scratch)).resolve()
        self._top = self._scratch / (repository.top.name or "base")
        repository.export(commit, self._top)
        self._folder = self._top / Path.cwd().relative_to(repository.top)
        self._folder.mkdir(parents=True, exist_ok=True)
        own = {file.resolve() for file in own_files}
        changed = [file for file in self._changed(log_name) if file not in own]
        self.change = ChangeUnderReview(revision, commit, [os.path.relpath(file) for file in changed])
        self.impact = Impact()
        self._base: BaseAudit | None = None
        self._why_no_base = ""
        self._ignored: tuple[str, ...] = ()
        self._has_tests = True
        self._stack.enter_context(variable("PYTHONDONTWRITEBYTECODE", "1"))  # the checkout is only read

    def choose(self, setup: ServerSetup) -> bool:
        """Works out what the change can affect. Returns False if that is no test and no kernel."""
        change = self.change
        if not (code := [file for file in change.files if not is_prose(file)]):
            change.scope = "Only documents differ." if change.files else "There is nothing to audit."
            return False
        with contextlib.chdir(self._folder):
            base = _graph(self._top)
        head = _graph(self._repository.top)
        self.impact = impact = impact_of(code, base, head)
        if impact.files and (setup.script or setup.launch_files):
            impact.everything = impact.everything or "a script or a launch file may depend on any code"
        if impact.everything:
            change.scope = f"Every test ran, since {impact.everything}."
            return True
        paths = [Path(test.partition("::")[0]).resolve() for test in setup.tests]
        tested = {each.file for graph in (base, head) for each in graph.tests()} | set(map(os.path.relpath, paths))
        chosen = {file for file in impact.files & tested if any(map(Path(file).resolve().is_relative_to, paths))}
        if not chosen and not impact.relaunched:
            is_code = bool(impact.files)
            change.scope = "No test or kernel uses what differs." if is_code else "Only comments or layout differ."
            return False
        change.scope = f"The change can affect tests in {counted(len(chosen), 'file')}, and only those ran."
        self._ignored = tuple(sorted(file for file in tested - chosen if Path(file).suffix == ".py"))
        self._has_tests = bool(chosen)
        return True

    def narrowed(self, setup: ServerSetup) -> ServerSetup:
        """Leaves out the files of tests that the change cannot affect, so that they are not even imported."""
        tests = [test for test in setup.tests if os.path.relpath(test.partition("::")[0]) not in self._ignored]
        return replace(setup, tests=tuple(tests) if self._has_tests else (), ignored=self._ignored)

    @contextlib.contextmanager
    def in_base(self, setup: ServerSetup) -> Iterator[ServerSetup]:
        """Within this, the working folder and the imports are base's. A base that cannot run excuses nothing."""
        links = self._scratch / "lt-harness-imports"
        links.mkdir()
        import_path = importing_from(self._repository.redirect_imports(Path.cwd(), self._top, links))["PYTHONPATH"]
        tests, script = tuple(map(self._in_copy, setup.tests)), tuple(map(self._in_copy, setup.script))
        gpu = replace(setup.gpu, setup=setup.gpu.setup and self._in_copy(setup.gpu.setup))
        print(f"base: {self.change.commit[:10]}", file=sys.stderr)
        try:
            with contextlib.chdir(self._folder), variable("PYTHONPATH", import_path):
                tests = tuple(test for test in tests if Path(test.partition("::")[0]).exists())
                launch_files = tuple(filter(os.path.exists, setup.launch_files))
                yield replace(setup, tests=tests, launch_files=launch_files, script=script, gpu=gpu)
        except (UsageError, NotSupported) as error:
            self._why_no_base = str(error).strip().splitlines()[-1]
        print("head: the working tree", file=sys.stderr)

    def moved(self, root: Path) -> Path:
        top = self._repository.top
        return self._top / root.relative_to(top) if root.is_relative_to(top) else root

    def keep_base(self, audit: Audit) -> None:
        files = (Path(reach.kernel.file) for test in audit.tests for reach in test.reaches)
        in_checkout = (file for file in files if self._repository.holds(file))
        if stray := next(in_checkout, None):
            self._why_no_base = f"its tests ran the working tree's {stray}; say how to build it with --prepare"
        else:
            self._base = BaseAudit(audit, self._folder)

    def judge(self, audit: Audit, is_prepared: bool) -> None:
        """Raises UsageError if the tests ran an installed copy of the project, which has not the change."""
        own = {kernel.id for kernel in audit.kernels if not Path(kernel.id.file).is_absolute() and kernel.tests}
        launched = {reach.kernel for test in audit.tests for reach in test.reaches}
        copied = {kernel.name for kernel in own - launched}
        copies = sorted(
            kernel.file for kernel in launched - own if kernel.name in copied and kernel.file.endswith(".py")
        )
        if copies and not is_prepared and not self._repository.holds(Path(copies[0])):
            raise UsageError(
                f"the tests ran {copies[0]}, which is not the working tree's, so they cannot show the change; "
                "install the project with `pip install -e`, or say how to install it with --prepare"
            )
        audit.change = self.change
        if self._base:
            compare_audits(self._base, audit, self.impact, self.change)
        elif self._why_no_base:
            audit.notes.append(f"{self.change.base} could not be audited, so all counts as new: {self._why_no_base}.")
        before = {kernel.id: kernel.state for kernel in self._base.audit.kernels} if self._base else {}
        set_aside(
            audit,
            lambda kernel: (
                kernel.id in self.impact.relaunched
                or (kernel.accepted is None and (bool(self.impact.everything) or kernel.id in before))
                or before.get(kernel.id, State.NOT_REACHED) is not State.NOT_REACHED
            ),
        )

    def close(self) -> None:
        self._stack.close()

    def _changed(self, log_name: str) -> Iterator[Path]:
        top = self._repository.top
        in_base = (
            Path(folder, name).relative_to(self._top) for folder, _, names in os.walk(self._top) for name in names
        )
        files = {*self._repository.working_files(), *in_base}
        outputs = {file.parent for file in files if file.name in (log_name, "pyvenv.cfg")} - {Path()}
        for file in sorted(files):
            is_output = not outputs.isdisjoint(file.parents) or any(part.endswith(_CACHES) for part in file.parts)
            if not is_output and not _is_same(top / file, self._top / file):
                yield top / file

    def _in_copy(self, word: str) -> str:
        """Spells a path within the checkout so that it means base's own file."""
        return os.path.relpath(word) if Path(word).is_relative_to(self._repository.top) else word


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() and other.is_symlink():
        return one.readlink() == other.readlink()
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _graph(top: Path) -> SourceGraph:
    files = list(source_files(top))
    return SourceGraph(files, kernels_in(files).lines)
