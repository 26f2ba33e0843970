"""How planning, a cluster, a long run and being killed measure up.

Usage: python benchmarks/scheduling.py plan|exact|speed-up|scale|kills

plan       Target: the nightly suite is planned in 3 s.
exact      Target: planned peak_bytes equal those of the run folders that follow on the command line.
speed-up   Target: two Dask workers finish the nightly suite on sim 1.6x faster than one. Needs two idle cores.
scale      Target: a run of 10,000 cases costs no more per case than one of 1,000.
kills      Target: killing a worker, or the client and then resuming, at 20 random moments changes no result.
"""

import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "tests"))

from local_cluster import LocalCluster  # noqa: E402
from running import COMMAND, read_rows  # noqa: E402

KILLS = 20
QUIET = {"cwd": REPO, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SAME_IN_EVERY_RUN = ("case", "build", "device", "seed", "status", "coverage", "peak_bytes", "stands_in_for")


def timed(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, **QUIET)
    return time.perf_counter() - started


def outcomes(folder: Path) -> list[str]:
    return sorted(str([row[name] for name in SAME_IN_EVERY_RUN]) for row in read_rows(folder))


def plan(folder: Path) -> None:
    seconds = [timed("plan", "nightly", "--device=cpu", "--out", folder) for _ in range(5)]
    print(f"median {statistics.median(seconds):.2f} s of 5, slowest {max(seconds):.2f} s")


def exact(folder: Path, *runs: str) -> None:
    builds = "--build=int32", "--build=int64", "--build=auto"
    timed("plan", "unit", "memory", "nightly", *builds, "--device=cpu", "--out", folder)
    with (folder / "plan.csv").open() as file:
        planned = {(row["case"], row["build"]): row["peak_bytes"] for row in csv.DictReader(file)}
    rows = [row for run in runs for row in read_rows(run) if row["peak_bytes"] is not None]
    rows = [row for row in rows if (row["case"], row["build"]) in planned]
    wrong = [row["case"] for row in rows if planned[row["case"], row["build"]] != str(row["peak_bytes"])]
    print(f"{len(rows) - len(wrong):,} of {len(rows):,} measured peaks are the planned ones", *wrong, sep="\n")
    sys.exit(bool(wrong) or not rows)


def speed_up(folder: Path) -> None:
    suite = "run", "nightly", "--device=sim"
    timed(*suite, "--jobs=2", "--out", folder / "warming")  # fills the compile cache
    seconds = {}
    with LocalCluster(folder) as cluster:
        for count in (1, 2):
            cluster.add_worker(f"worker-{count}")
            cluster.settle()
            seconds[count] = timed(*suite, "--scheduler", cluster.address, "--out", folder / str(count))
    assert outcomes(folder / "1") == outcomes(folder / "2")
    print(f"one worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f}x")


def scale(folder: Path) -> None:
    for count in (1, 1_000, 10_000):
        (suite := folder / f"suite_{count}.py").write_text(
            "import lt_harness as lt\n"
            f"CASES = [lt.Case('abs', [lt.Random(8)], name=f'case-{{n}}') for n in range({count})]\n"
        )
        before = sum(os.times()[2:4])
        seconds = timed("run", suite, "--device=sim", "--build=int64", "--out", folder / str(count))
        busy = sum(os.times()[2:4]) - before
        print(f"{count:,} cases on sim: {1000 * seconds / count:.2f} ms each, and {1000 * busy / count:.2f} ms of CPU")


def kills(folder: Path) -> None:
    # With little memory, some cases are skipped and gain a row on sim, so those pairs get interrupted too.
    suite = "run", "suites/unit/transpose.py", "--device=cpu", "--memory=33MiB"
    chance = random.Random(0)
    with LocalCluster(folder) as cluster:
        for name in "ab":
            cluster.add_worker(name, f"MEMORY={33 * 2**20}")
        cluster.settle()
        command = [*suite, "--scheduler", cluster.address, "--jobs=0", "--out"]
        timed(*command, folder / "warming")
        span = timed(*command, folder / "undisturbed")
        expected, same, under_way = outcomes(folder / "undisturbed"), 0, 0
        for number in range(2 * KILLS):
            out = folder / str(number)
            with subprocess.Popen([*COMMAND, *command, out], **QUIET) as client:
                time.sleep(chance.uniform(0, span))
                under_way += 0 < _lines(out / "results.jsonl") < len(expected)
                if number < KILLS:
                    cluster.kill(name := chance.choice("ab"))
                    cluster.settle()
                    cluster.add_worker(name, f"MEMORY={33 * 2**20}")
                else:
                    client.kill()
                    timed(*command, out, "--resume")
            cluster.settle()
            same += outcomes(out) == expected
    print(f"{same} of {2 * KILLS} disturbed runs had the same {len(expected)} results; {under_way} were under way")
    sys.exit(same < 2 * KILLS)


def _lines(file: Path) -> int:
    return file.read_bytes().count(b"\n") if file.exists() else 0


if __name__ == "__main__":
    measures = {"plan": plan, "exact": exact, "speed-up": speed_up, "scale": scale, "kills": kills}
    if len(sys.argv) < 2 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        measures[sys.argv[1]](Path(scratch), *sys.argv[2:])
