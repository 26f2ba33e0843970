"""What the checks of a launch file come to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lt_harness.check.launch_check import BuildCheck
from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.repository import repository_root
from lt_harness.check.verdict import Located, Verdict, strict_findings
from lt_harness.model.places import Place, shown, spot
from lt_harness.sim import SMALL_ELEMENTS, Finding, Outcome
from lt_harness.toolchain.extraction.preprocessing import advice


class LaunchFileVerdict(Verdict):
    def __init__(self, file: LaunchFile, checks: Sequence[BuildCheck], strict: bool = False) -> None:
        self.file, self._checks = file, checks
        outcomes = [outcome for check in checks for _, outcome in check.outcomes]
        self._unset = list(dict.fromkeys(name for outcome in outcomes for name in outcome.unset_variables))
        found = _distinct_findings(file.kernel.name, checks, strict)
        # What was found on made-up values may be a fault of those values.
        rests_on_guesses = bool(file.guesses or self._unset)
        self._unconfirmed = found if rests_on_guesses else []
        super().__init__(
            name=file.kernel.name,
            findings=[] if rests_on_guesses else found,
            is_conclusive=not rests_on_guesses and not any(each.unfinished for each in outcomes),
            is_whole=all(each.is_whole for each in outcomes),
            largest_offset=max((each.largest_offset for each in outcomes), default=0),
            excused=(wrap for outcome in outcomes for wrap in outcome.excused),
            replaced_headers=(name for check in checks for name in check.program.replaced_headers),
            place=Place(str(file.path), file.keys["kernel"].line),
            root=repository_root(file.path) or repository_root(file.kernel.source) or Path.cwd(),
        )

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
        yield from dict.fromkeys(check.unchecked_registers for check in self._checks if check.unchecked_registers)
        if self.replaced_headers:
            yield advice(self.replaced_headers).strip()
        if not all(check.calibrated for check in self._checks):
            cause = (
                "one size only"
                if len(self.file.launches("int64")) == 1
                else f"no size within {SMALL_ELEMENTS:,} elements"
            )
            yield f"The file has {cause}, so calibration was missing: a small size shows which wraps are deliberate."


def _distinct_findings(kernel: str, checks: Sequence[BuildCheck], strict: bool) -> list[Located]:
    found: dict[object, tuple[Finding, str, list[str]]] = {}
    for check in checks:
        for sized, outcome in check.outcomes:
            for finding in (*outcome.findings, *(strict_findings(outcome.excused) if strict else ())):
                _, _, builds = found.setdefault((finding.kind, finding.place), (finding, sized.size, []))
                if check.build not in builds:
                    builds.append(check.build)
    return [
        Located(finding, kernel, _context(size, builds), size, tuple(builds))
        for finding, size, builds in found.values()
    ]


def _context(size: str, builds: list[str]) -> str:
    if builds == ["any"]:
        return f"at size `{size}`"
    return f"at size `{size}`, in " + (f"the {builds[0]} build" if len(builds) == 1 else "both builds")


def _what_ran(outcome: Outcome) -> str:
    if not outcome.findings:
        return outcome.unfinished or f"ran {outcome.extent()}"
    kind = outcome.findings[0].kind
    return f"{kind}, after {outcome.extent()}" if outcome.blocks_run else kind


def joined_json(verdicts: Sequence[LaunchFileVerdict], word: str) -> dict[str, Any]:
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
