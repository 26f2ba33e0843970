"""The one judge of what a run proves: which findings stand and which are the same, and what stays in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

from lt_harness.errors import Exit
from lt_harness.model.places import Place, spot
from lt_harness.verdicts.doubts import Cost, Doubt, DoubtKind
from lt_harness.verdicts.findings import IGNORE_COMMENT, ExcusedWrap, Finding
from lt_harness.verdicts.kinds import Basis, FindingKind
from lt_harness.verdicts.records import (
    Doubted,
    Filled,
    Gap,
    HostExcuse,
    HostFinding,
    KernelId,
    Launched,
    Record,
    Returned,
    TestEnded,
    TestEnding,
)

_Item = TypeVar("_Item")
# A launch that is given a wrong size or wrong indices has these through no fault of its own.
_CONSEQUENCES = (FindingKind.OUT_OF_BOUNDS, FindingKind.LAUNCH_LIMIT, FindingKind.UNWRITTEN)


class Word(StrEnum):
    """A verdict, from the worst to the best."""

    FAULT = "fault"
    INCONCLUSIVE = "inconclusive"
    CLEAN = "clean"

    @classmethod
    def of(cls, has_findings: bool, doubts: Iterable[Doubt]) -> "Word":
        if has_findings:
            return cls.FAULT
        return cls.INCONCLUSIVE if any(doubt.forbids_clean for doubt in doubts) else cls.CLEAN

    @property
    def exit_status(self) -> Exit:
        return {Word.FAULT: Exit.FAILURE, Word.INCONCLUSIVE: Exit.NO_VERDICT, Word.CLEAN: Exit.OK}[self]


class FaultId(NamedTuple):
    """Findings with the same id are one. Overflow and narrowing on one line need the same edit."""

    file: str
    line: int
    family: str

    @classmethod
    def of(cls, finding: Finding, call: Place | None) -> "FaultId":
        family = "integer" if finding.is_wrong_integer else str(finding.kind)
        place = finding.place or call
        return cls(place.file, place.line, family) if place else cls(finding.headline, 0, family)


@dataclass
class JudgedFinding:
    """A finding that stands, with the record in which it first came."""

    finding: Finding
    record: Record
    kernels: list[KernelId] = field(default_factory=list)  # all that have it, since several may call one helper
    builds: list[str] = field(default_factory=list)

    @property
    def id(self) -> FaultId:
        return FaultId.of(self.finding, self.record.call)

    @property
    def kernel(self) -> str:
        """Empty for host code."""
        return self.record.kernel if isinstance(self.record, Launched) else ""


@dataclass
class JudgedKernel:
    """All the launches of one kernel, or of one instance of a template."""

    launches: list[Launched] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    has_findings: bool = False

    @property
    def state(self) -> Word:
        return Word.of(self.has_findings, self.doubts)

    @property
    def largest_offset(self) -> int:
        return max(launch.largest_offset for launch in self.launches)


@dataclass
class _Stretch:
    """What earlier records mean for later ones. It lasts as long as a test, or else a process."""

    gaps: dict[int, tuple[Gap, Launched]] = field(default_factory=dict)  # by buffer
    doubts: list[Doubt] = field(default_factory=list)
    spoiled: set[int] = field(default_factory=set)  # the buffers that a wrong integer has sized or gone into
    host_went_wrong: bool = False  # since the last launch


class Judge:
    def __init__(self, *streams: Iterable[Record], strict: bool = False) -> None:
        """Each stream has the records of one process, or of one size of a launch file, in order.

        With `strict`, a wrap that a rule excuses is a finding too, unless a comment on its line excuses it.
        """
        self._strict = strict
        self._findings: dict[FaultId, JudgedFinding] = {}
        self._kernels: dict[tuple[str, Place | None], JudgedKernel] = {}
        self._doubts: dict[Doubt, None] = {}
        self._excused: dict[tuple[str, str], ExcusedWrap] = {}
        self._stretch = _Stretch()
        self.launches: list[Launched] = []
        for stream in streams:
            for record in stream:
                self._take(record)
            self._end_stretch()

    @property
    def word(self) -> Word:
        return Word.of(bool(self._findings), self._doubts)

    @property
    def findings(self) -> list[JudgedFinding]:
        return list(self._findings.values())

    @property
    def kernels(self) -> list[JudgedKernel]:
        return list(self._kernels.values())

    @property
    def doubts(self) -> list[Doubt]:
        """Those that forbid `clean` come first."""
        return sorted(self._doubts, key=lambda doubt: not doubt.forbids_clean)

    @property
    def obstacle(self) -> Doubt | None:
        """The first doubt that forbids `clean`."""
        return next((doubt for doubt in self._doubts if doubt.forbids_clean), None)

    @property
    def excused(self) -> list[ExcusedWrap]:
        return list(self._excused.values())

    @property
    def is_whole(self) -> bool:
        return all(launch.is_whole for launch in self.launches)

    @property
    def largest_offset(self) -> int:
        return max((launch.largest_offset for launch in self.launches), default=0)

    def _take(self, record: Record) -> None:
        stretch = self._stretch
        match record:
            case Launched():
                self._take_launch(record)
            case Filled(buffer):
                stretch.gaps.pop(buffer, None)
            case Returned(buffers):
                for gap, launch in (stretch.gaps.pop(buffer) for buffer in buffers if buffer in stretch.gaps):
                    self._weigh([gap.finding], launch, launch.doubts)
            case HostFinding(finding):
                self._weigh([finding], record, stretch.doubts)
                stretch.host_went_wrong |= finding.is_wrong_integer
            case HostExcuse(wrap):
                self._excuse(wrap, record)
            case Doubted(doubt):
                self._doubt(doubt, record)
                if doubt.costs(Cost.DATA_FINDINGS):
                    stretch.doubts.append(doubt)
            case TestEnded(ending, reason):
                self._end_stretch()
                if ending is TestEnding.FAILED:
                    self._keep(Finding(FindingKind.TEST_FAILURE, record.call, reason), record)
                elif ending is TestEnding.STOPPED:
                    self._doubt(Doubt(DoubtKind.CUT_SHORT, f"{record.test} stopped early: {reason}"), record)

    def _take_launch(self, launch: Launched) -> None:
        stretch = self._stretch
        self.launches.append(launch)
        self._kernel(launch).launches.append(launch)
        is_misled = stretch.host_went_wrong or not stretch.spoiled.isdisjoint(launch.used)
        own = [finding for finding in launch.findings if not (is_misled and finding.kind in _CONSEQUENCES)]
        self._weigh(own, launch, [*launch.doubts, *stretch.doubts])
        for doubt in launch.doubts:
            if doubt.kind is not DoubtKind.LOOSE_INDICES:  # it matters only to a finding, whose notes name it
                self._doubt(doubt, launch)
        for wrap in launch.excused:
            self._excuse(wrap, launch)

        went_wrong = any(finding.is_wrong_integer for finding in launch.findings)
        if stretch.host_went_wrong:
            stretch.spoiled.update(launch.used)
        elif went_wrong:
            stretch.spoiled.update(launch.written)
        stretch.host_went_wrong = False
        for buffer in launch.written:
            stretch.gaps.pop(buffer, None)
        if not went_wrong and not is_misled:
            stretch.gaps |= {gap.buffer: (gap, launch) for gap in launch.gaps}

    def _end_stretch(self) -> None:
        """A program may allocate more than it uses, so a gap that is left is a fault only if the grid is to blame."""
        for gap, launch in self._stretch.gaps.values():
            if gap.is_grids_fault:
                self._weigh([gap.finding], launch, [*launch.doubts, *self._stretch.doubts], Basis.CODE)
            else:
                self._doubt(Doubt(DoubtKind.UNUSED_SPACE, _in_brief(gap.finding)), launch)
        self._stretch = _Stretch()

    def _weigh(
        self, findings: Sequence[Finding], record: Record, doubts: Sequence[Doubt], weak: Basis = Basis.DATA
    ) -> None:
        """Keeps the findings of one record, unless a doubt could explain the first, from which the rest may follow."""
        if not findings:
            return
        first = findings[0]
        cost = Cost.ALL_FINDINGS | (Cost.DATA_FINDINGS if first.kind.basis is weak else Cost.NOTHING)
        if cause := next((doubt for doubt in doubts if doubt.costs(cost)), None):
            source = "the launch file, not the kernel" if cause.costs(Cost.ALL_FINDINGS) else "made-up values"
            because = "" if cause.forbids_clean else f"; {cause.reason}"
            self._doubt(Doubt(DoubtKind.UNCONFIRMED, f"{source}: {_in_brief(first)}{because}"), record)
            return
        for finding in findings:
            self._keep(finding, record)

    def _keep(self, finding: Finding, record: Record) -> None:
        judged = self._findings.setdefault(FaultId.of(finding, record.call), JudgedFinding(finding, record))
        if isinstance(record, Launched):
            self._kernel(record).has_findings = True
            _add_once(judged.kernels, record.kernel_id)
            _add_once(judged.builds, record.build)

    def _excuse(self, wrap: ExcusedWrap, record: Record) -> None:
        self._excused.setdefault((wrap.rule, spot(wrap.finding.place)), wrap)
        if self._strict and wrap.rule != IGNORE_COMMENT:
            finding = wrap.finding.with_notes(f"without --strict, the rule `{wrap.rule}` excuses this")
            self._weigh([finding], record, record.doubts if isinstance(record, Launched) else ())

    def _doubt(self, doubt: Doubt, record: Record) -> None:
        if doubt.place and doubt.place.caller:  # the same line is the same doubt, whoever called it
            doubt = replace(doubt, place=replace(doubt.place, caller=None))
        self._doubts[doubt] = None
        if isinstance(record, Launched):
            _add_once(self._kernel(record).doubts, doubt)

    def _kernel(self, launch: Launched) -> JudgedKernel:
        return self._kernels.setdefault((launch.kernel, launch.place), JudgedKernel())


def _in_brief(finding: Finding) -> str:
    return f"{spot(finding.place)}: {finding.headline}"


def _add_once(items: list[_Item], item: _Item) -> None:
    if item not in items:
        items.append(item)
