"""Does the work of `audit --patch`: tries edits on a copy of the project, and keeps those that it proves."""

import contextlib
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.check.audit.commands import without_card
from lt_harness.check.audit.other_cards import ServersByCard
from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.results import SubjectResult
from lt_harness.check.audit.search.groundwork import in_series
from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.trials import ServerSetup
from lt_harness.check.patching.choosing import Chooser
from lt_harness.check.patching.copying import ProjectCopy
from lt_harness.check.patching.mending import Mender
from lt_harness.check.patching.pricing import Compilers, Pricer
from lt_harness.check.patching.proof import Proof, ProofJob, prove
from lt_harness.check.patching.remedies import Patch
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.writing import write_patch
from lt_harness.errors import NotSupported, UsageError
from lt_harness.pipelines.preparing import prepared
from lt_harness.pipelines.processes import variable
from lt_harness.units import counted
from lt_harness.virtual import recipes


@dataclass(frozen=True)
class _Rerun:
    """How the audit ran, so that it can run again on the copy."""

    setup: ServerSetup
    limits: Limits
    processes: int


class Patcher:
    """Made before the audit begins, whose processes then leave in its folder what pricing needs."""

    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._stack = contextlib.ExitStack()
        folder = tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True)
        self._scratch = Path(self._stack.enter_context(folder)).resolve()
        self._stack.enter_context(variable(recipes.FOLDER_VARIABLE, str(self._scratch)))
        self._compilers = self._stack.enter_context(contextlib.closing(Compilers(processes)))

    def patch(
        self, audit: Audit, texts: ProjectTexts, roots: Iterable[Path], setup: ServerSetup, limits: Limits
    ) -> Patch:
        launched = [kernel.id for kernel in audit.kernels if kernel.tests]
        pricer = Pricer(texts, launched, self._scratch, setup.gpu.chosen_card, self._compilers)
        rerun = _Rerun(setup, limits, self._processes)
        with contextlib.closing(_CopyProver(texts, list(roots), rerun, self._scratch)) as prover:
            mended = Mender(texts, audit, Chooser(texts, launched, pricer), prover.prove, limits.ceiling).run()
        return write_patch(texts, audit, mended, pricer, limits.ceiling)

    def close(self) -> None:
        self._stack.close()


class _CopyProver:
    def __init__(self, texts: ProjectTexts, roots: list[Path], rerun: _Rerun, scratch: Path) -> None:
        self._texts, self._roots, self._rerun, self._scratch = texts, roots, rerun, scratch
        self._copy: ProjectCopy | None = None
        self._has_prepared = False

    def prove(self, edited: Mapping[str, str], jobs: Mapping[str, ProofJob]) -> dict[str, Proof]:
        gpu = self._rerun.setup.gpu
        print(
            f"trying edits of {counted(len(edited), 'file')} on a copy, with {counted(len(jobs), 'test')}",
            file=sys.stderr,
        )
        try:
            if gpu.prepare or gpu.setup:  # the copy that the audit built needs only the edited files again
                self._has_prepared = bool(gpu.prepare)
                with prepared(gpu, edited={self._texts.folder / file: text for file, text in edited.items()}):
                    return self._run(self._setup_for(jobs), jobs)
            self._copy = self._copy or ProjectCopy(self._texts, self._roots, self._scratch)
            self._copy.write(edited)
            with contextlib.chdir(self._copy.folder), variable("PYTHONPATH", self._copy.import_path()):
                return self._run(self._setup_for(jobs), jobs)
        except (UsageError, NotSupported) as error:  # such as a build that the edits break
            return {name: Proof(objection=str(error).partition("\n")[0]) for name in jobs}

    def _setup_for(self, jobs: Mapping[str, ProofJob]) -> ServerSetup:
        """Only the files of these tests are imported, and no path leads back to the user's folder."""
        setup, files = self._rerun.setup, dict.fromkeys(job.before.file for job in jobs.values())
        if setup.script:
            return replace(setup, script=tuple(map(self._relative, setup.script)))
        launch_files = tuple(file for file in files if file in setup.launch_files)
        return replace(
            setup, tests=tuple(file for file in files if file not in launch_files), launch_files=launch_files
        )

    def _relative(self, word: str) -> str:
        return os.path.relpath(word, self._texts.folder) if Path(word).is_relative_to(self._texts.folder) else word

    def _run(self, setup: ServerSetup, jobs: Mapping[str, ProofJob]) -> dict[str, Proof]:
        all_series = list(in_series(jobs, lambda name: jobs[name].before.file))
        waiting: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        for series in sorted(all_series, key=lambda names: -sum(jobs[name].before.cpu_seconds for name in names)):
            waiting.put(series)
        proofs: dict[str, Proof] = {}
        servers = [ServersByCard(setup, Path.cwd()) for _ in range(min(self._rerun.processes, len(all_series)))]
        stopped = threading.Event()

        def work(server: ServersByCard) -> None:
            with contextlib.suppress(queue.Empty), contextlib.ExitStack() as stack:
                stack.callback(server.stop)
                server.start()
                while not stopped.is_set():
                    earlier: list[SubjectResult] = []
                    for name in waiting.get_nowait():
                        subject = server.subjects.get(without_card(name))
                        proofs[name] = prove(subject, server.run, self._rerun.limits, jobs[name], earlier)
                        earlier += filter(None, [proofs[name].result])

        with ThreadPoolExecutor(len(servers)) as pool:
            try:
                list(pool.map(work, servers))
            except BaseException:
                stopped.set()
                for server in servers:
                    server.kill()
                raise
        return proofs

    def close(self) -> None:
        if self._has_prepared:  # the command may have installed the edited build
            with prepared(self._rerun.setup.gpu):
                pass
