"""Prints one page of Markdown on what ci/gpu.sh did: python ci/gpu_summary.py OUT_DIR complete|stopped STEP...

It needs only the standard library, since a missing dependency is among the failures that it must report.
"""

import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROBLEM_LINES = 24  # for all the failed steps together, which keeps the summary to a page
LINE_WIDTH = 160
EXPECTED_STATUSES = ("passed", "refused", "known-failure")
OUTCOMES = {0: "passed", 3: "no verdict on some", 124: "out of time; --resume goes on"}


@dataclass(frozen=True)
class Step:
    name: str
    exit_status: int | None  # None if the step was interrupted
    seconds: int | None
    results: list[dict[str, Any]]
    log: list[str]

    @property
    def outcome(self) -> str:
        if self.exit_status is None:
            return "interrupted"
        return OUTCOMES.get(self.exit_status, f"failed (exit {self.exit_status})")


def read_text(file: Path) -> str:
    """A step that fails early leaves some of its files unwritten."""
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


def read_steps(out: Path) -> list[Step]:
    """Gives the latest attempt at each step."""
    steps = []
    records = [line.split("\t") for line in (out / "steps.tsv").read_text().splitlines()]
    for name, *ending in {record[0]: record for record in records}.values():
        exit_status, seconds = map(int, ending) if ending else (None, None)
        whole_lines = read_text(out / name / "results.jsonl").split("\n")[:-1]  # a killed run may cut its last one
        log = [line for line in read_text(out / f"{name}.log").splitlines() if line.strip()]
        steps.append(Step(name, exit_status, seconds, [json.loads(line) for line in whole_lines], log))
    return steps


def headline(steps: list[Step], is_complete: bool, not_run: list[str]) -> str:
    if not is_complete:
        return "stopped early, so the later steps did not run"
    if failed := [step.name for step in steps if step.exit_status not in OUTCOMES]:
        return f"failed in {', '.join(failed)}"
    left = [*(step.name for step in steps if step.exit_status != 0), *not_run]
    return f"not finished; still to do: {', '.join(left)}" if left else "passed"


def setting(out: Path, steps: list[Step]) -> list[str]:
    """Describes the hardware and the code, as the first run recorded them."""
    for step in steps:
        if text := read_text(out / step.name / "run.json"):
            run = json.loads(text)
            facts = {**run["devices"], "commit": f"{run['commit']}{' with changes' if run['dirty'] else ''}"}
            versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
            return [*(f"{name}: {value}" for name, value in facts.items()), f"versions: {versions}"]
    return ["No run began, so the hardware is not known."]


def table_row(out: Path, step: Step) -> str:
    # A case that is too large for the card gains a row from sim, which must not count as the GPU's.
    counts = Counter(f"{result['status']} on {result['device']}" for result in step.results)
    cases = ", ".join(f"{count} {what}" for what, count in counts.most_common())
    if step.name == "programs":
        cases = "".join(read_text(out / "programs/table.md").splitlines()[-1:])
    return f"| {step.name} | {step.outcome} | {'' if step.seconds is None else step.seconds} | {cases} |"


def problems(step: Step, room: int) -> list[str]:
    """Gives the step's first bad results or, if it has none, the end of its log."""
    bad = [result for result in step.results if result["status"] not in EXPECTED_STATUSES]
    lines = [f"{result['case']} ({result['build']}) {result['status']}: {result['detail']}" for result in bad]
    if len(lines) > room:
        lines[room - 1 :] = [f"... and {len(lines) - room + 1} more in {step.name}/results.jsonl"]
    if step.name == "packages":  # all of it, since it says what to bring
        return step.log
    return [" ".join(line.split())[:LINE_WIDTH] for line in lines or step.log[-room:]]


def as_code(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def summary(out: Path, is_complete: bool, names: list[str]) -> str:
    steps = read_steps(out)
    not_run = [name for name in names if name not in [step.name for step in steps]]
    lines = [f"# GPU check: {headline(steps, is_complete, not_run)}", "", *as_code(setting(out, steps)), ""]
    lines += ["| Step | Outcome | Seconds | Results |", "|---|---|--:|---|", *(table_row(out, step) for step in steps)]
    failed = [step for step in steps if step.exit_status != 0]
    for step in failed:
        lines += ["", f"## {step.name}.log", *as_code(problems(step, max(PROBLEM_LINES // len(failed), 1)))]
    return "\n".join(lines)


if __name__ == "__main__":
    folder, ending, *names = sys.argv[1:]
    print(summary(Path(folder), ending == "complete", names))
