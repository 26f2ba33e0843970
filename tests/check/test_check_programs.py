"""`lt-harness check -- COMMAND`, as a user runs it."""

import json
import shutil
import sys

import pytest
from running import REPO, lt_harness

PREAMBLE = """import os, subprocess, sys
from launcher import *; from lt_harness.verdicts.doubts import DoubtKind
LARGE = 3_000_000_000
"""


@pytest.fixture
def project(tmp_path):
    for name in ("launcher.py", "kernels.cu"):
        shutil.copy(REPO / "tests/virtual/inside" / name, tmp_path)
    return tmp_path


def check(project, script, *options):
    (project / "program.py").write_text(PREAMBLE + script)
    done = lt_harness("check", "--json", *options, "--", sys.executable, "program.py", cwd=project)
    verdict = json.loads(done.stdout)
    assert done.returncode == {"clean": 0, "fault": 1, "inconclusive": 3}[verdict["verdict"]]
    return verdict | {"notes": " ".join(verdict["notes"]), "stderr": done.stderr}


def test_a_finding_comes_once_with_its_call_in_json_and_sarif(project):
    script = "print('hello')\nfor extra in range(2):\n  count_up(LARGE + extra, 'count_up_narrowly')\ncount_up(LARGE)"
    verdict = check(project, script, "--sarif", "out.sarif")
    (finding,) = verdict["findings"]
    assert (finding["kind"], finding["kernel"]) == ("signed-overflow", "count_up_narrowly")
    assert (finding["file"], finding["line"], finding["call"]["file"]) == ("kernels.cu", 9, "launcher.py")
    assert "from program.py:6" in finding["message"] and "hello" in verdict["stderr"]
    kernels = [(each["name"], each["state"], each["launches"]) for each in verdict["kernels"]]
    assert kernels == [("count_up_narrowly", "fault", 2), ("count_up", "clean", 1)]
    assert verdict["kernels"][1]["largest_offset"] == 2_999_999_999
    (result,) = json.loads((project / "out.sarif").read_text())["runs"][0]["results"]
    places = [each["physicalLocation"] for each in (*result["locations"], result["relatedLocations"][-1])]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        ("kernels.cu", 9),
        ("program.py", 6),
    ]


def test_a_clean_verdict_names_all_that_it_does_not_cover(project):
    script = """
launch("hash", 1000, new(1000, "uint32"), 1000)
launch("count_up", 10**9, new(LARGE, "int64"), 10**9)
the_gpu().not_checked("cuBLAS", "sgemm")
the_gpu().made_up("cudaMemcpy", DoubtKind.MADE_UP_READ)
subprocess.run(["true", "native"])
"""
    verdict = check(project, script)
    assert verdict["verdict"] == "clean"
    assert [(each["file"], each["line"]) for each in verdict["excused"]] == [("kernels.cu", 13)]
    for words in (
        "cuBLAS was not checked: sgemm",
        "program.py:8 (cudaMemcpy)",
        "true native",
        "`out` is not all written",
    ):
        assert words in verdict["notes"]
    assert [finding["line"] for finding in check(project, script, "--strict")["findings"]] == [13]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("", "launched no kernel"),
        ("count_up(9)\nsys.exit(4)", "ended with status 4"),
        ("count_up(9)\nos.kill(os.getpid(), 9)", "killed by a signal"),
        ("count_up(9)\nos.kill(os.getppid(), 15)\nimport time\ntime.sleep(60)", "signal (Terminated)"),
        (
            "count_up(9)\nos.environ.clear()\nthe_gpu().unsupported('textures')",
            "does not support textures at program.py:6",
        ),
        ("sys.path.clear()\ntry:\n import torch\nexcept ImportError:\n sys.exit(1)", "pip install torch"),
    ],
)
def test_what_was_not_checked_is_never_clean(project, script, reason):
    verdict = check(project, script)
    assert verdict["verdict"] == "inconclusive" and reason in verdict["notes"]


def test_children_are_checked_whatever_their_environment_or_else_named(project):
    script = """
child = "import launcher; launcher.count_up(3_000_000_000, 'count_up_narrowly')"
own = {name: value for name, value in os.environ.items() if "JOURNALS" not in name} | {"PYTHONPATH": ":".join(sys.path)}
subprocess.run([sys.executable, "-c", child], env=own)
subprocess.run([sys.executable, "-S", "-c", "'unseen'"])
if os.fork() == 0:
    count_up(9)
    os._exit(0)
os.wait()
"""
    verdict = check(project, script)
    assert {each["name"]: each["state"] for each in verdict["kernels"]} == {
        "count_up_narrowly": "fault",
        "count_up": "clean",
    }
    assert "unseen" in verdict["notes"] and "narrowly" not in verdict["notes"]


def test_a_script_that_chooses_a_real_card_does_not_get_it(project):
    script = """
import ctypes
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
print("the driver would see", getenv(b"CUDA_VISIBLE_DEVICES"))
"""
    assert "the driver would see b''" in check(project, script)["stderr"]


TESTS = """
import pytest

def test_passes():
    assert count_up(3).read(16, 1)[0] == 2

def test_fails():
    assert count_up(3).read(16, 1)[0] == 7

def test_overflows():
    count_up(LARGE, "count_up_narrowly")

@pytest.mark.parametrize("holds", [True, False])
def test_guesses(holds):
    count_up(LARGE)
    the_gpu().made_up("a copy", DoubtKind.MADE_UP_READ)
    assert holds
"""


def test_under_xdist_tests_pass_only_on_real_values(project):
    (project / "test_op.py").write_text(PREAMBLE + TESTS)
    done = lt_harness("check", "--", sys.executable, "-m", "pytest", "-n", "1", "--tb=no", cwd=project)
    assert done.returncode == 1 and "2 failed, 1 passed, 2 skipped" in done.stdout
    assert "test_op.py:11: error: assert np.uint8(2) == 7" in done.stdout.replace("AssertionError: ", "")
    assert "tests: 1 passed; 1 failed; 1 ran into a finding; 1 ran to the end on made-up values" in done.stdout
    assert "test_guesses[False] stopped early: made-up values reached the host at test_op.py:19" in done.stdout
    assert "their assertions were not: test_op.py::test_guesses[True]." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "name a launch file"),
        (["program.py"], 2, "lt-harness check -- python program.py"),
        (["--", "./absent.py"], 2, "cannot run ./absent.py"),
        (["--sarif", "launcher.py", "--", "true"], 2, "would overwrite"),
        (["--", "true"], 3, "No process had the virtual GPU"),
    ],
)
def test_wrong_commands_get_the_next_step(project, arguments, status, words):
    done = lt_harness("check", *arguments, cwd=project)
    assert done.returncode == status and words in done.stdout + done.stderr


@pytest.mark.parametrize(("words", "file"), [(["broken.py"], "broken.py"), (["-c", "pass"], "README.md")])
def test_a_sarif_result_has_a_location_even_if_nothing_ran(tmp_path, words, file):
    (tmp_path / "broken.py").write_text("raise SystemExit(1)")
    (tmp_path / "README.md").touch()
    lt_harness("check", "--sarif=out.sarif", "--", sys.executable, *words, cwd=tmp_path)
    (result,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert [each["physicalLocation"]["artifactLocation"]["uri"] for each in result["locations"]] == [file]
