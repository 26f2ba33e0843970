"""`lt-harness audit`, as a user runs it. Most tests launch through a stand-in front end, which needs no PyTorch."""

import csv
import json
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
from local_cluster import LocalCluster
from made_up import invoke
from processes import wait_until
from running import COMMAND, REPO, lt_harness

FILES = ("audit.json", "audit.csv", "report.html", "report.md", "findings.sarif")
KERNELS = """#include <cstdint>
__global__ void count_up(int64_t* out, int64_t n) {
  int64_t at = int64_t(blockIdx.x) * 256 + threadIdx.x;
  if (at < n) out[at] = at;
}
__global__ void narrowly(int64_t* out, int64_t n) {
  int at = int(blockIdx.x) * 256 + int(threadIdx.x);
  if (at < n) out[at] = at;
}
"""
PREAMBLE = """import os, time, pytest, launcher
import lt_harness as lt
def count(n, kernel="count_up"):
    launcher.the_gpu().memory.free(launcher.count_up(n, kernel).address)
"""
BOTH = """
@pytest.mark.parametrize("rows", [3])
def test_wide(rows):
    count(rows * 256)

@pytest.fixture(params=[(3, 256)])
def shape(request):
    return request.param

def test_narrow(shape):
    count(len("no size!"))
    assert shape == (3, 256)  # stands for a comparison before the backward pass
    count(shape[0] * shape[1], "narrowly")
"""
LAUNCH_FILE = """source = "kernels.cu"
kernel = "narrowly"
grid = ["n // 256"]
block = [256]
args = [{ dtype = "int64", shape = ["n"], role = "out" }, { value = "n" }]
[sizes.small]
rows = 4
n = "rows * 256"
"""


@pytest.fixture
def library(tmp_path):
    shutil.copy(REPO / "tests/virtual/inside/launcher.py", tmp_path)
    (tmp_path / "kernels.cu").write_text(KERNELS)
    (tmp_path / "test_op.py").write_text(PREAMBLE + BOTH)
    return tmp_path


def audit(folder, *arguments):
    done = lt_harness("audit", "--jobs", "1", *arguments, "--out", "out", cwd=folder)
    answer = json.loads((folder / "out/audit.json").read_text())
    assert done.returncode == {"clean": 0, "fault": 1, "inconclusive": 3}[answer["verdict"]], done.stderr
    return answer


def states(answer):
    return {kernel["name"]: kernel["state"] for kernel in answer["kernels"]}


def reproduce(folder, finding):
    words = [sys.executable if word == "python" else word for word in shlex.split(finding["command"])]
    done = lt_harness("check", "--json", *words[2:], cwd=folder)
    return [(each["file"], each["line"]) for each in json.loads(done.stdout)["findings"]]


def test_a_finding_has_its_smallest_call_in_every_file_and_shows_again(library):
    answer = audit(library)
    (finding,) = answer["findings"]
    assert (finding["file"], finding["line"], finding["kernel"]) == ("kernels.cu", 7, "narrowly")
    first = finding["fails_from"][0]
    assert (first["test"], first["parameter"]) == ("test_op.py::test_narrow[shape0]", "shape[1]")
    assert (first["value"], first["bytes"]) == (715_827_883, 715_827_883 * 3 * 8)
    assert states(answer) == {"narrowly": "fault", "count_up": "clean"}
    assert all("narrowly" in (library / "out" / name).read_text() for name in FILES)
    assert [row["row"] for row in csv.DictReader((library / "out/audit.csv").open())] == ["finding", "kernel", "kernel"]
    assert reproduce(library, finding) == [("kernels.cu", 7)]


