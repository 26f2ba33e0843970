"""What the harness itself costs: python benchmarks/harness.py

Each figure is a difference between two commands, timed in turns in one run.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HARNESS = [sys.executable, "-m", "lt_harness"]
FEW, MANY = 100, 1100
SUITE = "import lt_harness as lt\nCASES = [lt.Case('abs', [lt.Random(16)], name=str(n)) for n in range({count})]\n"


def in_turns(commands: list[list[str]], cwd: Path, rounds: int, env: dict[str, str] | None = None) -> list[list[float]]:
    """Seconds for each command in each round. A first round warms the caches and does not count."""
    seconds: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds + 1):
        for command, times in zip(commands, seconds, strict=True):
            started = time.perf_counter()
            subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), check=True, capture_output=True)
            times.append(time.perf_counter() - started)
    return [times[1:] for times in seconds]


def medians(commands: list[list[str]], cwd: Path, rounds: int) -> list[float]:
    return [statistics.median(times) for times in in_turns(commands, cwd, rounds)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (FEW, MANY):
            (folder / f"cases_{count}.py").write_text(SUITE.format(count=count))
        runs = [[*HARNESS, "run", f"cases_{count}.py", "--device=cpu", "--build=int64"] for count in (FEW, MANY)]
        few, many = medians(runs, folder, rounds=3)
        print(
            f"a case, with its three passes and its share of the reports: {(many - few) / (MANY - FEW) * 1000:.1f} ms"
        )

        bare, with_help = medians([[sys.executable, "-c", ""], [*HARNESS, "--help"]], folder, rounds=15)
        print(f"--help: {with_help:.3f} s, of which Python's own start is {bare:.3f} s")

        (folder / "test_nothing.py").write_text("def test_nothing(): pass")
        pytest = [sys.executable, "-m", "pytest", "test_nothing.py"]
        alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        # pytest's start varies by more than the plugin costs, so neighbours in time are compared.
        without, loaded = in_turns([pytest, [*pytest, "-p", "lt_harness.pytest_plugin"]], folder, 60, alone)
        low, added, high = statistics.quantiles(1000 * (b - a) for a, b in zip(without, loaded, strict=True))
        print(f"the plugin in a pytest start that does not use it: {added:+.0f} ms (quartiles {low:+.0f}, {high:+.0f})")

        (unit,) = medians([[*HARNESS, "run", "--shipped", "unit", "--device=cpu"]], folder, rounds=1)
        print(f"the unit suite, warm, in both builds: {unit:.1f} s")


if __name__ == "__main__":
    main()
