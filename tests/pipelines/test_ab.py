import json
import sys

import pytest
from made_up import invoke, read_csv, words
from running import COMMAND

from lt_harness.pipelines.revisions import Repository
from lt_harness.pipelines.trailers import read_trailers


def ab(project, out, *arguments):
    done = project.run(*COMMAND, "ab", *arguments, "--device", "cpu", "--out", out)
    assert (out / "comparison.csv").exists(), done.stderr
    rows = [row for row in read_csv(out / "comparison.csv") if row["effect"] == "change"]
    return done, {(row["case"], row["build"], row["metric"]): row for row in rows}


def test_a_fix_that_brings_its_test_shows_the_failure_before_it_and_leaves_the_checkout_alone(project, tmp_path):
    fault = "2 * x[i] + (sizeof(index_t) == 8 && i > 500)"
    project.edit("ops/scale.cu", "2 * x[i]", fault)
    project.commit()
    project.edit("ops/scale.cu", fault, "2 * x[i]")
    project.git("add", "ops")
    project.set_cases(100, 1000)

    def files():
        return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file() and path.suffix != ".pyc"}

    before = files()
    done, rows = ab(project, tmp_path / "out", "main")
    assert files() == before
    assert done.returncode == 0 and done.stdout.startswith("No regression: 1 result fixed")
    assert "base (before) 2 passed 1 passed, 1 failed head (after) 2 passed 2 passed" in words(done.stdout)
    assert rows["scale-1000", "int64", "status"]["verdict"] == "fixed"


def test_each_side_imports_its_own_revision_of_the_root_and_of_an_editable_install(project, tmp_path):
    project.write("mylib/sizes.py", "EXTRA = 0\n")
    project.edit("ops/scale.py", "import tuning", "import tuning\nfrom mylib.sizes import EXTRA")
    project.edit("ops/scale.py", "tuning.WORKSPACE", "tuning.WORKSPACE + EXTRA")
    project.edit("suites/unit/scale.py", "import lt_harness", "import mylib.sizes\nimport lt_harness")
    project.env["PYTHONSAFEPATH"] = "1"  # as under the lt-harness script, the current folder is not on the path
    base = project.commit()
    project.write("src/tuning.py", "WORKSPACE = 10070\n")
    project.write("mylib/sizes.py", "EXTRA = 30\n")
    head = project.commit()
    project.write("src/tuning.py", "WORKSPACE = 1\n")
    project.write("mylib/sizes.py", "EXTRA = 1\n")
    project.set_cases(7)
    out = tmp_path / "out"
    done, rows = ab(project, out, "HEAD~1", "HEAD", "--suite", "suites/unit/scale.py", "--build", "int32")
    growth = rows["scale-100", "int32", "peak_bytes"]
    assert (done.returncode, growth["before"], growth["after"]) == (1, "10400", "10500")
    assert [json.loads((out / side / "run.json").read_text())["commit"] for side in ("base", "head")] == [base, head]


LAUNCH = """
source = "../../ops/{source}.cu"
kernel = "scale"
grid = [{grid}]
block = [128]
args = [{{ dtype = "float32", shape = [200], role = "out" }}, {{ dtype = "float32", shape = [200] }}, {{ value = 200 }}]
"""


def test_a_launch_file_checks_each_revisions_own_kernel(project):
    project.write("suites/unit/old.toml", LAUNCH.format(source="scale", grid=2))
    project.write("ops/sound.cu", (project.root / "ops/scale.cu").read_text())
    project.write("suites/unit/relaunched.toml", LAUNCH.format(source="sound", grid=2))
    project.commit()
    project.edit("ops/scale.cu", "i < n", "i <= n")
    project.write("ops/added.cu", (project.root / "ops/scale.cu").read_text())
    project.write("suites/unit/new.toml", LAUNCH.format(source="scale", grid=2))
    project.write("suites/unit/added.toml", LAUNCH.format(source="added", grid=2))
    project.write("suites/unit/relaunched.toml", LAUNCH.format(source="sound", grid=1))
    done, rows = ab(project, project.root / "out", "main", "-k", "suites/", "--build", "int64")
    outcomes = {
        case.removeprefix("suites/unit/"): (row["status_before"], row["verdict"])
        for (case, _, metric), row in rows.items()
        if metric == "status"
    }
    assert done.returncode == 1 and outcomes == {
        **dict.fromkeys(["old", "new", "relaunched"], ("passed", "new-failure")),
        "added": ("missing", "new-failure"),
    }
    collected = project.run(sys.executable, "-m", "pytest", "--collect-only", "-q").stdout
    assert "suites/unit/scale.py" in collected and "out/" not in collected, "pytest must not find the copies"


def test_a_branch_means_the_merge_base_and_a_commit_means_itself(project):
    fork = project.git("rev-parse", "HEAD")
    project.write("later", "")
    tip = project.commit()
    project.git("tag", "-a", "-m", "release", "v1")
    project.git("switch", "-qc", "feature", fork)
    repository = Repository(project.root / "ops")
    assert [repository.base_commit(name, fork) for name in ("main", "v1", tip)] == [fork, tip, tip]


def test_trailers_are_read_from_the_commits_after_base(project):
    project.git("commit", "--allow-empty", "-m", "Old\n\nAccept: old-* is over")
    base = project.git("rev-parse", "HEAD")
    trailers = ["Accept: topk-* it's stable", 'accept-growth: "python train.py" a larger\n  batch', "Accept: bare"]
    project.git("commit", "--allow-empty", "-m", "New\n\n" + "\n".join(trailers))
    found = read_trailers(Repository(project.root), base, "HEAD")
    assert found.reasons == {"topk-*": "it's stable", "python train.py": "a larger batch"}
    assert len(found.notes) == 1 and "Accept: bare" in found.notes[0]


def test_a_copy_has_submodules_and_files_that_archives_leave_out(project, tmp_path):
    library = type(project)(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.root, "vendor")
    project.write(".gitattributes", "ops export-ignore\n")
    Repository(project.root).export(project.commit(), tmp_path / "copy")
    assert (tmp_path / "copy/ops/scale.cu").exists() and (tmp_path / "copy/vendor/ops/scale.cu").exists()


@pytest.mark.parametrize(
    ("folder", "message"), [("my project", "knows no commit 'nope'"), (".", "not in a git repository")]
)
def test_bad_usage_is_named(project, tmp_path, monkeypatch, folder, message):
    monkeypatch.chdir(tmp_path / folder)
    done = invoke("ab", "nope")
    assert done.exit_code == 2 and message in done.output


def test_a_timeout_must_be_a_number():
    done = invoke("ab", "main", "--timeout", "nan")
    assert done.exit_code == 2 and "--timeout" in done.output
