"""Each faulty kernel is found at its line, and each correct one is clean."""

import re
import tomllib
from pathlib import Path

import pytest
from launches import HEADER, verdict_of, write_launch
from running import REPO

from lt_harness.sim import excuses

DATA = Path(__file__).parents[1] / "data"
RULES = {
    name: rule
    for file in sorted(DATA.glob("sim-rules/*.toml"))
    for name, rule in tomllib.loads(file.read_text()).items()
}
SIDES = sorted(DATA.glob("kernel-cases*/*/*/"))


def check_rule(folder, rule, side):
    source, *launch, shared = (
        re.sub("«(.*?)¦(.*?)»", side, str(text)) for text in (rule["source"], *rule["launch"], rule.get("shared", 0))
    )
    sizes = {name: values[rule.get("one_size", False) :] for name, values in rule.get("sizes", {}).items()}
    return verdict_of(write_launch(folder, source, *launch, sizes, shared))


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if "kind" in rule])
def test_the_fault_is_the_one_finding(tmp_path, name):
    rule = RULES[name]
    verdict = check_rule(tmp_path, rule, r"\1")
    before = re.split("//!" if "//!" in rule["source"] else "«", HEADER + rule["source"])[0]
    line = 3 if rule["kind"] == "launch-limit" else before.count("\n") + 1
    assert [(each["kind"], each["line"]) for each in verdict.json()["findings"]] == [(rule["kind"], line)], (
        verdict.text()
    )


@pytest.mark.parametrize("name", RULES)
def test_the_correct_kernel_is_clean(tmp_path, name):
    verdict = check_rule(tmp_path, RULES[name], r"\2")
    assert verdict.word == "clean", verdict.text()
    if "rule" in RULES[name]:
        assert {each.rule for each in verdict.judge.excused} == {RULES[name]["rule"]}, verdict.text()


def test_each_excuse_has_a_near_miss_and_a_row_in_the_manual():
    assert {rule["rule"] for rule in RULES.values() if "rule" in rule and "kind" in rule} == set(excuses.RULES)
    table = (REPO / "docs/sim.md").read_text().partition("## What is deliberate")[2].partition("\n## ")[0]
    assert re.findall(r"(?m)^\| `([a-z-]+)`", table) == list(excuses.RULES)


@pytest.mark.parametrize("side", SIDES, ids=[f"{side.parent.name}/{side.name}" for side in SIDES])
def test_kernel_cases(side):
    verdict = verdict_of(side / "launch.toml")
    assert verdict.word == {"bad": "fault", "good": "clean"}[side.name], verdict.text()
    lines = tomllib.loads((side.parent / "case.toml").read_text())["lines"]
    if side.name == "bad" and lines:
        assert verdict.json()["findings"][0]["line"] in lines
