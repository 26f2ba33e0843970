"""What a check comes to, as text and as JSON. Launch files and programs each have a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lt_harness.errors import Exit
from lt_harness.model.places import Place, shown, spot
from lt_harness.sim import IGNORE_COMMENT, ExcusedWrap, Finding, describe_reach
from lt_harness.text import printable

EXIT_STATUS = {"clean": Exit.OK, "fault": Exit.FAILURE, "inconclusive": Exit.NO_VERDICT}


@dataclass(frozen=True)
class Located:
    """A finding, and the circumstances in which it came."""

    finding: Finding
    kernel: str  # empty for host code
    context: str
    size: str = ""  # of a launch file
    builds: tuple[str, ...] = ("any",)
    call: Place | None = None  # the line of a program that launched the kernel

    @property
    def message(self) -> str:
        advice = [f"fix: {self.finding.advice}"] if self.finding.advice else []
        return "; ".join([self.finding.headline, *self.finding.notes, self.context, *advice])

    def json(self) -> dict[str, Any]:
        place = self.finding.place
        return {
            "kind": self.finding.kind,
            "kernel": self.kernel,
            **place_json(place),
            "build": ", ".join(self.builds),
            "message": self.message,
            "column": (place and place.column) or None,
            "source": place and place.text.strip(),
            "size": self.size,
            "call": self.call and place_json(self.call),
        }


class Verdict(ABC):
    def __init__(
        self,
        *,
        name: str,
        findings: list[Located],
        is_conclusive: bool,
        is_whole: bool,
        largest_offset: int,
        excused: Iterable[ExcusedWrap],
        replaced_headers: Iterable[str],
        place: Place | None,
        root: Path,
    ) -> None:
        """`place` stands for what has no line of its own, and SARIF's paths are relative to `root`."""
        self.name, self.findings = name, findings
        self.word = "fault" if findings else "clean" if is_conclusive else "inconclusive"
        self.coverage = "full" if is_whole else "sampled"
        self.largest_offset = largest_offset
        self.excused = list({(wrap.rule, spot(wrap.finding.place)): wrap for wrap in excused}.values())
        self.replaced_headers = list(dict.fromkeys(replaced_headers))
        self.place, self.root = place, root

    @abstractmethod
    def runs(self) -> Iterator[str]:
        """Yields a line for each thing that ran, which says how far it got."""

    @abstractmethod
    def caveats(self) -> Iterator[str]:
        """Yields a sentence for each thing that the verdict does not cover."""

    def text(self) -> str:
        findings = [located.finding.render(located.context) + "\n" for located in self.findings]
        details = [f"  {line}" for line in (*self.runs(), *self.caveats())]
        return printable("\n".join([*findings, self.headline(), *details]))

    def headline(self) -> str:
        if self.word == "fault":
            return f"fault: {self.name}; largest offset before it {self.largest_offset:,}"
        coverage = f" ({self.coverage})" if self.word == "clean" else ""
        return f"{self.word}: {self.name}{coverage}; {describe_reach(self.largest_offset)}"

    def brief(self) -> str:
        return " ".join(["; ".join([describe_reach(self.largest_offset), *self.runs()]) + ".", *self.caveats()])

    def json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "coverage": self.coverage,
            "largest_offset": self.largest_offset,
            "findings": [located.json() for located in self.findings],
            "excused": [
                {"rule": wrap.rule, **place_json(wrap.finding.place), "message": wrap.finding.headline}
                for wrap in self.excused
            ],
            "replaced_headers": self.replaced_headers,
            "runs": list(self.runs()),
            "notes": list(self.caveats()),
        }


def strict_findings(excused: Iterable[ExcusedWrap]) -> list[Finding]:
    """With --strict, a wrap that a rule excuses is a finding too, unless a comment on its line does."""
    return [
        replace(wrap.finding, notes=(*wrap.finding.notes, f"without --strict, the rule `{wrap.rule}` excuses this"))
        for wrap in excused
        if wrap.rule != IGNORE_COMMENT
    ]


def place_json(place: Place | None) -> dict[str, Any]:
    return {"file": place and str(shown(Path(place.file))), "line": place and place.line}
