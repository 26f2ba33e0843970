"""What the judge says of a check, as text and as JSON. Launch files and programs each say what ran."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lt_harness.model.places import Place, shown
from lt_harness.sim import describe_reach
from lt_harness.text import printable
from lt_harness.toolchain.extraction.preprocessing import advice
from lt_harness.verdicts.doubts import UNSUPPORTED_KINDS, Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import Judge, JudgedFinding, Word
from lt_harness.verdicts.records import Launched, TestEnded

MOST_LISTED = 8
_SPAN_KEYS = ("start_line", "start_column", "end_line", "end_column")


@dataclass(frozen=True)
class Located:
    """A finding, and the circumstances in which it came."""

    finding: Finding
    kernel: str  # empty for host code
    context: str
    size: str = ""  # of a launch file
    builds: tuple[str, ...] = ("any",)
    call: Place | None = None  # the line of a program that launched the kernel

    @classmethod
    def of(cls, judged: JudgedFinding) -> "Located":
        record = judged.record
        size = record.size if isinstance(record, Launched) else ""
        call = None if isinstance(record, TestEnded) else record.call
        return cls(judged.finding, judged.kernel, _context(judged), size, tuple(judged.builds or ["any"]), call)

    @property
    def message(self) -> str:
        return "; ".join([self.finding.headline, *self.finding.notes, self.context, f"fix: {self.finding.fix}"])

    def json(self) -> dict[str, Any]:
        place = self.finding.place
        return {
            "kind": self.finding.kind,
            "kernel": self.kernel,
            **place_json(place),
            "build": ", ".join(self.builds),
            "message": self.message,
            "column": (place and place.column) or None,
            **dict(zip(_SPAN_KEYS, (place and place.span) or [None] * len(_SPAN_KEYS), strict=True)),
            "source": place and place.text.strip(),
            "size": self.size,
            "call": self.call and place_json(self.call),
        }


class Verdict(ABC):
    def __init__(self, judge: Judge, name: str, place: Place | None, root: Path) -> None:
        """`place` stands for what has no line of its own, and SARIF's paths are relative to `root`."""
        self.judge, self.name, self.place, self.root = judge, name, place, root
        self.word, self.largest_offset = judge.word, judge.largest_offset
        self.findings = [Located.of(judged) for judged in judge.findings]
        self.coverage = "full" if judge.is_whole else "sampled"
        self.replaced_headers = list(dict.fromkeys(name for each in judge.launches for name in each.replaced_headers))

    @abstractmethod
    def runs(self) -> Iterator[str]:
        """Yields a line for each thing that ran, which says how far it got."""

    def caveats(self) -> Iterator[str]:
        """Yields a sentence for each thing that the verdict does not cover."""
        yield from _sentences(self.judge.doubts)
        yield from (wrap.sentence() for wrap in self.judge.excused)
        if self.replaced_headers:
            yield advice(self.replaced_headers).strip()

    def text(self) -> str:
        findings = [located.finding.render(located.context) + "\n" for located in self.findings]
        unsupported = _sentences(doubt for doubt in self.judge.doubts if doubt.kind in UNSUPPORTED_KINDS)
        first = list(unsupported)  # the rest may only follow from these
        details = [
            f"  {line}" for line in (*first, *self.runs(), *(each for each in self.caveats() if each not in first))
        ]
        return printable("\n".join([*findings, self.headline(), *details]))

    def headline(self) -> str:
        if self.word is Word.FAULT:
            return f"fault: {self.name}; largest offset {self.largest_offset:,}"
        coverage = f" ({self.coverage})" if self.word is Word.CLEAN else ""
        return f"{self.word}: {self.name}{coverage}; {describe_reach(self.largest_offset)}"

    def brief(self) -> str:
        return " ".join(["; ".join([describe_reach(self.largest_offset), *self.runs()]) + ".", *self.caveats()])

    def json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "coverage": self.coverage,
            "largest_offset": self.largest_offset,
            "findings": [located.json() for located in self.findings],
            "doubts": [doubt_json(doubt) for doubt in self.judge.doubts],
            "excused": [
                {"rule": wrap.rule, **place_json(wrap.finding.place), "message": wrap.finding.headline}
                for wrap in self.judge.excused
            ],
            "replaced_headers": self.replaced_headers,
            "runs": list(self.runs()),
            "notes": list(self.caveats()),
        }


def place_json(place: Place | None) -> dict[str, Any]:
    return {"file": place and str(shown(Path(place.file))), "line": place and place.line}


def doubt_json(doubt: Doubt) -> dict[str, Any]:
    return {
        "kind": doubt.kind,
        "forbids_clean": doubt.forbids_clean,
        **place_json(doubt.place),
        "message": doubt.sentence(),
    }


def _sentences(doubts: Iterable[Doubt]) -> Iterator[str]:
    by_kind: dict[DoubtKind, list[Doubt]] = {}
    for doubt in doubts:
        by_kind.setdefault(doubt.kind, []).append(doubt)
    for alike in by_kind.values():
        yield from (doubt.sentence() for doubt in alike[:MOST_LISTED])
        if len(alike) > MOST_LISTED:
            yield f"There are {len(alike) - MOST_LISTED:,} more like that, which --json has."


def _context(judged: JudgedFinding) -> str:
    record, builds = judged.record, judged.builds
    if isinstance(record, Launched) and record.size:
        if builds == ["any"]:
            return f"at size `{record.size}`"
        return f"at size `{record.size}`, in " + (f"the {builds[0]} build" if len(builds) == 1 else "both builds")
    in_test = f", in {record.test}" if record.test else ""
    if isinstance(record, TestEnded):
        return f"on real values{in_test}"
    where = f"in {judged.kernel}" if judged.kernel else "in host code"
    if call := record.call:
        where += f", {'launched' if judged.kernel else 'called'} at {call}"
        while call := call.caller:
            where += f" from {call}"
    return where + in_test
