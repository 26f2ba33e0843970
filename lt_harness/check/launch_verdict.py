"""What the checks of a launch file come to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lt_harness.check.launch_check import BuildCheck
from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.repository import repository_root
from lt_harness.check.verdict import Verdict
from lt_harness.model.places import Place, shown
from lt_harness.sim import SMALL_ELEMENTS
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import Doubted


class LaunchFileVerdict(Verdict):
    def __init__(self, file: LaunchFile, checks: Sequence[BuildCheck], strict: bool = False) -> None:
        self.file, self._checks = file, checks
        streams = [records for check in checks for _, records in check.sizes]
        super().__init__(
            Judge(*streams, map(Doubted, _about_the_file(file, checks)), strict=strict),
            name=file.kernel.name,
            place=Place(str(file.path), file.keys["kernel"].line),
            root=repository_root(file.path) or repository_root(file.kernel.source) or Path.cwd(),
        )

    def runs(self) -> Iterator[str]:
        for check in self._checks:
            build = "" if check.build == "any" else f", {check.build}"
            for sized, records in check.sizes:
                yield f"{sized.size}{build}: {_what_ran(Judge(records))}"
            for sized in check.refused:
                yield f"{sized.size}{build}: refused, as it should be: a tensor has {sized.elements:,} elements"


def _about_the_file(file: LaunchFile, checks: Sequence[BuildCheck]) -> Iterator[Doubt]:
    sentences = [f"The launch was taken from {shown(file.path)}; host code was not checked."]
    if not all(check.calibrated for check in checks):
        cause = "one size only" if len(file.launches("int64")) == 1 else f"no size within {SMALL_ELEMENTS:,} elements"
        sentences.append(
            f"The file has {cause}, so calibration was missing: a small size shows which wraps are deliberate."
        )
    return (Doubt(DoubtKind.NOT_CHECKED, sentence) for sentence in sentences)


def _what_ran(size: Judge) -> str:
    if not size.launches or not size.launches[0].blocks_run:
        return size.findings[0].finding.kind if size.findings else size.word
    launch = size.launches[0]
    if launch.blocks == 1:
        extent = "the only block"
    elif launch.blocks_run < launch.blocks:
        extent = f"{launch.blocks_run:,} of {launch.blocks:,} blocks"
    else:
        extent = f"all {launch.blocks:,} blocks" + ("" if launch.is_whole else ", skipping through long loops")
    if size.findings:
        return f"{size.findings[0].finding.kind}, after {extent}"
    return f"inconclusive, after {extent}" if size.obstacle else f"ran {extent}"


def joined_json(verdicts: Sequence[LaunchFileVerdict], word: str) -> dict[str, Any]:
    """For several launch files: the same keys over all of them, and each one's own under `files`."""
    parts = {str(shown(verdict.file.path)): verdict.json() for verdict in verdicts}
    lists = ("findings", "doubts", "excused", "replaced_headers", "runs", "notes")
    return {
        "verdict": word,
        "coverage": "full" if all(each.coverage == "full" for each in verdicts) else "sampled",
        "largest_offset": max((each.largest_offset for each in verdicts), default=0),
        **{key: [item for part in parts.values() for item in part[key]] for key in lists},
        "files": parts,
    }
