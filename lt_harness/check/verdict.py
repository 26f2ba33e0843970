"""What the checks of a launch file come to, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lt_harness.check.launch_check import BuildCheck
from lt_harness.check.launch_file import LaunchFile
from lt_harness.errors import Exit
from lt_harness.model.places import shown, spot
from lt_harness.sim import IGNORE_COMMENT, SMALL_ELEMENTS, ExcusedWrap, Finding, Outcome, describe_reach
from lt_harness.toolchain.extraction.preprocessing import advice

EXIT_STATUS = {"clean": Exit.OK, "fault": Exit.FAILURE, "inconclusive": Exit.NO_VERDICT}


class Located(NamedTuple):
    finding: Finding
    size: str
    builds: list[str]

    @property
    def context(self) -> str:
        builds = {1: f"the {self.builds[0]} build", 2: "both builds"}[len(self.builds)]
        return f"at size `{self.size}`" + ("" if self.builds == ["any"] else f", in {builds}")

    @property
    def message(self) -> str:
        fix = [f"fix: {self.finding.advice}"] if self.finding.advice else []
        return "; ".join([self.finding.headline, *self.finding.notes, self.context, *fix])


class Verdict:
    """With `strict`, a wrap that a rule excuses is a finding too, unless a comment on its line does."""

    def __init__(self, file: LaunchFile, checks: Sequence[BuildCheck], strict: bool = False) -> None:
        self.file, self._checks = file, checks
        outcomes = [outcome for check in checks for _, outcome in check.outcomes]
        self.coverage = "full" if all(each.is_whole for each in outcomes) else "sampled"
        self.largest_offset = max((each.largest_offset for each in outcomes), default=0)
        self.replaced_headers = list(dict.fromkeys(name for check in checks for name in check.program.replaced_headers))
        excused = {(each.rule, spot(each.finding.place)): each for outcome in outcomes for each in outcome.excused}
        self.excused = list(excused.values())
        self._unset = list(dict.fromkeys(name for outcome in outcomes for name in outcome.unset_variables))
        found = _distinct_findings(checks, strict)
        # What was found on made-up values may be a fault of those values.
        rests_on_guesses = bool(file.guesses or self._unset)
        self.findings, self._unconfirmed = ([], found) if rests_on_guesses else (found, [])
        if self.findings:
            self.word = "fault"
        elif rests_on_guesses or any(each.unfinished for each in outcomes):
            self.word = "inconclusive"
        else:
            self.word = "clean"

    def text(self) -> str:
        findings = [located.finding.render(located.context) + "\n" for located in self.findings]
        return "\n".join([*findings, self.headline(), *(f"  {line}" for line in (*self.runs(), *self.caveats()))])

    def headline(self) -> str:
        name = self.file.kernel.name
        if self.word == "fault":
            return f"fault: {name}; largest offset before it {self.largest_offset:,}"
        coverage = f" ({self.coverage})" if self.word == "clean" else ""
        return f"{self.word}: {name}{coverage}; {describe_reach(self.largest_offset)}"

    def brief(self) -> str:
        return " ".join(["; ".join([describe_reach(self.largest_offset), *self.runs()]) + ".", *self.caveats()])

    def json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "coverage": self.coverage,
            "largest_offset": self.largest_offset,
            "findings": [_finding_json(each, self.file.kernel.name) for each in self.findings],
            "excused": [_excused_json(each) for each in self.excused],
            "replaced_headers": self.replaced_headers,
            "runs": list(self.runs()),
            "notes": list(self.caveats()),
        }

    def runs(self) -> Iterator[str]:
        for check in self._checks:
            build = "" if check.build == "any" else f", {check.build}"
            for sized, outcome in check.outcomes:
                yield f"{sized.size}{build}: {_what_ran(outcome)}"
            for sized in check.refused:
                yield f"{sized.size}{build}: refused, as it should be: a tensor has {sized.elements:,} elements"

    def caveats(self) -> Iterator[str]:
        path = shown(self.file.path)
        if self.file.guesses:
            yield (
                f"There is no verdict while {path} lists guesses: {'; '.join(self.file.guesses)}. "
                "Correct each, and take it out of `guesses`."
            )
        if self._unset:
            yield (
                f"There is no verdict: the kernel read variables that nothing had set: {', '.join(self._unset)}. "
                f"Give each the value that host code copies into it, under [variables] in {path}."
            )
        for located in self._unconfirmed:
            finding = located.finding
            yield f"This may come from the launch file, not the kernel: {spot(finding.place)}: {finding.headline}."
        for each in self.excused:
            yield each.sentence()
        yield f"The launch was taken from {path}; host code was not checked."
        if self.replaced_headers:
            yield advice(self.replaced_headers).strip()
        if not all(check.calibrated for check in self._checks):
            cause = (
                "one size only"
                if len(self.file.launches("int64")) == 1
                else f"no size within {SMALL_ELEMENTS:,} elements"
            )
            yield f"The file has {cause}, so calibration was missing: a small size shows which wraps are deliberate."


def _distinct_findings(checks: Sequence[BuildCheck], strict: bool) -> list[Located]:
    found: dict[object, Located] = {}
    for check in checks:
        for sized, outcome in check.outcomes:
            excused = [_as_finding(each) for each in outcome.excused if strict and each.rule != IGNORE_COMMENT]
            for finding in (*outcome.findings, *excused):
                builds = found.setdefault((finding.kind, finding.place), Located(finding, sized.size, [])).builds
                if check.build not in builds:
                    builds.append(check.build)
    return list(found.values())


def _as_finding(excused: ExcusedWrap) -> Finding:
    note = f"without --strict, the rule `{excused.rule}` excuses this"
    return replace(excused.finding, notes=(*excused.finding.notes, note))


def _what_ran(outcome: Outcome) -> str:
    if not outcome.findings:
        return outcome.unfinished or f"ran {outcome.extent()}"
    kind = outcome.findings[0].kind
    return f"{kind}, after {outcome.extent()}" if outcome.blocks_run else kind


def _finding_json(located: Located, kernel: str) -> dict[str, Any]:
    finding, place = located.finding, located.finding.place
    return {
        "kind": finding.kind,
        "kernel": kernel,
        "file": place and str(shown(Path(place.file))),
        "line": place and place.line,
        "build": ", ".join(located.builds),
        "message": located.message,
        "column": (place and place.column) or None,
        "source": place and place.text.strip(),
        "size": located.size,
    }


def _excused_json(excused: ExcusedWrap) -> dict[str, Any]:
    place = excused.finding.place
    return {
        "rule": excused.rule,
        "file": place and str(shown(Path(place.file))),
        "line": place and place.line,
        "message": excused.finding.headline,
    }


def joined_json(verdicts: Sequence[Verdict], word: str) -> dict[str, Any]:
    """For several launch files: the same keys over all of them, and each one's own under `files`."""
    parts = {str(shown(verdict.file.path)): verdict.json() for verdict in verdicts}
    lists = ("findings", "excused", "replaced_headers", "runs", "notes")
    return {
        "verdict": word,
        "coverage": "full" if all(each.coverage == "full" for each in verdicts) else "sampled",
        "largest_offset": max((each.largest_offset for each in verdicts), default=0),
        **{key: [item for part in parts.values() for item in part[key]] for key in lists},
        "files": parts,
    }
