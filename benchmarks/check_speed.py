"""How long `lt-harness check` takes, and how much memory, on the kernel cases.

Targets: 1 s at the median and 15 s at worst, with the kernel's compilation, in 500 MiB.
Usage: python benchmarks/check_speed.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "tests/data"


def measure(command: list[str], expected_status: int = 0, **variables: str) -> tuple[float, float]:
    """Returns its seconds, and the peak MiB of its largest process, which may be the compiler."""
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) != expected_status:
        sys.exit(f"{command[-1]} got the wrong verdict")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def check(launch_file: Path, cache: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "lt_harness", "check", str(launch_file)]
    return measure(command, expected_status=launch_file.parent.name == "bad", LT_HARNESS_CACHE=cache)


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        figures = [check(file, cache) for file in sorted(DATA.glob("kernel-cases*/*/*/launch.toml"))]
    seconds = [taken for taken, _ in figures]
    print(f"{len(figures)} checks from an empty cache; the first also compiles the interpreter, in {seconds[0]:.1f} s")
    print(f"median {statistics.median(seconds):.2f} s, slowest of the rest {max(seconds[1:]):.2f} s")
    print(f"peak memory {max(mib for _, mib in figures):.0f} MiB")


if __name__ == "__main__":
    main()
