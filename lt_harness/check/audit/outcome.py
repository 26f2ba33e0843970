"""Joins what all the tests showed into one list of findings, one table of kernels, and one verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePath

from lt_harness.check.audit.commands import command_for
from lt_harness.check.audit.results import FailingCall, Fault, Reach, SubjectResult
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import Place
from lt_harness.verdicts.records import KernelId


class State(StrEnum):
    FAULT = "fault"
    INCONCLUSIVE = "inconclusive"
    ONLY_SMALL = "only-small"
    CLEAN = "clean"
    NOT_REACHED = "not-reached"


@dataclass
class AuditedKernel:
    id: KernelId
    line: int
    state: State = State.NOT_REACHED
    largest_offset: int | None = None  # None if it was never launched
    largest_tensor: int | None = None
    limit: str = ""  # up to which it was checked, if a refusal or a declared limit came before 2^31
    detail: str = "no test launched it"
    tests: list[str] = field(default_factory=list)
    accepted: str | None = None  # the reason

    @property
    def is_gap(self) -> bool:
        return self.state not in (State.FAULT, State.CLEAN)


@dataclass
class AuditedFinding:
    kernels: list[KernelId]
    fails_from: list[FailingCall]  # the one that needs least memory is first
    gpu: GpuOptions = field(default_factory=GpuOptions)  # of the audit
    accepted: str | None = None

    @property
    def smallest(self) -> FailingCall:
        return self.fails_from[0]

    @property
    def place(self) -> Place | None:
        return self.smallest.finding.place or self.smallest.call

    def command(self, on_real_gpu: bool = False) -> str:
        return command_for(self.smallest.test, self.smallest.sizes, self.gpu, on_real_gpu)


@dataclass
class Audit:
    findings: list[AuditedFinding]
    kernels: list[AuditedKernel]
    tests: list[SubjectResult]
    tests_left: int = 0  # that an interruption kept from running
    accepted_tests: dict[str, str] = field(default_factory=dict)  # reasons, by name
    notes: list[str] = field(default_factory=list)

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
    def verdict(self) -> str:
        if self.new_findings:
            return "fault"
        has_launched = any(kernel.tests for kernel in self.kernels) or bool(self.findings)
        is_covered = has_launched and not (self.new_gaps or self.new_problems or self.tests_left)
        return "clean" if is_covered else "inconclusive"


def join_results(results: Sequence[SubjectResult], inventory: Mapping[KernelId, int], tests_left: int) -> Audit:
    launched = {reach.kernel for result in results for reach in result.reaches}
    names = {kernel: _in_project(kernel, inventory) for kernel in launched}
    findings = _findings([fault for result in results for fault in result.faults], names)
    faulty = {kernel for finding in findings for kernel in finding.kernels}
    reaches: dict[KernelId, list[tuple[str, Reach]]] = {}
    for result in results:
        for reach in result.reaches:
            reaches.setdefault(names[reach.kernel], []).append((result.name, reach))
    kernels = [AuditedKernel(kernel, line) for kernel, line in inventory.items() if kernel not in reaches]
    kernels += [_judged(kernel, inventory.get(kernel), pairs, kernel in faulty) for kernel, pairs in reaches.items()]
    for kernel in (kernel for kernel in kernels if kernel.state is State.FAULT):
        lines = sorted({each.place.line for each in findings if kernel.id in each.kernels and each.place})
        kernel.detail = f"fails at line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
    kernels.sort(key=lambda kernel: (list(State).index(kernel.state), kernel.id.file, kernel.line))
    return Audit(findings, kernels, list(results), tests_left)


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


def _findings(faults: Iterable[Fault], names: Mapping[KernelId, KernelId]) -> list[AuditedFinding]:
    by_cause: dict[object, AuditedFinding] = {}
    for fault in faults:
        finding = by_cause.setdefault(fault.cause, AuditedFinding([], []))
        finding.kernels = sorted({*finding.kernels, *(names[kernel] for kernel in fault.kernels)})
        finding.fails_from += fault.failing
    for finding in by_cause.values():
        # Where one size alone shows it, a pair would give a value that means nothing without the other's.
        calls = [call for call in finding.fails_from if not call.is_pair] or finding.fails_from
        smallest: dict[object, FailingCall] = {}
        for call in sorted(calls, key=lambda call: (call.bytes, call.test)):
            smallest.setdefault((call.test.partition("[")[0], call.parameter), call)
        finding.fails_from = list(smallest.values())
    return sorted(by_cause.values(), key=lambda finding: (finding.smallest.bytes, str(finding.place)))


def _judged(id_: KernelId, line: int | None, by_test: list[tuple[str, Reach]], is_faulty: bool) -> AuditedKernel:
    reaches = [reach for _, reach in by_test]
    offset = max(reach.largest_offset for reach in reaches)
    kernel = AuditedKernel(id_, line or reaches[0].line, State.CLEAN, offset, tests=[test for test, _ in by_test])
    kernel.largest_tensor = max(reach.largest_tensor for reach in reaches)
    unfinished = next((reach.unfinished for reach in reaches if reach.unfinished), "")
    furthest_first = sorted(reaches, key=lambda reach: -reach.largest_offset)
    kernel.limit = next((reach.limit for reach in furthest_first if reach.limit and offset < 2**31), "")
    if is_faulty:
        kernel.state = State.FAULT
    elif unfinished:
        kernel.state, kernel.detail = State.INCONCLUSIVE, unfinished
    elif offset >= 2**31:
        kernel.detail = "past 2^32" if offset >= 2**32 else "past 2^31"
    elif kernel.limit:
        kernel.detail = f"up to a limit: {kernel.limit}"
    else:
        obstacle = next((reach.obstacle for reach in furthest_first if reach.obstacle), "")
        kernel.state = State.ONLY_SMALL
        kernel.detail = obstacle or "no size of its tests takes it further; declare one with lt.size"
    return kernel
