"""False alarms and misses of `compare`, on real runs.

Targets: no false alarm in 20 comparisons of identical code, and a planted 1% workspace growth is always caught.
Usage: python benchmarks/compare_alarms.py [run's options, such as --device cuda]
"""

import csv
import itertools
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

COMPARISONS = 20
WORKSPACES = (100, 10**4, 10**6, 10**8)
OPERATOR = """
import lt_harness as lt

@lt.operator(reference=lambda x, workspace: x)
def hold(dev, x, *, workspace):
    dev.empty(workspace * {percent} // 100, "int8")
    return x
"""
SUITE = f"""
import lt_harness as lt

CASES = [lt.Case("hold", [lt.Random((8,))], dict(workspace=size)) for size in {WORKSPACES}]
"""


def harness(project: Path, *arguments: object) -> int:
    command = [sys.executable, "-m", "lt_harness", *map(str, arguments)]
    return subprocess.run(command, cwd=project, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode


def run(project: Path, name: str, percent: int, *targets: str) -> Path:
    (project / "ops/hold.py").write_text(OPERATOR.format(percent=percent))
    assert harness(project, "run", *targets, *sys.argv[1:], "--out", name) == 0, f"the run {name} did not pass"
    return project / name


def compare(project: Path, *arguments: object) -> tuple[int, list[dict[str, str]]]:
    status = harness(project, "compare", *arguments, "--out", "comparison")
    with (project / "comparison/comparison.csv").open() as file:
        return status, [row for row in csv.DictReader(file) if row["effect"] == "change"]


def main(project: Path) -> None:
    for folder in ("ops", "suites/planted"):
        (project / folder).mkdir(parents=True)
    (project / "suites/planted/hold.py").write_text(SUITE)
    everything = ("--shipped", "unit", "memory", "suites/planted")
    runs = [run(project, f"run-{index}", 100, *everything) for index in range(COMPARISONS + 1)]
    grown = run(project, "grown", 101, "planted")

    alarms, caught, times, drift = 0, 0, Counter[str](), 0.0
    for base, head in itertools.pairwise(runs):
        status, rows = compare(project, base, head)
        alarms += status != 0
        times.update(row["verdict"] for row in rows if row["metric"] == "time_ms")
        drift = max(drift, *(abs(float(row["delta"])) for row in rows if row["metric"] == "max_mib"))
        status, rows = compare(project, base, grown, "--suite", "planted")
        caught += status == 1 and all(row["verdict"] == "regression" for row in rows if row["metric"] == "peak_bytes")
    print(f"false alarms: {alarms} of {COMPARISONS}; the sampled maximum moved by at most {drift:.2f} MiB")
    print(f"verdicts on time, which does not gate: {dict(times)}")
    print(f"1% growth of {WORKSPACES} bytes of workspace, all caught: {caught} of {COMPARISONS}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
