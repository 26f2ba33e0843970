"""Runs an audit's jobs. They go through the same slots, dispatcher and cluster as those of a run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lt_harness.errors import UsageError
from lt_harness.results.record import Result, Status

if TYPE_CHECKING:
    from lt_harness.check.audit.other_cards import ServersByCard
    from lt_harness.check.audit.results import SubjectResult
    from lt_harness.check.audit.search.limits import Limits
    from lt_harness.check.audit.trials import ServerSetup, Subject
    from lt_harness.run.workers.protocol import AnyJob, Done


@dataclass(frozen=True)
class AuditJob:
    """Asks for one test function or launch file to be grown."""

    name: str
    folder: Path  # in which the audit began
    setup: "ServerSetup"
    limits: "Limits"
    batch: str  # the first test of its series
    earlier: tuple["SubjectResult", ...] = ()  # the tests before it there
    device: str = "sim"

    def following(self, job: "AnyJob", done: "Done") -> "AuditJob":
        assert isinstance(job, AuditJob)
        return replace(self, earlier=(*job.earlier, done.audited) if done.audited else job.earlier)

    def result(self, status: Status, detail: str = "") -> Result:
        return Result(self.name, "", "", self.device, 0, status, detail)


class Auditor:
    """Keeps one server, so that the tests are imported once however many jobs come."""

    def __init__(self) -> None:
        self._server: ServersByCard | None = None
        self.on_fault: Callable[[SubjectResult], None] = lambda so_far: None

    def subjects(self, setup: "ServerSetup", folder: Path) -> dict[str, "Subject"]:
        from lt_harness.check.audit.other_cards import ServersByCard

        if self._server is None:
            self._server = ServersByCard(setup, folder)
            self._server.start()
        return self._server.subjects

    def run(self, job: AuditJob) -> "SubjectResult":
        from lt_harness.check.audit.search.passes import audit_subject

        subject = self.subjects(job.setup, job.folder).get(job.name)
        if subject is None or self._server is None:
            raise UsageError(f"{job.name} was collected at first, but not by every worker")
        return self._server.with_cards_named(
            audit_subject(subject, self._server.run, job.limits, job.earlier, self.on_fault)
        )

    def kill(self) -> None:
        if server := self._server:
            server.kill()

    def close(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None
