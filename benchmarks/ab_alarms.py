"""False alarms and misses of `ab --virtual`, on a PyTorch training step.

Targets: identical programs give no regression in 20 of 20 runs, and one extra tensor at the peak is caught, with its
line, in 20 of 20. Each run draws its own model, and its own place and size for the tensor.
Usage: python benchmarks/ab_alarms.py [RUNS]
"""

import csv
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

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


def git(project: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=benchmark", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *settings, *arguments], cwd=project, check=True)


def ab(project: Path, lines: list[str], out: Path) -> tuple[int, list[tuple[str, int, int]]]:
    """Returns the exit status, and the file, number and growth of each line that changed at the peak."""
    (project / "train.py").write_text("\n".join(lines) + "\n")
    command = [sys.executable, "-m", "lt_harness", "ab", "HEAD", "--virtual", f"--out={out}"]
    done = subprocess.run([*command, "--", sys.executable, "train.py"], cwd=project, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    with (out / "lines.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "peak_bytes"]
    return done.returncode, [(row["file"], int(row["line"]), int(row["delta"])) for row in rows]


def trial(folder: Path, seed: int) -> Trial:
    draw = random.Random(seed)
    text = PROGRAM.format(
        depth=draw.randint(2, 6), width=draw.choice([512, 1024, 4096]), batch=draw.choice([512, 8192])
    )
    project = folder / "project"
    project.mkdir()
    (project / "train.py").write_text(text)
    git(project, "init", "--quiet", "--initial-branch=main")
    git(project, "add", ".")
    git(project, "commit", "--quiet", "--message=Train")

    # Comments move every line, and keep `ab` from answering that both sides ran the same code.
    comments = ["# A comment."] * draw.randint(1, 9)
    lines = [*comments, *text.splitlines()]
    same = ab(project, lines, folder / "same")
    place, elements = len(comments) + draw.choice(PLACES), 10 ** draw.randint(0, 7)
    lines.insert(place, f'extra = torch.empty({elements}, device="cuda")')
    grown = ab(project, lines, folder / "grown")
    return Trial(same != (0, []), grown == (1, [("train.py", place + 1, 4 * elements)]))


def main(runs: int) -> None:
    trials = []
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(trial(Path(folder), seed))
        print(f"seed {seed}: {trials[-1]}", flush=True)
    print(f"no regression between identical programs: {sum(not each.has_false_alarm for each in trials)} of {runs}")
    print(f"one extra tensor caught, with its line and bytes: {sum(each.is_caught for each in trials)} of {runs}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
