"""The one verdict over all that a program did on the virtual GPU."""

import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lt_harness.check.programs import ProgramRun
from lt_harness.check.repository import repository_root
from lt_harness.check.verdict import Located, Verdict, place_json, strict_findings
from lt_harness.model.places import Place, spot
from lt_harness.sim import Finding, describe_reach
from lt_harness.text import clip, one_line
from lt_harness.toolchain.extraction.preprocessing import advice
from lt_harness.units import counted
from lt_harness.virtual.records import (
    ChildStarted,
    Ending,
    Event,
    HostExcuse,
    HostFinding,
    Launched,
    MadeUp,
    Missing,
    NotChecked,
    TestEnded,
    Unsupported,
)

_MOST_LISTED = 8
_LONGEST_COMMAND = 80
_Event = TypeVar("_Event", bound=Event)


@dataclass
class KernelCheck:
    """All the launches of one kernel."""

    name: str
    place: Place | None
    launches: list[Launched]
    has_findings: bool = False

    @property
    def largest_offset(self) -> int:
        return max(launch.largest_offset for launch in self.launches)

    @property
    def state(self) -> str:
        if self.has_findings:
            return "fault"
        return "inconclusive" if any(launch.unfinished for launch in self.launches) else "clean"

    def sentence(self) -> str:
        blocks = sum(launch.blocks for launch in self.launches)
        blocks_run = sum(launch.blocks_run for launch in self.launches)
        launches = "1 launch" if len(self.launches) == 1 else f"{len(self.launches):,} launches"
        if all(launch.is_whole for launch in self.launches):
            ran = "ran whole"
        else:
            ran = f"ran {blocks_run:,} of {counted(blocks, self.launches[0].block_noun)}"
            ran += ", skipping through long loops" if blocks_run == blocks else ""
        reach = describe_reach(self.largest_offset)
        if self.has_findings:
            reach = f"largest offset {self.largest_offset:,}"
        return f"{self.name} ({spot(self.place)}): {self.state}; {launches}, {ran}; {reach}"

    def json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **place_json(self.place),
            "state": self.state,
            "launches": len(self.launches),
            "largest_offset": self.largest_offset,
        }


