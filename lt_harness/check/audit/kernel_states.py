"""Says of one kernel how far all the tests together took it. It is clean only if every site is settled."""

import ast
import linecache
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from lt_harness.check.audit.results import Reach, SiteResult, SiteState
from lt_harness.model.places import Place
from lt_harness.units import counted
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.judge import Word
from lt_harness.verdicts.records import KernelId

_ACCESSES = ("load", "store", "atomic_", "make_block_ptr")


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
    doubts += _branches_never_compiled(id_, reach.compiled_lines)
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


def _branches_never_compiled(kernel: KernelId, lines: set[int]) -> Iterator[Doubt]:
    """Triton leaves out an arm that a `constexpr` rules out, so no site stands for it."""
    if not lines or not kernel.file.endswith(".py"):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(linecache.getlines(kernel.file)))
    except (SyntaxError, ValueError):
        return

    def ran(nodes: Sequence[ast.stmt]) -> bool:
        return any(nodes[0].lineno <= line <= (nodes[-1].end_lineno or 0) for line in lines)

    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and ran(node.body)]
    branches = [node for function in functions for node in ast.walk(function) if isinstance(node, ast.If)]
    reported = 0  # the last line of the last such arm, within which others may lie
    for arm in sorted(
        (arm for node in branches for arm in (node.body, node.orelse) if arm), key=lambda arm: arm[0].lineno
    ):
        if arm[0].lineno > reported and not ran(arm) and _has_access(arm):
            reported = arm[-1].end_lineno or 0
            yield Doubt(DoubtKind.BRANCH_NOT_TAKEN, "a load or a store", Place(kernel.file, arm[0].lineno))


def _has_access(arm: Sequence[ast.stmt]) -> bool:
    calls = (node for statement in arm for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(getattr(call.func, "attr", "").startswith(_ACCESSES) for call in calls)
