"""Says of one kernel how far all the tests together took it. It is clean only if every site is settled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from lt_harness.check.audit.branches import branches_never_compiled
from lt_harness.check.audit.results import Reach, SiteResult, SiteState
from lt_harness.model.places import Place
from lt_harness.units import counted
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.judge import Word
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
    limit: str = ""  # up to which it was checked, if that came before its tensors had 2^31 elements
    detail: str = "no test launched it"
    tests: list[str] = field(default_factory=list)
    accepted: str | None = None  # the reason
    doubts: list[Doubt] = field(default_factory=list)  # that keep it from being clean
    beyond: list[SiteResult] = field(default_factory=list)  # sites that reach their limits only past the ceiling

    @property
    def is_gap(self) -> bool:
        return self.state not in (State.FAULT, State.CLEAN)


def audited_kernel(
    id_: KernelId, line: int | None, by_test: Sequence[tuple[str, Reach]], faults: Sequence[Place | None]
) -> AuditedKernel:
    """`faults` has the place of each of its findings."""
    reach = Reach(id_, line or by_test[0][1].line)
    for _, each in by_test:
        reach.join(each)
    tensors = reach.sites.get(Reach.TENSORS, SiteResult(SiteState.CONSTANT, ""))
    sites = [site for key, site in reach.sites.items() if key != Reach.TENSORS]
    doubts = [*reach.doubts, *(site.doubt for site in (tensors, *sites) if site.doubt)]
    doubts += branches_never_compiled(id_, reach.compiled_lines)
    if tensors.state is SiteState.CONSTANT and not reach.doubts:
        doubts.insert(0, Doubt(DoubtKind.NEVER_GROWN, id_.name))
    kernel = AuditedKernel(
        id_,
        reach.line,
        State(Word.of(bool(faults), doubts).value),
        reach.largest_offset,
        reach.largest_tensor,
        tensors.limit,
        tests=[test for test, _ in by_test],
        doubts=list(dict.fromkeys(doubts)),
        beyond=sorted((site for site in sites if site.beyond_bytes), key=lambda site: site.beyond_bytes or 0),
    )
    if kernel.state is State.INCONCLUSIVE and not reach.doubts and tensors.state < SiteState.LIMITED:
        kernel.state = State.ONLY_SMALL
    kernel.detail = _detail(kernel, faults)
    return kernel


def _detail(kernel: AuditedKernel, faults: Sequence[Place | None]) -> str:
    if kernel.state is State.FAULT:
        places = sorted({(place.file, place.line) for place in faults if place})
        lines = [str(line) if file == kernel.id.file else f"{file}:{line}" for file, line in places]
        return f"fails at line{'s' * (len(lines) > 1)} {', '.join(lines)}"
    if kernel.doubts:
        more = f" And {counted(len(kernel.doubts) - 1, 'more doubt')}." if len(kernel.doubts) > 1 else ""
        return kernel.doubts[0].sentence() + more
    offset = kernel.largest_offset or 0
    detail = f"up to a limit: {kernel.limit}" if kernel.limit else "every site settled"
    if not kernel.limit and offset >= 2**31:
        detail += ", past 2^32" if offset >= 2**32 else ", past 2^31"
    return f"{detail}; for {kernel.beyond[0].name}, {kernel.beyond[0].limit}" if kernel.beyond else detail
