"""Joins what all the tests showed into one list of findings, one table of kernels, and one verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from lt_harness.check.audit.commands import command_for
from lt_harness.check.audit.kernel_states import AuditedKernel, State, audited_kernel
from lt_harness.check.audit.results import AuditFault, FailingCall, Reach, SubjectResult
from lt_harness.check.audit.search.plausibility import is_far_fetched
from lt_harness.check.patching.remedies import Patch, Treatment
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import Place
from lt_harness.verdicts.judge import FaultId, Word
from lt_harness.verdicts.records import KernelId


@dataclass
class AuditedFinding:
    kernels: list[KernelId]
    fails_from: list[FailingCall]  # the one that users are likeliest to meet is first
    gpu: GpuOptions = field(default_factory=GpuOptions)  # of the audit
    accepted: str | None = None
    place_to_edit: Place | None = None
    treatment: Treatment | None = None  # with --patch

    @property
    def smallest(self) -> FailingCall:
        return self.fails_from[0]

    @property
    def place(self) -> Place | None:
        return self.smallest.finding.place or self.smallest.call

    @property
    def cause(self) -> Place | None:
        """The line to edit."""
        return self.place_to_edit or self.place

    def command(self, on_real_gpu: bool = False) -> str:
        return command_for(self.smallest.test, self.smallest.sizes, self.gpu, on_real_gpu)


@dataclass
class ChangeUnderReview:
    """What `--changed` adds to an audit."""

    base: str  # as the user named it
    commit: str
    files: list[str]
    scope: str = ""  # which tests ran, or why none did
    mended: list[AuditedFinding] = field(default_factory=list)  # base's


@dataclass
class Audit:
    findings: list[AuditedFinding]
    kernels: list[AuditedKernel]
    tests: list[SubjectResult]
    tests_left: int = 0  # that an interruption kept from running
    accepted_tests: dict[str, str] = field(default_factory=dict)  # reasons, by name
    notes: list[str] = field(default_factory=list)
    beyond: list[AuditedFinding] = field(default_factory=list)  # they need more than the ceiling, or a row of 2^31
    patch: Patch | None = None
    change: ChangeUnderReview | None = None
    kernels_elsewhere: int = 0  # of the project, which these tests or this change have nothing to do with
    next_steps: dict[KernelId, str] = field(default_factory=dict)  # for each gap
    blocked: set[KernelId] = field(default_factory=set)  # not reached, and a test that may launch them did not run

    @property
    def new_findings(self) -> list[AuditedFinding]:
        return [finding for finding in self.findings if finding.accepted is None]

    @property
    def new_gaps(self) -> list[AuditedKernel]:
        return [kernel for kernel in self.kernels if kernel.is_gap and kernel.accepted is None]

    @property
    def new_problems(self) -> list[SubjectResult]:
        return [test for test in self.tests if test.problem and test.name not in self.accepted_tests]

    @property
    def verdict(self) -> Word:
        if self.new_findings:
            return Word.FAULT
        has_launched = any(kernel.tests for kernel in self.kernels) or bool(self.findings)
        is_covered = (has_launched or bool(self.change)) and not (self.new_gaps or self.new_problems or self.tests_left)
        return Word.CLEAN if is_covered else Word.INCONCLUSIVE


def join_results(
    results: Sequence[SubjectResult], inventory: Mapping[KernelId, int], tests_left: int, ceiling: int
) -> Audit:
    launched = {reach.kernel for result in results for reach in result.reaches}
    names = {kernel: _in_project(kernel, inventory) for kernel in launched}
    found = _findings([fault for result in results for fault in result.faults], names, ceiling)
    findings = [finding for finding in found if finding.smallest.counts(ceiling)]
    reaches: dict[KernelId, list[tuple[str, Reach]]] = {}
    for result in results:
        for reach in result.reaches:
            reaches.setdefault(names[reach.kernel], []).append((result.name, reach))
    kernels = [AuditedKernel(kernel, line) for kernel, line in inventory.items() if kernel not in reaches]
    for kernel, by_test in reaches.items():
        faults = [finding.place for finding in findings if kernel in finding.kernels]
        kernels.append(audited_kernel(kernel, inventory.get(kernel), by_test, faults))
    kernels.sort(key=lambda kernel: (list(State).index(kernel.state), kernel.id.file, kernel.line))
    beyond = [finding for finding in found if not finding.smallest.counts(ceiling)]
    finished = [result for result in results if not result.is_partial]
    notes = list(dict.fromkeys(note for result in results for note in result.notes))
    return Audit(findings, kernels, finished, tests_left, notes=notes, beyond=beyond)


def _in_project(kernel: KernelId, inventory: Mapping[KernelId, int]) -> KernelId:
    """The tests may launch an installed copy of a kernel, or one that load_inline wrote out."""
    if kernel in inventory or not PurePath(kernel.file).is_absolute():
        return kernel
    parts = PurePath(kernel.file).parts
    namesakes = [each for each in inventory if each.name == kernel.name]
    copies = [
        each for each in namesakes if PurePath(each.file).parts[-2:] == parts[-len(PurePath(each.file).parts[-2:]) :]
    ]
    inline = [each for each in namesakes if each.file.endswith(".py") and kernel.file.endswith(".cu")]
    candidates = copies or inline
    return candidates[0] if len(candidates) == 1 else kernel


def _findings(faults: Iterable[AuditFault], names: Mapping[KernelId, KernelId], ceiling: int) -> list[AuditedFinding]:
    def rank(call: FailingCall) -> tuple[bool, bool, int]:
        return not call.counts(ceiling), is_far_fetched(call.sizes), call.bytes

    by_id: dict[FaultId, AuditedFinding] = {}
    for fault in faults:
        finding = by_id.setdefault(fault.id, AuditedFinding([], []))
        finding.kernels = sorted({*finding.kernels, *(names[kernel] for kernel in fault.kernels)})
        finding.fails_from += fault.failing
    for finding in by_id.values():
        best: dict[object, FailingCall] = {}
        for call in sorted(finding.fails_from, key=lambda call: (rank(call), len(call.sizes), call.test)):
            best.setdefault((call.test.partition("[")[0], call.parameter, call.is_joint), call)
        finding.fails_from = list(best.values())
    return sorted(
        by_id.values(), key=lambda each: (rank(each.smallest), FaultId.of(each.smallest.finding, each.smallest.call))
    )
