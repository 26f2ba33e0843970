"""Runs the command line as a user would. LT_TEST_DEVICE=cuda moves the device tests to a real GPU."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
FAULTY_PROJECT = REPO / "tests/faulty_project"
DEVICE = os.environ.get("LT_TEST_DEVICE", "cpu")
COMMAND = [sys.executable, "-m", "lt_harness"]


def lt_harness(*arguments, cwd=REPO, env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str
    rows: list

    def row(self, case, build=None, device=DEVICE):
        (found,) = [
            row for row in self.rows if (row["case"], row["device"]) == (case, device) and build in (None, row["build"])
        ]
        return found


def read_rows(folder):
    file = Path(folder, "results.jsonl")
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def run(out, *arguments, cwd=REPO, device=DEVICE, env=None):
    done = lt_harness("run", *arguments, "--device", device, "--out", out, cwd=cwd, env=env)
    return Ran(done.returncode, done.stdout, done.stderr, read_rows(out))