def test_accepted_findings_and_gaps_survive_moved_lines_and_only_new_ones_fail(library):
    accepted = library / "accepted.toml"
    small = "def test_narrow_and_fixed():\n    launcher.count_up(len('abc'))\n"
    (library / "test_op.py").write_text(PREAMBLE + BOTH.replace("count(8)", "") + small)
    assert audit(library, "-k", "narrow", "--accepted", accepted, "--update-accepted")["verdict"] == "clean"
    assert "[[gap]]" in accepted.read_text() and "only-small" in accepted.read_text()
    accepted.write_text("# ours\n" + accepted.read_text().replace("not reviewed yet", "rare"))
    (library / "kernels.cu").write_text("\n\n" + KERNELS.replace("  int at", "    int  at"))
    answer = audit(library, "--accepted", accepted, "--update-accepted")
    assert (answer["verdict"], answer["findings"][0]["accepted"]) == ("clean", "rare")
    assert "# ours" in accepted.read_text() and "[[gap]]" not in accepted.read_text()
    assert json.loads((library / "out/findings.sarif").read_text())["runs"][0]["results"] == []
    (library / "kernels.cu").write_text(KERNELS.replace("int64_t(blockIdx.x) * 256", "int(blockIdx.x) * 256"))
    answer = audit(library, "--accepted", accepted)
    assert {each["kernel"]: each["accepted"] for each in answer["findings"]} == {"count_up": None, "narrowly": "rare"}


def test_a_test_that_goes_wrong_costs_only_itself(library):
    (library / "test_broken.py").write_text("import no_such_package")
    (library / "test_dies_early.py").write_text("import os\nos.abort()")
    tests = """
def test_fails(): assert 1 == 2
def test_crashes(): os.abort()
def test_hangs(): time.sleep(1000)
def test_eats():
    os.fork()
    kept = b"x" * 600_000_000
    time.sleep(1000)
def test_declared():
    count(lt.size("n", 512, multiple_of=256))
"""
    (library / "test_op.py").write_text(PREAMBLE + tests)
    answer = audit(library, "-k", "not hangs")
    assert {test["name"].rpartition("::")[2]: test["problem"] for test in answer["tests"]} == {
        "test_broken.py": "not collected",
        "test_dies_early.py": "not collected",
        "test_fails": "failed",
        "test_crashes": "crashed",
        "test_eats": "out of memory",
        "test_declared": "",
    }
    assert "no_such_package" in (library / "out/report.md").read_text()
    assert (answer["verdict"], states(answer)) == ("inconclusive", {"narrowly": "not-reached", "count_up": "clean"})
    assert audit(library, "test_op.py::test_hangs", "--timeout", "2")["tests"][0]["problem"] == "timed out"


def test_a_project_may_declare_its_limits(library):
    (library / "pyproject.toml").write_text('[tool.lt-harness]\nsize-limits = { "shape[*]" = 4096, rwos = 9 }')
    answer = audit(library)
    assert answer["verdict"] == "clean" and "at most 4,096" in answer["kernels"][1]["limit"]
    assert "rwos" in answer["notes"][0]


def test_an_interrupted_audit_is_resumed_unless_the_code_has_changed(library):
    waiting = "\ndef test_waits():\n    open('began', 'w')\n    while not os.path.exists('go'): time.sleep(0.05)\n"
    (library / "test_op.py").write_text(PREAMBLE + BOTH + waiting)
    with subprocess.Popen([*COMMAND, "audit", "--jobs=1", "--out=out"], cwd=library) as process:
        wait_until((library / "began").exists)
        second = lt_harness("audit", "--out=out", cwd=library)
        assert second.returncode == 2 and "another audit is writing to out" in second.stderr
        process.send_signal(signal.SIGTERM)
    before = json.loads((library / "out/audit.json").read_text())
    assert (process.returncode, before["complete"], len(before["tests"])) == (130, False, 2)
    (library / "go").touch()
    (library / "kernels.cu").write_text(KERNELS + "\n")
    assert "kernels.cu differs" in lt_harness("audit", "--resume", "out", cwd=library).stderr
    (library / "kernels.cu").write_text(KERNELS)
    after = audit(library, "--resume")
    assert after["complete"] and after["tests"][:2] == before["tests"] and after["findings"] == before["findings"]


