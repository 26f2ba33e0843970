"""What a program did on the virtual GPU, and how it ended."""

import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from lt_harness.check.programs import ProgramRun
from lt_harness.check.repository import repository_root
from lt_harness.check.verdict import MOST_LISTED, Verdict, place_json
from lt_harness.model.places import spot
from lt_harness.sim import describe_reach
from lt_harness.text import clip, one_line
from lt_harness.units import counted
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.judge import Judge, JudgedKernel, Word
from lt_harness.verdicts.records import (
    ChildStarted,
    Doubted,
    Event,
    Foreign,
    HostFinding,
    Launched,
    Missing,
    NotChecked,
    TestEnded,
    TestEnding,
    WantsAnotherCard,
)

_LONGEST_COMMAND = 80
_Event = TypeVar("_Event", bound=Event)


class ProgramVerdict(Verdict):
    def __init__(self, run: ProgramRun, strict: bool = False) -> None:
        self._run = run
        doubts = [*_about_other_languages(run), *_about_its_end(run), *_about_unchecked_work(run)]
        super().__init__(
            Judge(map(Doubted, doubts), *run.journals.values(), strict=strict),
            name=clip(one_line(run.name), _LONGEST_COMMAND),
            place=next((record.call for record in run.records if record.call), None),
            root=repository_root(Path.cwd() / "any") or Path.cwd(),
        )

    def headline(self) -> str:
        if self.findings:
            return f"fault: {self.name}; {counted(len(self.findings), 'finding')}"
        return super().headline() if self.judge.kernels else f"{self.word}: {self.name}"

    def json(self) -> dict[str, Any]:
        return super().json() | {"kernels": [_kernel_json(kernel) for kernel in self.judge.kernels]}

    def runs(self) -> Iterator[str]:
        by_library: dict[str, list[Launched]] = {}
        for kernel in self.judge.kernels:
            if kernel.launches[0].library and kernel.state is Word.CLEAN:
                by_library.setdefault(kernel.launches[0].library, []).extend(kernel.launches)
            else:
                yield _kernel_sentence(kernel)
        for library, launches in by_library.items():
            reach = describe_reach(max(launch.largest_offset for launch in launches))
            yield f"{library}'s own kernels ({_listed(launch.kernel for launch in launches)}): clean; {reach}"
        if endings := Counter(test.ending for test in _all(self._run, TestEnded)):
            yield "tests: " + "; ".join(f"{endings[ending]:,} {ending}" for ending in TestEnding if endings[ending])


def _kernel_sentence(kernel: JudgedKernel) -> str:
    first, count = kernel.launches[0], len(kernel.launches)
    blocks = sum(launch.blocks for launch in kernel.launches)
    blocks_run = sum(launch.blocks_run for launch in kernel.launches)
    launches = "1 launch" if count == 1 else f"{count:,} launches"
    if all(launch.is_whole for launch in kernel.launches):
        ran = "ran whole"
    else:
        ran = f"ran {blocks_run:,} of {counted(blocks, first.block_noun)}"
        ran += ", skipping through long loops" if blocks_run == blocks else ""
    reach = (
        f"largest offset {kernel.largest_offset:,}" if kernel.has_findings else describe_reach(kernel.largest_offset)
    )
    return f"{first.kernel} ({spot(first.place)}): {kernel.state}; {launches}, {ran}; {reach}"


def _kernel_json(kernel: JudgedKernel) -> dict[str, Any]:
    return {
        "name": kernel.launches[0].kernel,
        **place_json(kernel.launches[0].place),
        "state": kernel.state,
        "launches": len(kernel.launches),
        "largest_offset": kernel.largest_offset,
    }


def _about_other_languages(run: ProgramRun) -> Iterator[Doubt]:
    """Libraries import one in case it is wanted. It counts as needed if the program then did not do all its work."""
    has_skipped = any(test.ending in (TestEnding.SKIPPED, TestEnding.STOPPED) for test in _all(run, TestEnded))
    has_launched = any(not launch.library for launch in _all(run, Launched))
    for name, remedy in {record.name: record.remedy for record in _all(run, Foreign)}.items():
        if run.status or not has_launched:
            yield Doubt(DoubtKind.UNSUPPORTED, f"{name}, which the program imports{remedy and f'; {remedy}'}")
        elif has_skipped:
            yield Doubt(DoubtKind.NOT_CHECKED, f"The program imports {name}, which the virtual GPU does not support")


def _about_its_end(run: ProgramRun) -> Iterator[Doubt]:
    if not run.journals:
        yield Doubt(
            DoubtKind.NOTHING_RAN,
            "No process had the virtual GPU. The command must start a Python that has lt-harness, and without "
            "-E, -I or -S; for a CUDA program, give its sources to --run.",
        )
    elif not _all(run, Launched) and not _all(run, HostFinding):
        yield Doubt(DoubtKind.NOTHING_RAN, "The program launched no kernel of its own, so nothing was checked.")
    has_failed_test = any(test.ending in (TestEnding.FAILED, TestEnding.FAULT) for test in _all(run, TestEnded))
    if run.status and not (run.status == 1 and has_failed_test):
        sentences = [f"The program {_ending(run.status)}, so what it would have launched after that was not checked."]
        for package in dict.fromkeys(record.package for record in _all(run, Missing)):
            sentences.append(f"If it needs {package}, which is not installed, run: pip install {package}")
        yield Doubt(DoubtKind.CUT_SHORT, " ".join(sentences))
    for pid in run.unfinished:
        yield Doubt(DoubtKind.CUT_SHORT, f"Process {pid} had not finished when the command ended.")


def _about_unchecked_work(run: ProgramRun) -> Iterator[Doubt]:
    sentences = []
    if undecided := [test.test for test in _all(run, TestEnded) if test.ending is TestEnding.UNDECIDED]:
        sentences.append(
            f"The launches of these tests were checked, but their assertions were not: {_listed(undecided)}"
        )
    if reasons := [record.reason for record in _all(run, WantsAnotherCard)]:
        sentences.append(f"Tests that want another --card were skipped: {_listed(reasons)}")
    by_library: dict[str, list[str]] = {}
    for record in _all(run, NotChecked):
        by_library.setdefault(record.library, []).append(record.function)
    sentences += [f"Work done by {library} was not checked: {_listed(names)}" for library, names in by_library.items()]
    started = [ChildStarted(run.name, run.pid), *_all(run, ChildStarted)] if run.journals else []
    if commands := [clip(one_line(each.command), _LONGEST_COMMAND) for each in started if each.pid not in run.journals]:
        sentences.append(
            "These processes were not checked, apart from any Python or any program built for the virtual GPU that "
            f"they started: {_listed(commands)}"
        )
    return (Doubt(DoubtKind.NOT_CHECKED, sentence) for sentence in sentences)


def _all(run: ProgramRun, kind: type[_Event]) -> list[_Event]:
    return [record for record in run.records if isinstance(record, kind)]


def _ending(status: int) -> str:
    return f"ended with status {status}" if status > 0 else f"was killed by a signal ({signal.strsignal(-status)})"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - MOST_LISTED:,} more" if len(distinct) > MOST_LISTED else ""
    return ", ".join(distinct[:MOST_LISTED]) + rest