class ProgramVerdict(Verdict):
    def __init__(self, run: ProgramRun, strict: bool = False) -> None:
        self._run, self._records = run, run.records
        for serial, launch in _unfilled(run):
            if short_grid := dict(launch.short_grids).get(serial):
                launch.findings = tuple(dict.fromkeys([*launch.findings, short_grid]))
        launches = self._all(Launched)
        kernels: dict[object, KernelCheck] = {}
        found: dict[object, Located] = {}
        for launch in launches:
            kernel = kernels.setdefault((launch.kernel, launch.place), KernelCheck(launch.kernel, launch.place, []))
            kernel.launches.append(launch)
            kernel.has_findings |= bool(launch.findings or (strict and strict_findings(launch.excused)))
        for record in self._records:
            for located in _findings(record, strict):
                place = located.finding.place
                found.setdefault((place.file, place.line) if place else located.finding.headline, located)
        self.kernels = list(kernels.values())
        self._obstacles = list(self._find_obstacles())
        super().__init__(
            name=clip(one_line(run.name), _LONGEST_COMMAND),
            findings=list(found.values()),
            is_conclusive=not self._obstacles,
            is_whole=all(launch.is_whole for launch in launches),
            largest_offset=max((launch.largest_offset for launch in launches), default=0),
            excused=[
                *(wrap for launch in launches for wrap in launch.excused),
                *(excuse.wrap for excuse in self._all(HostExcuse)),
            ],
            replaced_headers=(header for launch in launches for header in launch.replaced_headers),
            place=next((record.call for record in self._records if record.call), None),
            root=repository_root(Path.cwd() / "any") or Path.cwd(),
        )

    def headline(self) -> str:
        if self.findings:
            return f"fault: {self.name}; {counted(len(self.findings), 'finding')}"
        return super().headline() if self.kernels else f"{self.word}: {self.name}"

    def json(self) -> dict[str, Any]:
        return super().json() | {"kernels": [kernel.json() for kernel in self.kernels]}

    def runs(self) -> Iterator[str]:
        for kernel in self.kernels:
            yield kernel.sentence()
        if endings := Counter(test.ending for test in self._all(TestEnded)):
            yield "tests: " + "; ".join(f"{endings[ending]:,} {ending}" for ending in Ending if endings[ending])

    def caveats(self) -> Iterator[str]:
        yield from self._obstacles
        yield from self._about_made_up_values()
        for wrap in self.excused:
            yield wrap.sentence()
        yield from self._about_gaps()
        yield from self._about_unchecked_work()
        if self.replaced_headers:
            yield advice(self.replaced_headers).strip()

    def _all(self, kind: type[_Event]) -> list[_Event]:
        return [record for record in self._records if isinstance(record, kind)]

    def _find_obstacles(self) -> Iterator[str]:
        """The reasons why the verdict cannot be clean."""
        run, tests = self._run, self._all(TestEnded)
        if not run.journals:
            yield (
                "No process had the virtual GPU. The command must start a Python that has lt-harness, and without "
                "-E, -I or -S; for a CUDA program, give its sources to --run."
            )
        elif not self.kernels and not self._all(HostFinding):
            yield "The program launched no kernel of its own, so nothing was checked."
        tests_explain_status = run.status == 1 and any(test.ending in (Ending.FAILED, Ending.FAULT) for test in tests)
        if run.status and not tests_explain_status:
            yield f"The program {_ending(run.status)}, so what it would have launched after that was not checked."
            for package in dict.fromkeys(record.package for record in self._all(Missing)):
                yield f"If it needs {package}, which is not installed, run: pip install {package}"
        for pid in run.unfinished:
            yield f"Process {pid} had not finished when the command ended."
        for what, record in _first_of_each((record.what, record) for record in self._all(Unsupported)):
            yield f"The virtual GPU does not support {what}{_at(record.call)}."
        for kernel in self.kernels:
            if launch := next((launch for launch in kernel.launches if launch.unfinished), None):
                yield f"A launch of {kernel.name}{_at(launch.call)} has no verdict: {launch.unfinished}."
        stopped = [test for test in tests if test.ending is Ending.STOPPED]
        for test in stopped[:_MOST_LISTED]:
            yield f"{test.test} stopped early: {test.reason}"
        if len(stopped) > _MOST_LISTED:
            yield f"So did {counted(len(stopped) - _MOST_LISTED, 'other test')}."

    def _about_made_up_values(self) -> Iterator[str]:
        if reads := _first_of_each((spot(record.call), record) for record in self._all(MadeUp)):
            yield (
                "Made-up values reached the host, so what the program decided or printed from them proves nothing: "
                f"{_listed(f'{place} ({record.how})' for place, record in reads)}."
            )
        if undecided := [test.test for test in self._all(TestEnded) if test.ending is Ending.UNDECIDED]:
            yield f"The launches of these tests were checked, but their assertions were not: {_listed(undecided)}."
        for kernel in self.kernels:
            if names := [f"`{name}`" for launch in kernel.launches for name in launch.unknown_integers]:
                yield (
                    f"{kernel.name} got zeros for the integers of {_listed(names)}, whose range is not known. "
                    "If they are indices, the offsets that they lead to were not checked."
                )

    def _about_gaps(self) -> Iterator[str]:
        """Unless the grid is to blame, a gap is no finding, because a program may allocate more than it uses."""
        left = _unfilled(self._run)
        gaps = (dict(launch.gaps)[serial] for serial, launch in left if serial not in dict(launch.short_grids))
        for place, gap in _first_of_each((spot(gap.place), gap) for gap in gaps):
            yield f"Check that this is meant, since no later kernel fills the gap: {place}: {gap.headline}."

    def _about_unchecked_work(self) -> Iterator[str]:
        by_library: dict[str, list[str]] = {}
        for record in self._all(NotChecked):
            by_library.setdefault(record.library, []).append(record.function)
        for library, functions in by_library.items():
            yield f"Work done by {library} was not checked: {_listed(functions)}."
        run = self._run
        started = [ChildStarted(run.name, run.pid), *self._all(ChildStarted)] if run.journals else []
        if commands := [
            clip(one_line(each.command), _LONGEST_COMMAND) for each in started if each.pid not in run.journals
        ]:
            yield f"These processes were not checked, apart from any Python that they started: {_listed(commands)}."


def _unfilled(run: ProgramRun) -> Iterator[tuple[int, Launched]]:
    """The serial number of each allocation that is left with a gap, and the launch that last wrote it."""
    for records in run.journals.values():
        writers: dict[int, Launched] = {}
        for launch in (record for record in records if isinstance(record, Launched)):
            writers.update(dict.fromkeys(launch.written, launch))
        yield from ((serial, launch) for serial, launch in writers.items() if serial in dict(launch.gaps))


def _findings(record: Event, strict: bool) -> Iterator[Located]:
    in_test = f", in {record.test}" if record.test else ""
    if isinstance(record, Launched):
        context = f"in {record.kernel}, launched{_at(record.call)}{_callers(record.call)}{in_test}"
        for finding in (*record.findings, *(strict_findings(record.excused) if strict else ())):
            yield Located(finding, record.kernel, context, call=record.call)
    elif isinstance(record, HostFinding | HostExcuse):
        called = f", called{_at(record.call)}{_callers(record.call)}" if record.call else ""
        findings = [record.finding] if isinstance(record, HostFinding) else strict_findings([record.wrap] * strict)
        for finding in findings:
            yield Located(finding, "", f"in host code{called}{in_test}", call=record.call)
    elif isinstance(record, TestEnded) and record.ending is Ending.FAILED:
        yield Located(Finding("test-failure", record.call, record.reason), "", f"on real values{in_test}")


def _at(call: Place | None) -> str:
    return f" at {call}" if call else ""


def _callers(call: Place | None) -> str:
    text = ""
    while call and (call := call.caller):
        text += f" from {call}"
    return text


def _ending(status: int) -> str:
    return f"ended with status {status}" if status > 0 else f"was killed by a signal ({signal.strsignal(-status)})"


def _first_of_each(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    firsts: dict[str, Any] = {}
    for key, value in pairs:
        firsts.setdefault(key, value)
    return list(firsts.items())


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - _MOST_LISTED:,} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + rest
