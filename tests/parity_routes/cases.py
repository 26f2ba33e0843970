"""The labelled cases, each copied into a folder of its own and checked by its launch file."""

import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from launches import write_launch

from lt_harness.check.launch_check import check_file
from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.launch_verdict import LaunchFileVerdict

DATA = Path(__file__).parents[1] / "data"
LAUNCHER = "launcher.h"
AT_THE_LAUNCH = ("the launch", 0)


@dataclass(frozen=True)
class Answer:
    word: str
    findings: frozenset = frozenset()  # each a file, a line and a kind

    def __str__(self):
        findings = (f"{kind} at {file}" + f":{line}" * bool(line) for file, line, kind in sorted(self.findings))
        return ", ".join(findings) or self.word


@dataclass
class Case:
    name: str
    folder: Path
    file: LaunchFile
    launches: list  # each a build and a SizedLaunch, as the launch file's check ran them
    answer: Answer


def comparable(finding):
    """A launch file has no host code, so what it says of an argument or a grid stands for the line that launches."""
    file, kind = Path(finding["file"] or "").name, finding["kind"]
    if file in ("launch.toml", LAUNCHER) or kind in ("argument", "unwritten"):
        return *AT_THE_LAUNCH, "narrowing" if kind == "argument" else kind
    return file, finding["line"], kind


def labelled_cases():
    """Returns a function for each name, which writes that case into an empty folder."""
    writers = {}
    for side in sorted(DATA.glob("kernel-cases*/*/*/")):
        writers[f"{side.parent.name}/{side.name}"] = lambda to, side=side: shutil.copytree(side, to, dirs_exist_ok=True)
    for file in sorted(DATA.glob("sim-rules/*.toml")):
        for name, rule in tomllib.loads(file.read_text()).items():
            for side, choice in {"bad": r"\1", "good": r"\2"}.items():
                if side == "good" or "kind" in rule:
                    writers[f"{name}/{side}"] = lambda to, rule=rule, choice=choice: _write_rule(to, rule, choice)
    return writers


def _write_rule(folder, rule, choice):
    texts = (rule["source"], *rule["launch"], rule.get("shared", 0))
    source, *launch, shared = (re.sub("«(.*?)¦(.*?)»", choice, str(text)) for text in texts)
    sizes = {name: values[rule.get("one_size", False) :] for name, values in rule.get("sizes", {}).items()}
    write_launch(folder, source, *launch, sizes, shared)


def checked_case(name, write, parent):
    folder = parent / ("case_" + re.sub(r"\W", "_", name))
    folder.mkdir(parents=True)
    write(folder)
    file = LaunchFile(folder / "launch.toml")
    checks = check_file(file, seed=0)
    verdict = LaunchFileVerdict(file, checks).json()
    launches = [(check.build, sized) for check in checks for sized, _ in check.sizes]
    answer = Answer(str(verdict["verdict"]), frozenset(map(comparable, verdict["findings"])))
    return Case(name, folder, file, launches, answer)
