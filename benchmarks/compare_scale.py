"""How `compare` and `history` scale, on made-up runs shaped like real ones.

Targets: two runs of 10,000 results in 5 s; ten times that in at most 12 times as long; a year of nightly runs usable
in a browser. Needs the dev extra and chromium. Usage: python benchmarks/compare_scale.py [compare] [history]
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lt_harness.model.kernels import KernelUse
from lt_harness.results.record import Result, Status
from lt_harness.results.store import RunWriter

NIGHTLY_RESULTS = 2000


def write_run(folder: Path, results: int, grown: int, timeline_points: int) -> None:
    """The first `grown` cases take 1% more workspace."""
    noise = random.Random(folder.name)
    with RunWriter.create(folder, folder.parent, {}, {"cpu": "made up"}) as writer:
        for index in range(results):
            case, width = index // 2, (4, 8)[index % 2]
            peak = (case % 977 + 1) * 10_000 * width * (101 if case < grown else 100) // 100
            mib = peak / 2**20 + noise.random()
            times = [round(mib * noise.uniform(0.97, 1.05), 4) for _ in range(7)]
            result = Result(f"topk-float32-{case}x500-k=5", "topk", f"int{8 * width}", "cpu", 0, Status.PASSED)
            result.coverage, result.memory_source, result.samples = "full", "rss", 40
            result.peak_bytes, result.shared_bytes = peak, 1280 * (4 + width)
            result.avg_mib, result.max_mib, result.baseline_mib = 0.8 * mib, mib, 60.0
            result.time_ms, result.times_ms = statistics.median(times), times
            result.timeline = [(step / 4, round(mib * noise.random(), 3)) for step in range(timeline_points)]
            result.kernels = [KernelUse("topk_small<float>", "sm_90", 24 + width, 0, 0)]
            writer.add(result)


def seconds(expected_status: int, *arguments: object) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "lt_harness", *map(str, arguments)], stdout=subprocess.DEVNULL)
    assert done.returncode == expected_status
    return time.perf_counter() - start


def in_browser(page_path: Path) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "opens": lambda: page.goto(page_path.as_uri()),
            "filters": lambda: page.fill("#filter", "77x500 int64"),
            "sorts": lambda: page.locator("th.number button").first.click(),
        }
        spent = []
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            spent.append(f"{name} in {time.perf_counter() - start:.2f} s")
    return f"{page_path.stat().st_size / 2**20:.1f} MiB page {', '.join(spent)}"


def measure_compare(scratch: Path) -> None:
    times = []
    for results in (10_000, 100_000):
        base, head, out = (scratch / f"{name}-{results}" for name in ("base", "head", "comparison"))
        write_run(base, results, grown=0, timeline_points=40)
        write_run(head, results, grown=results // 20, timeline_points=40)
        times.append(min(seconds(1, "compare", base, head, "--out", out) for _ in range(2)))
        print(f"compare, {results:,} results a side: {times[-1]:.1f} s; {in_browser(out / 'report.html')}")
    print(f"ten times the results take {times[1] / times[0]:.1f} times as long")


def measure_history(scratch: Path) -> None:
    for night in range(365):
        write_run(scratch / f"night-{night:03}", NIGHTLY_RESULTS, grown=night // 7, timeline_points=0)
    spent = seconds(0, "history", scratch)
    print(f"history, 365 runs of {NIGHTLY_RESULTS:,} results: {spent:.0f} s; {in_browser(scratch / 'history.html')}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("compare", "history"):
        with tempfile.TemporaryDirectory() as directory:
            {"compare": measure_compare, "history": measure_history}[part](Path(directory))
