"""Runs `check`, and compares its findings with the lines that say `// finds KIND`."""

import json
import re
from pathlib import Path

from running import lt_harness

CUDA_SOURCES = Path(__file__).parent / "virtual/cuda"


def check(*arguments, cwd=CUDA_SOURCES, env=None):
    done = lt_harness("check", "--json", *arguments, cwd=cwd, env=env)
    assert done.stdout, done.stderr
    verdict = json.loads(done.stdout)
    assert done.returncode == {"clean": 0, "fault": 1, "inconclusive": 3}[verdict["verdict"]]
    return verdict | {"output": done.stderr}


def found(verdict):
    return {(Path(finding["file"]).name, finding["line"], finding["kind"]) for finding in verdict["findings"]}


def marked(*files, mark="finds"):
    return {
        (file.name, number, kind[1])
        for file in files
        for number, line in enumerate(file.read_text().split("\n"), 1)
        if (kind := re.search(rf"// {mark} (\S+)$", line))
    }


def line_with(file, text):
    (number,) = [number for number, line in enumerate(file.read_text().split("\n"), 1) if text in line]
    return number
