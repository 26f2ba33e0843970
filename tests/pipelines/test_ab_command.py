"""`ab -- COMMAND`, and the guards that keep it from clearing what it has not judged."""

import subprocess
import sys
from pathlib import Path

import pytest
from made_up import invoke, read_csv, words
from running import REPO

from lt_harness.pipelines.files_read import check_code
from lt_harness.pipelines.same_code import Trees

TESTS = """
import torch
import layers

def test_forward():
    layers.forward(torch.ones(2**20, device="cuda"))

def test_old_name():
    torch.ones(7, device="cuda")

def test_removed():
    torch.ones(9, device="cuda")
"""


@pytest.fixture
def ab(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PYTHONPATH", project.env["PYTHONPATH"])
    monkeypatch.syspath_prepend(project.root / "src")

    def run(out, *arguments):
        done = invoke("ab", "main", "--out", out, *arguments)
        done.text = words(done.stdout)
        return done

    return run


def test_unedited_tests_show_a_leak_with_its_line_a_lost_test_and_a_renamed_one(project, ab, tmp_path):
    project.write("src/layers.py", "def forward(x):\n    return x * 2\n")
    project.write("tests/test_layers.py", TESTS)
    project.commit()
    project.write("src/layers.py", "KEPT = []\n\ndef forward(x):\n    KEPT.append(x.repeat(19))\n    return x * 2\n")
    project.write("tests/test_layers.py", TESTS.replace("old_name", "new_name").partition("def test_removed")[0])
    done = ab(tmp_path / "out", "--virtual", "--", sys.executable, "-m", "pytest", project.root / "tests")
    assert done.text.startswith("Regression: 1 result no longer verified, 1 using more memory"), done.output
    assert "with +76.0 MiB at src/layers.py:4" in done.text
    rows = [row for row in read_csv(tmp_path / "out/comparison.csv") if row["gates"] == "True"]
    assert [(row["case"].partition("::")[2], row["metric"]) for row in rows] == [
        ("test_forward", "peak_bytes"),
        ("test_forward", "held_bytes"),
        ("test_removed", "status"),
    ]


def test_prepare_builds_each_side_from_its_own_source_and_without_it_there_is_no_verdict(project, ab, tmp_path):
    project.write(".gitignore", "__pycache__/\nbuilt.py\n")
    project.write("size.cu", "MIB = 0\n")
    project.write("program.py", "import built\nkept = b'x' * (built.MIB << 20)\n")
    project.commit()
    project.write("size.cu", "MIB = 76\n")
    project.write("built.py", "MIB = 0  # a stale build\n")
    program = ["--allow-same-code", "--", sys.executable, "program.py"]

    done = ab(tmp_path / "unbuilt", *program)
    assert done.exit_code == 3 and "base could not be built (ModuleNotFoundError: No module named 'built')" in done.text
    done = ab(tmp_path / "built", "--prepare", "cp -n size.cu built.py", *program)
    assert done.exit_code == 1 and "held at the end +7" in done.text
    assert "stale" in (project.root / "built.py").read_text()
    done = ab(tmp_path / "broken", "--prepare", "exit 7", *program)
    assert done.exit_code == 2 and "head could not be built: --prepare exited with status 7" in done.output


@pytest.mark.parametrize(
    ("changed", "base_read", "is_prepared", "outcome"),
    [
        ("", "base/lib/model.py", True, "same"),
        ("README.md", "base/lib/model.py", False, "same"),
        ("lib/model.py", "base/lib/model.py", False, "judged"),
        ("config.yaml", "base/config.yaml", False, "judged"),
        ("lib/model.py", "checkout/lib/model.py", False, "no verdict"),
        ("lib/model.py", "site-packages/lib/__init__.py", False, "no verdict"),
        ("lib/model.py", "site-packages/lib/__init__.py", True, "judged"),
        ("lib/model.py", "site-packages/torch/lib/model.py", False, "same"),
        ("kernel.cu", "checkout/lib/_C.so", False, "no verdict"),
        ("kernel.cu", "site-packages/torch/_C.so", False, "same"),
        ("kernel.cu", "base/lib/_C.so", True, "judged"),
    ],
)
def test_the_files_that_base_read_tell_whether_it_ran_its_own_code(tmp_path, changed, base_read, is_prepared, outcome):
    names = ["README.md", "config.yaml", "kernel.cu", "lib/__init__.py", "lib/model.py"]
    for top in ("base", "checkout", "site-packages"):
        for name in names:
            (tmp_path / top / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / top / name).write_text("new" if name == changed and top != "base" else "old")
    trees = Trees(tmp_path / "checkout", tmp_path / "base", tmp_path / "checkout")
    base = {tmp_path / base_read: (1, 1), tmp_path / "site-packages/six.py": (1, 1)}
    head = {tmp_path / base_read.replace("base/", "checkout/"): (1, 2 if is_prepared else 1)}
    known = check_code(trees, trees.changed_files(map(Path, names)), base, head, is_prepared)
    assert ("no verdict" if known.no_verdict else "same" if known.same_code else "judged") == outcome


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--virtual"], "name the program after --"), (["--device=cpu", "--", "true"], "--device is for suites")],
)
def test_options_that_do_not_go_together_are_named(arguments, message):
    done = invoke("ab", "main", *arguments)
    assert done.exit_code == 2 and message in done.output


def test_a_sample_of_the_benchmark_has_no_false_alarm_and_no_miss():
    done = subprocess.run([sys.executable, REPO / "benchmarks/line_alarms.py", "1"], capture_output=True, text=True)
    assert done.stdout.count(": 1 of 1") == 2, done.stdout + done.stderr


def test_both_sides_are_prepared_and_run_on_the_chosen_card(project, ab, tmp_path):
    take = "from lt_harness.virtual.profiling import *\nthe_profiler()\nthe_gpu().memory.allocate({} << 30)\n"
    project.write("program.py", take.format(1))
    project.commit()
    project.write("program.py", take.format(30))
    prepare = f"{sys.executable} -c 'from lt_harness.virtual.gpu import CARD; print(CARD.name)'"
    options = ["--virtual", "--card=rtx-4090", "--prepare", prepare]
    assert ab(tmp_path / "out", *options, "--", sys.executable, "program.py").exit_code == 1
    assert "4090" in (tmp_path / "out/base-prepare.log").read_text()
    assert "does not fit" in (tmp_path / "out/head/results.jsonl").read_text()
