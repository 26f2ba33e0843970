"""False alarms and misses in comparing two virtual profiles of a PyTorch training step, as `ab --virtual` does.

Targets: identical programs give no regression in 20 of 20 runs, and one extra tensor at the peak is caught, with its
line, in 20 of 20. Each run draws its own model, and its own place and size for the tensor.
Usage: python benchmarks/line_alarms.py [RUNS [FIRST_SEED]]
"""

import io
import random
import sys
import tempfile
from contextlib import chdir, redirect_stderr
from pathlib import Path
from typing import NamedTuple

from lt_harness.compare.comparison import compare
from lt_harness.compare.limits import RegressionLimits
from lt_harness.compare.sides import Side, load_side
from lt_harness.errors import Exit
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.pipelines.profile import profile

PROGRAM = """\
import torch
from torch import nn

layers = [layer for _ in range({depth}) for layer in (nn.Linear({width}, {width}, device="cuda"), nn.GELU())]
model = nn.Sequential(*layers)
x = torch.randn({batch}, {width}, device="cuda")
y = model(x)
loss = y.square().mean()
loss.backward()
"""
PLACES = (5, 6, 7, 8)  # a tensor that is made after any of these lines is alive at the peak, in the backward pass


class Trial(NamedTuple):
    has_false_alarm: bool
    is_caught: bool


def profiled(folder: Path, lines: list[str]) -> Side:
    folder.mkdir()
    (folder / "train.py").write_text("\n".join(lines) + "\n")
    with chdir(folder), redirect_stderr(io.StringIO()) as report:
        status = profile([sys.executable, "train.py"], None, None, folder / "run", virtual=True, gpu=GpuOptions())
    assert status == 0, report.getvalue()
    return load_side(folder / "run")


def judged(base: Side, head: Side) -> tuple[Exit, list[list[object]]]:
    """Returns the exit status, and the file, number and growth of each line that changed at the peak."""
    comparison = compare(base, head, RegressionLimits())
    at_peak = comparison.lines[comparison.lines["metric"] == "peak_bytes"]
    return comparison.exit, at_peak[["file", "line", "delta"]].to_numpy().tolist()


def trial(folder: Path, seed: int) -> Trial:
    draw = random.Random(seed)
    sizes = {"depth": draw.randint(2, 6), "width": draw.choice([512, 1024, 4096]), "batch": draw.choice([512, 8192])}
    lines = PROGRAM.format(**sizes).splitlines()
    base = profiled(folder / "base", lines)
    same = judged(base, profiled(folder / "same", lines))

    comments = ["# This moves every line."] * draw.randint(1, 9)
    place, elements = draw.choice(PLACES), 10 ** draw.randint(0, 7)
    extra = f'extra = torch.empty({elements}, device="cuda")'
    grown = judged(base, profiled(folder / "grown", [*comments, *lines[:place], extra, *lines[place:]]))
    blamed = ["train.py", len(comments) + place + 1, 4 * elements]
    return Trial(same != (Exit.OK, []), grown == (Exit.FAILURE, [blamed]))


def main(runs: int = 20, first_seed: int = 0) -> None:
    trials = []
    for seed in range(first_seed, first_seed + runs):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(trial(Path(folder), seed))
        print(f"seed {seed}: {trials[-1]}", flush=True)
    print(f"no regression between identical programs: {sum(not each.has_false_alarm for each in trials)} of {runs}")
    print(f"one extra tensor caught, with its line and bytes: {sum(each.is_caught for each in trials)} of {runs}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
