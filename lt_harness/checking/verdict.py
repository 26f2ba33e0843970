"""What the checks of a launch file come to, as text and as JSON."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lt_harness.checking.check import BuildCheck
from lt_harness.checking.launch_file import LaunchFile
from lt_harness.devices.sim.findings import Finding
from lt_harness.devices.sim.simulation import SMALL_ELEMENTS
from lt_harness.errors import Exit
from lt_harness.model.origins import shown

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
        advice = [f"fix: {self.finding.advice}"] if self.finding.advice else []
        return "; ".join([self.finding.headline, *self.finding.notes, self.context, *advice])


class Verdict:
    def __init__(self, file: LaunchFile, checks: Sequence[BuildCheck]) -> None:
        self.file, self._checks = file, checks
        outcomes = [outcome for check in checks for _, outcome in check.outcomes]
        found: dict[object, Located] = {}
        for check in checks:
            for sized, outcome in check.outcomes:
                for finding in outcome.findings:
                    key = finding.kind, finding.place
                    found.setdefault(key, Located(finding, sized.size, [])).builds.append(check.build)
        self.findings = list(found.values())
        self.word = "fault" if found else "inconclusive" if any(each.unfinished for each in outcomes) else "clean"
        self.coverage = "full" if all(each.is_whole for each in outcomes) else "sampled"
        self.replaced_headers = list(dict.fromkeys(name for check in checks for name in check.program.replaced_headers))

    def text(self) -> str:
        summary = f"{self.word}: {self.file.kernel.name}" + (f" ({self.coverage})" if self.word == "clean" else "")
        findings = [located.finding.render(located.context) + "\n" for located in self.findings]
        return "\n".join([*findings, summary, *(f"  {line}" for line in (*self.runs(), *self.caveats()))])

    def brief(self) -> str:
        return " ".join(["; ".join(self.runs()) + ".", *self.caveats()])

    def json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "coverage": self.coverage,
            "findings": list(map(_finding_json, self.findings)),
            "replaced_headers": self.replaced_headers,
            "runs": list(self.runs()),
            "notes": list(self.caveats()),
        }

    def runs(self) -> Iterator[str]:
        for check in self._checks:
            build = "" if check.build == "any" else f", {check.build}"
            for sized, outcome in check.outcomes:
                ran = f"ran {outcome.extent()}"
                if outcome.findings:
                    ran = (
                        f"{outcome.findings[0].kind}, after {outcome.extent()}"
                        if outcome.blocks_run
                        else outcome.findings[0].kind
                    )
                yield f"{sized.size}{build}: {outcome.unfinished or ran}"
            for sized in check.refused:
                yield f"{sized.size}{build}: refused, as it should be: a tensor has {sized.elements:,} elements"

    def caveats(self) -> Iterator[str]:
        yield f"The launch was taken from {shown(self.file.path)}; host code was not checked."
        if self.replaced_headers:
            yield (
                f"These headers were replaced: {', '.join(self.replaced_headers)}. "
                "If one has a macro or an overload that changes the kernel, add its folder to include_dirs."
            )
        if zeroed := dict.fromkeys(name for check in self._checks for name in check.program.zeroed_variables):
            yield f"These variables were zeros, whatever host code copies into them: {', '.join(zeroed)}."
        if not all(check.calibrated for check in self._checks):
            cause = (
                "one size only"
                if len(self.file.launches("int64")) == 1
                else f"no size within {SMALL_ELEMENTS:,} elements"
            )
            yield f"The file has {cause}, so calibration was missing: a small size shows which wraps are deliberate."


def _finding_json(located: Located) -> dict[str, Any]:
    finding, place = located.finding, located.finding.place
    return {
        "kind": finding.kind,
        "file": place and str(shown(Path(place.file))),
        "line": place and place.line,
        "build": ", ".join(located.builds),
        "message": located.message,
        "column": (place and place.column) or None,
        "source": place and place.text.strip(),
        "size": located.size,
    }
