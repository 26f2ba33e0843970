"""How much `lt-harness check` adds to a Triton program, and in how much memory, on the Triton cases.

Targets: at most 3 s more than importing PyTorch and Triton, in 1 GiB.
Usage: python benchmarks/triton_speed.py
"""

import statistics
import sys
from pathlib import Path

from check_speed import measure

CASES = Path(__file__).resolve().parents[1] / "tests/data/triton-cases"
IMPORTS = [sys.executable, "-c", "import torch, triton, triton.language"]


def check(program: Path) -> tuple[float, float]:
    command = [sys.executable, "-m", "lt_harness", "check", "--", sys.executable, str(program)]
    return measure(command, expected_status=program.parent.name == "bad")


def main() -> None:
    programs = sorted(CASES.glob("*/*/program.py"))
    check(programs[0])  # compiles what each machine compiles once
    imports = statistics.median(measure(IMPORTS)[0] for _ in range(5))
    figures = [check(program) for program in programs]
    extra = [seconds - imports for seconds, _ in figures]
    print(f"{len(programs)} programs; importing PyTorch and Triton takes {imports:.1f} s")
    print(f"a check adds {statistics.median(extra):.1f} s at the median, and {max(extra):.1f} s at worst")
    print(f"peak memory {max(mib for _, mib in figures):.0f} MiB")


if __name__ == "__main__":
    main()
