"""`audit --changed`, and the audit of some tests only, through a stand-in front end."""

import json
import shutil
import subprocess

import pytest
from running import REPO, lt_harness

WIDE = "int64_t at = int64_t(blockIdx.x) * 256 + threadIdx.x;"
NARROW = "int at = int(blockIdx.x) * 256 + int(threadIdx.x);"
TEST = """import pytest, launcher, lib
@pytest.mark.parametrize("rows", [3])
def test_NAME(rows):
    launcher.the_gpu().memory.free(lib.NAME(rows * 256).address)
"""
LIB = """import launcher
def first(n):
    return launcher.count_up(n, "fill_" + "a")
def second(n):
    return launcher.count_up(n, "fill_b")
"""
TRITON = "import triton\n@triton.jit\ndef {}(x):\n    pass\n"


def kernels(**lines):
    bodies = (
        f"__global__ void {name}(int64_t* out, int64_t n) {{\n  {line}\n  if (at < n) out[at] = at;\n}}\n"
        for name, line in lines.items()
    )
    return "#include <cstdint>\n" + "".join(bodies)


def git(folder, *words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words], cwd=folder, check=True)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(REPO / "tests/virtual/inside/launcher.py", folder)
    (folder / "kernels.cu").write_text(kernels(fill_a=WIDE, fill_b=NARROW))
    (folder / "lib.py").write_text(LIB)
    (folder / "untested.py").write_text(TRITON.format("old"))
    for name in ("first", "second"):
        (folder / f"test_{name}.py").write_text(TEST.replace("NAME", name))
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "begin"]):
        git(folder, *words)
    return folder


def audit(folder, *arguments):
    def files():
        return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}

    before = files()
    done = lt_harness("audit", "--jobs=1", "--out=../out", *arguments, cwd=folder)
    assert done.returncode != 2, done.stderr
    answer = json.loads((folder.parent / "out/audit.json").read_text())
    assert done.returncode == {"clean": 0, "fault": 1, "inconclusive": 3}[answer["verdict"]]
    assert files() == before or not answer["change"]
    return answer


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_new_fault_fails_and_a_mended_one_is_named(project):
    (project / "kernels.cu").write_text(kernels(fill_a=NARROW, fill_b=WIDE))
    answer = audit(project, "--changed=main")
    assert [(each["kernel"], each["accepted"]) for each in answer["findings"]] == [("fill_a", None)]
    assert [each["kernels"] for each in answer["change"]["mended"]] == [["fill_b"]]
    assert answer["kernels_elsewhere"] == 1


def test_an_old_fault_passes_though_its_line_moved_and_changed_but_a_new_untested_kernel_does_not(project):
    (project / "kernels.cu").write_text("\n" + kernels(fill_a=WIDE, fill_b=NARROW.replace("* 256", "* (256)")))
    (project / "fresh.py").write_text(TRITON.format("new"))
    answer = audit(project, "--changed=main")
    assert [each["accepted"] for each in answer["findings"]] == ["already in main"]
    gaps = [each for each in answer["kernels"] if each["state"] == "not-reached"]
    assert answer["verdict"] == "inconclusive" and [each["name"] for each in gaps] == ["new"]
    assert gaps[0]["next_step"] == "Add a small test that launches it"


def test_a_launcher_that_turns_to_a_faulty_kernel_is_audited_without_the_other_tests(project):
    edit(project / "lib.py", '"fill_b"', '"fill_a"')
    edit(project / "lib.py", '"fill_" + "a"', '"fill_a"')
    (project / "test_other.py").write_text("raise SystemError\ndef test_other(): pass")
    git(project, "add", ".")
    git(project, "commit", "-qm", "all is well")
    (project / "lib.py").write_text(LIB)
    answer = audit(project, "--changed=HEAD")
    assert [(each["kernel"], each["accepted"]) for each in answer["findings"]] == [("fill_b", None)]
    assert not any("other" in test["name"] for test in answer["tests"])


def test_a_change_of_no_code_passes_at_once_and_says_why(project):
    (project / "README.md").write_text("Hello")
    edit(project / "lib.py", "def first", "# the first\ndef first")
    answer = audit(project, "--changed=main")
    assert (answer["verdict"], answer["tests"]) == ("clean", [])
    assert answer["change"]["scope"] == "Only comments or layout differ."


def test_a_change_whose_tests_cannot_run_in_either_revision_is_not_green(project):
    edit(project / "lib.py", "import launcher", "import launcher, no_such_package")
    git(project, "commit", "-qam", "need a package")
    edit(project / "lib.py", 'n, "fill_b"', 'n + 1, "fill_b"')
    answer = audit(project, "--changed=HEAD")
    assert answer["verdict"] == "inconclusive"
    assert "could not be imported: ModuleNotFoundError" in answer["kernels"][0]["detail"]


def test_a_changed_launcher_that_no_test_runs_in_either_revision_is_not_green(project):
    (project / "lone.py").write_text(TRITON.format("lone") + "def launch(x):\n    lone[(1,)](x)\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "add a kernel with no test")
    edit(project / "lone.py", "(1,)", "(1, x)")
    answer = audit(project, "--changed=HEAD")
    assert (answer["verdict"], [each["name"] for each in answer["kernels"]]) == ("inconclusive", ["lone"])


def test_a_wider_limit_brings_the_fault_that_it_had_kept_out(project):
    (project / "pyproject.toml").write_text("[tool.lt-harness]\nsize-limits = { rows = 4096 }")
    git(project, "add", ".")
    git(project, "commit", "-qm", "declare a limit")
    (project / "pyproject.toml").write_text("")
    answer = audit(project, "test_second.py", "--changed=HEAD")
    assert [(each["kernel"], each["accepted"]) for each in answer["findings"]] == [("fill_b", None)]


def test_one_file_of_tests_is_judged_on_what_it_can_reach(project):
    (project / "kernels.cu").write_text(kernels(fill_a=WIDE))
    (project / "skipped.py").write_text(TRITON.format("needs_two"))
    answer = audit(project, "test_first.py")
    assert (answer["verdict"], answer["kernels_elsewhere"]) == ("clean", 2)
    skipping = "@pytest.mark.skip('two cards')\ndef test_two():\n    from skipped import needs_two\n"
    (project / "test_first.py").write_text(TEST.replace("NAME", "first") + skipping)
    answer = audit(project, "test_first.py")
    assert (answer["verdict"], answer["kernels_elsewhere"]) == ("inconclusive", 1)
    assert "test_two was skipped" in answer["kernels"][-1]["detail"]


def test_a_kernel_of_a_row_that_was_left_out_is_not_blamed_on_the_test(project):
    (project / "kernels.cu").write_text(kernels(fill_a=WIDE))
    branch = "    if rows == 4:\n        from untested import old\n"
    (project / "test_first.py").write_text(TEST.replace("NAME", "first").replace("[3]", "[3, 4]") + branch)
    (gap,) = (each for each in audit(project, "test_first.py", "-k", "3")["kernels"] if each["name"] == "old")
    assert gap["next_step"] == "Audit all the rows of that test"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--changed=nowhere"], "knows no commit"), (["--changed=main", "--resume"], "whole audit")],
)
def test_bad_input_is_named(project, arguments, words):
    done = lt_harness("audit", *arguments, cwd=project)
    assert done.returncode == 2 and words in done.stderr
