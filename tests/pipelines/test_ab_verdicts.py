"""`ab` clears a change only if it has really held it to base."""

import os
import shutil
import subprocess

import psutil
import pytest
from gated import copy_project, open_gates, supervisor_at
from made_up import LAUNCH, read_csv, words
from processes import has_ended, wait_until
from running import COMMAND

from lt_harness.pipelines.lost_cases import Outline, suite_changes

QUICK = ["--device=cpu", "--build=int64"]


def ab(project, *arguments, **env):
    out = project.root / "reports/runs/ab"
    shutil.rmtree(out, ignore_errors=True)
    done = project.run(*COMMAND, "ab", *arguments, *QUICK, "--out", out, **env)
    assert (out / "comparison.csv").exists(), done.stderr
    done.text = words(done.stdout)
    done.statuses = {row["case"]: row for row in read_csv(out / "comparison.csv") if row["metric"] == "status"}
    return done


def test_removed_and_shrunk_cases_are_lost_unless_renamed_or_accepted(project):
    for name in ("cut", "gone", "moved"):
        size = {"cut": 5_000_000_000, "gone": 4000, "moved": 200}[name]
        project.write(
            f"suites/unit/{name}.toml", LAUNCH.format(source="../../ops/scale.cu", grid=size // 128 + 1, size=size)
        )
    project.set_cases(100, 1000)
    project.write("suites/nightly/scale.py", "CASES = []\n")
    project.commit()
    project.edit("ops/scale.cu", "2 * x[i]", "2 * x[i] + (i > 500)")
    project.set_cases(100)
    project.edit("suites/unit/scale.py", "scale-{size}", "renamed-{size}")
    project.write("suites/unit/cut.toml", LAUNCH.format(source="../../ops/scale.cu", grid=40, size=5000))
    project.git("rm", "-q", "suites/unit/gone.toml")
    project.git("mv", "suites/unit/moved.toml", "suites/unit/renamed.toml")
    done = ab(project, "main")
    assert done.returncode == 1 and {
        case: row["note"] for case, row in done.statuses.items() if row["verdict"] == "lost"
    } == {
        "scale-1000": "removed from these suites",
        "suites/unit/gone": "removed from these suites",
        "suites/unit/cut": "shrunk from 5,000,000,000 to 5,000 elements",
    }
    assert "Compared: unit. Left out: nightly" in done.text
    project.git("switch", "-qc", "feature")
    project.commit()
    project.git("commit", "--amend", "-m", "Cut\n\nAccept: scale-1000 too slow\nAccept-Growth: other-* another job's")
    done = ab(project, "main", "HEAD", "--accept", "suites/*", "obsolete")
    assert "The trailer that accepts other-* matches no case here." in done.text
    assert done.returncode == 0 and "3 results with an accepted change" in done.text and "too slow" in done.text


def test_a_change_that_only_renames_a_case_passes(project):
    project.edit("suites/unit/scale.py", "scale-{size}", "renamed-{size}")
    done = ab(project, "main")
    assert done.returncode == 0 and "Head renames 1 case, such as scale-100 to renamed-100." in done.text


def outline(name, op="add", form="8", elements=(8, 8)):
    return Outline(name, op, form, list(elements))


@pytest.mark.parametrize(
    ("head", "lost"),
    [
        ([outline("a"), outline("b")], []),
        ([outline("a"), outline("b", form="9", elements=(9, 9))], []),
        ([outline("a"), outline("b", form="2", elements=(8, 2))], ["b"]),
        ([outline("a")], ["b"]),
        ([outline("a"), outline("c")], []),
        ([outline("c")], ["b"]),
        ([outline("a"), outline("c", form="9", elements=(9, 9))], ["b"]),
        ([outline("a"), outline("c", op="mul")], ["b"]),
        ([outline("c", op="plus"), outline("d", op="plus")], []),
    ],
)
def test_a_rename_is_one_new_case_of_the_same_form(head, lost):
    base = [outline("a"), outline("b")]
    assert list(suite_changes(base, head, "", []).lost) == lost
    assert suite_changes(base, head, "not b", []).lost == suite_changes(base, head, "", ["a"]).lost == {}


def test_a_change_of_output_dtype_gates(project):
    project.edit("ops/scale.cu", "float* y", "double* y")
    project.edit("ops/scale.py", "x.shape, x.dtype", 'x.shape, "float64"')
    project.commit()
    project.git("checkout", "HEAD~1", "--", "ops")
    done = ab(project, "main")
    assert done.returncode == 1 and "new-dtype float64 float32" in done.text


@pytest.mark.parametrize(
    ("file", "line", "ignored", "cause"),
    [
        ("ops/scale.cu", '#include "made.h"\n', "ops/made.h", "made.h"),
        ("ops/scale.py", "from . import _made\n", "ops/_made.py", "base could not be run"),
    ],
)
def test_a_base_that_cannot_be_built_is_no_verdict(project, file, line, ignored, cause):
    project.write(".gitignore", f"__pycache__/\n{ignored}\n")
    project.write(ignored, "")
    project.write(file, line + (project.root / file).read_text())
    project.commit()
    project.write("src/tuning.py", "WORKSPACE = 20000\n")
    done = ab(project, "main", "--allow-same-code")
    assert done.returncode == 3 and done.text.startswith("No verdict: base could not be") and cause in done.text


def test_prepare_makes_what_git_ignores_on_each_side(project):
    project.write(".gitignore", "__pycache__/\nmade.py\n")
    project.edit("ops/scale.py", "import tuning", "import made as tuning")
    project.commit()
    project.write("src/tuning.py", "WORKSPACE = 11024\n")
    done = ab(project, "main", "--prepare", "cp src/tuning.py made.py")
    assert done.returncode == 1 and "exact peak +1.0 KiB" in done.text and "at ops/scale.py:12" in done.text
    assert not (project.root / "made.py").exists()


def test_one_commit_on_both_sides_is_no_verdict_and_a_workflow_may_let_that_pass(project):
    done = ab(project, "HEAD", "HEAD")
    assert done.returncode == 3 and done.text.startswith("No verdict: both sides ran the same code")
    project.write("README.md", "Words.\n")
    done = ab(project, "main", "--allow-same-code")
    assert done.returncode == 0 and done.text.startswith("Nothing to compare: both sides ran the same code")


@pytest.mark.parametrize("module", ["tuning.py", "tuning/__init__.py"])
def test_a_changed_package_that_is_installed_elsewhere_is_no_verdict(project, tmp_path, module):
    (project.root / "src/tuning.py").unlink()
    project.write(f"src/{module}", "WORKSPACE = 5000\n")
    project.commit()
    project.write(f"src/{module}", "WORKSPACE = 20000\n")
    project.edit("ops/scale.cu", "2 * x[i]", "x[i] * 2")
    installed = shutil.copytree(project.root / "src", tmp_path / "site-packages")
    path = project.env["PYTHONPATH"].replace(str(project.root / "src"), str(installed))
    done = ab(project, "main", "--allow-same-code", PYTHONPATH=path)
    assert done.returncode == 3 and f"both sides ran the same code: src/{module} has changed" in done.text


@pytest.mark.parametrize(("is_absolute", "status"), [(True, 3), (False, 1)])
def test_a_link_into_the_working_tree_is_no_verdict(project, is_absolute, status):
    project.git("mv", "ops/scale.cu", "real.cu")
    (project.root / "ops/scale.cu").symlink_to(project.root / "real.cu" if is_absolute else "../real.cu")
    project.commit()
    project.edit("real.cu", "2 * x[i]", "3 * x[i]")
    done = ab(project, "main", "--allow-same-code")
    assert done.returncode == status
    assert ("both sides ran the same code: base used real.cu" in done.text) == is_absolute


def test_killing_ab_ends_its_run(project, tmp_path):
    project.root = copy_project(tmp_path / "gated")
    project.git("init", "-q", "-b", "main")
    project.commit()
    (project.root / "first.closed").touch()
    command = [*COMMAND, "ab", "main", *QUICK]
    with subprocess.Popen(
        command, cwd=project.root, env=os.environ | project.env, stderr=subprocess.DEVNULL
    ) as started:
        try:
            run = psutil.Process(supervisor_at(project.root, "first"))
            started.kill()
            assert wait_until(lambda: has_ended(run))
        finally:
            started.kill()
            open_gates(project.root)
