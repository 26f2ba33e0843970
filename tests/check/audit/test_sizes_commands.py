"""Scripts and tests for other cards, from the audit to the command that shows a finding again."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from running import REPO, lt_harness

from lt_harness.check.audit.commands import command_for
from lt_harness.model.gpu_options import GpuOptions

KERNEL = """#include <cstdint>
__global__ void narrowly(int64_t* out, int64_t n) {
  int at = int(blockIdx.x) * 256 + int(threadIdx.x);
  if (at < n) out[at] = at;
}
"""
SCRIPT = """import argparse
import launcher
parser = argparse.ArgumentParser()
parser.add_argument("--rows", type=int, default=4)
parser.add_argument("--seed", type=int, default=4)
if __name__ == "__main__":
    launcher.count_up(parser.parse_args().rows * 256, "narrowly")
"""
FOR_CARDS = """import pytest, launcher
from lt_harness.model.gpu_options import chosen_card
def count(rows=4):
    launcher.count_up(rows * 256, "narrowly")
"""
SKIP = 'if chosen_card().capability < (10, 0): pytest.skip("too old", allow_module_level=True)\n'


@pytest.fixture
def project(tmp_path):
    shutil.copy(REPO / "tests/virtual/inside/launcher.py", tmp_path)
    (tmp_path / "kernels.cu").write_text(KERNEL)
    (tmp_path / "bench.py").write_text(SCRIPT)
    return tmp_path


def findings(project, *arguments):
    lt_harness("audit", "--jobs=1", "--out=out", *arguments, cwd=project)
    return json.loads((project / "out/audit.json").read_text())["findings"]


def words_of(command):
    return [sys.executable if word == "python" else word for word in shlex.split(command)]


def lines_shown_by(project, command):
    done = lt_harness("check", "--json", *words_of(command)[2:], cwd=project)
    return [each["line"] for each in json.loads(done.stdout)["findings"]]


def test_a_script_is_audited_and_its_finding_shows_again(project):
    (finding,) = findings(project, "--", "python", "bench.py", "--rows", "6")
    assert finding["command"] == f"lt-harness check --size=rows={2**23 + 1} -- python bench.py --rows 6"
    assert lines_shown_by(project, finding["command"]) == [3]


def test_a_script_has_its_sizes_with_no_virtual_gpu(project):
    (project / "show.py").write_text("import sys\nWIDTH = 8\nrows = int(sys.argv[1])\nprint(rows, WIDTH * 2, __name__)")
    command = command_for("python show.py 3", {"rows": 5, "WIDTH": 9}, GpuOptions(), on_real_gpu=True)
    done = subprocess.run(words_of(command), cwd=project, env=os.environ, capture_output=True, text=True)
    assert done.stdout == "5 18 __main__\n"


def test_a_test_has_its_sizes_and_its_assertions_with_no_virtual_gpu(project):
    tests = "def test_set():\n    rows = 4\n    assert rows == 9\ndef test_other():\n    rows = 4\n    assert rows == 4"
    (project / "test_op.py").write_text(tests + "\ndef test_without():\n    width = 4")
    command = command_for("test_op.py", {"rows": 9}, GpuOptions(), on_real_gpu=True)
    done = subprocess.run(words_of(command), cwd=project, capture_output=True, text=True)
    assert "test_op.py .FF" in done.stdout and "has no size rows; it has width" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("check --size seed=9 -- python bench.py", "has no size seed; it has rows"),
        ("check --size rows=9 -- python -c pass", "--size is for"),
        ("audit -- python missing.py", "runs no Python script"),
        ("audit -- python -m pytest", "runs pytest itself"),
        ("audit . -- python bench.py", "on its own"),
    ],
)
def test_bad_input_is_named(project, arguments, words):
    done = lt_harness(*words_of(arguments), cwd=project)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("tests", [f"{SKIP}def test(): count()", f"def test():\n    {SKIP}    count()"])
def test_a_test_runs_on_a_card_that_it_accepts(project, tests):
    (project / "test_op.py").write_text(FOR_CARDS + tests)
    (finding,) = findings(project)
    assert "--card b200" in finding["command"] and lines_shown_by(project, finding["command"]) == [3]
    assert findings(project, "--card=h100") == []