def test_a_cluster_gives_the_same_answer_from_its_own_copy(library, tmp_path_factory):
    copy = shutil.copytree(library, tmp_path_factory.mktemp("worker") / "copy")
    with LocalCluster(copy.parent) as cluster:
        cluster.add_worker("far", cwd=copy)
        cluster.settle()
        remote = audit(library, "--jobs", "0", "--scheduler", cluster.address)
    assert [(each["file"], each["source"][:6]) for each in remote["findings"]] == [("kernels.cu", "int at")]
    assert states(remote) == {"narrowly": "fault", "count_up": "clean"}


def test_a_folder_of_launch_files_is_grown_by_its_size_names(library):
    (library / "launches").mkdir()
    (library / "launches/narrow.toml").write_text(LAUNCH_FILE.replace("kernels.cu", "../kernels.cu"))
    (finding,) = audit(library, "launches")["findings"]
    assert [(each["parameter"], each["value"]) for each in finding["fails_from"]] == [("rows", 2**23 + 1)]
    assert reproduce(library, finding) == [("kernels.cu", 7)]


@pytest.mark.parametrize(
    ("arguments", "accepted", "words"),
    [
        (["nowhere"], "", "there is no nowhere"),
        (["-k", "and ("], "", "Wrong expression"),
        (["test_op.py::test_typo"], "", "not found"),
        (["--resume"], "", "no audit has begun"),
        (["--accepted=missing.toml"], "", "--update-accepted writes it"),
        (["--accepted=a.toml"], "[[test]]\nname = 'a'\nreason = ' '", "needs a reason"),
        (["--accepted=a.toml", "--update-accepted"], "[project]", "not one of [[finding]]"),
    ],
)
def test_bad_input_is_named(library, arguments, accepted, words):
    (library / "a.toml").write_text(accepted)
    done = lt_harness("audit", *arguments, cwd=library)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("name", [*FILES, "audit.log.jsonl"])
def test_a_users_own_file_in_the_folder_is_never_overwritten(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / name).write_text("mine")
    done = invoke("audit", "--out", ".")
    assert done.exit_code == 2 and f"holds {name}, which no audit wrote" in done.output
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_an_id_whose_file_cannot_be_imported_shows_why_and_an_unsupported_kernel_is_a_gap(library):
    (library / "test_missing.py").write_text("import no_such_package\nfrom paint import paint")
    (library / "paint.py").write_text("from numba import cuda\n@cuda.jit\ndef paint(x): pass")
    answer = audit(library, "./test_missing.py::test_any", "test_op.py::test_wide")
    assert "No module named 'no_such_package'" in answer["tests"][0]["reason"]
    assert states(answer) == {"count_up": "clean", "narrowly": "not-reached", "paint": "not-reached"}
    assert answer["kernels"][-1]["detail"] == "it is written for Numba, which is not supported"


def test_a_triton_library_is_grown_past_the_ways_of_real_tests(tmp_path):
    pytest.importorskip("triton")
    shutil.copytree(REPO / "tests/data/audited-library", tmp_path, dirs_exist_ok=True)
    (tmp_path / "cases.py").rename(tmp_path / "test_op.py")
    answer = audit(tmp_path)
    assert [test["problem"] for test in answer["tests"]] == [""] * len(answer["tests"])
    assert states(answer) == {"_backward": "fault", "_forward": "clean", "_guarded": "clean", "_pick": "clean"}
    (finding,) = answer["findings"]
    # A later test looks for a threshold only if it expects a lower one.
    assert [(call["test"].partition("[")[0], call["value"]) for call in finding["fails_from"]] == [
        ("test_op.py::test_backward_comes_after_a_comparison", 2**25 + 1)
    ]
    assert "refused (AssertionError" in (tmp_path / "out/trace.txt").read_text()
    assert reproduce(tmp_path, finding) == [("op.py", finding["line"])]
