import shutil

import pytest
from made_up import MIB, invoke, read_csv, result, write_run

from lt_harness.results.store import load_run


@pytest.fixture
def in_project(project, monkeypatch):
    """For commands in this process, which cannot import the project's own package."""
    project.edit("ops/scale.py", "import tuning\n", "")
    project.edit("ops/scale.py", "tuning.WORKSPACE", "1000")
    monkeypatch.chdir(project.root)


def test_growth_turns_the_night_red_and_a_new_baseline_turns_it_green(project, tmp_path):
    def night():
        return project.run("ci/nightly.sh", tmp_path / "history", "cpu", SUITES="unit")

    assert project.run("ci/baseline.sh").returncode == 0
    project.write("src/tuning.py", "WORKSPACE = 10100\n")
    red = night()
    assert red.returncode == 1 and "3 results using more memory" in red.stdout
    assert project.run("ci/baseline.sh").returncode == 0
    green = night()
    assert green.returncode == 0, green.stdout + green.stderr
    assert "2 runs" in (tmp_path / "history/history.html").read_text()


def test_a_gpu_job_does_not_pass_without_its_gpu(project, tmp_path):
    project.write("reports/baseline.csv", "case,build,peak_bytes\n")
    done = project.run("ci/nightly.sh", tmp_path / "history", "cpu", "cuda", SUITES="unit", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 2 and "cuda" in done.stderr
    assert not list(tmp_path.glob("history/*"))


def test_the_baseline_check_fails_on_any_difference(project, in_project):
    project.set_cases(100, 2**31)
    assert invoke("baseline", "unit", "--check").exit_code == 2
    assert invoke("baseline", "unit").exit_code == 0
    path = project.root / "reports/baseline.csv"
    rows = [(row["peak_bytes"], row["status"]) for row in read_csv(path)]
    assert rows == [("1400", ""), ("1400", ""), ("", "refused"), (str(2**33 + 1000), "")]
    assert invoke("baseline", "unit", "--check").exit_code == 0
    text = path.read_text()
    for stale in (
        text.replace("1400", "1399", 1),
        text.replace("1400", "1401", 1),
        "".join(text.splitlines(True)[:-1]),
    ):
        path.write_text(stale)
        done = invoke("baseline", "unit", "--check")
        assert done.exit_code == 1 and "out of date in 1 row" in done.output


def test_the_baseline_of_one_suite_leaves_the_others_alone_until_they_are_deleted(project, in_project):
    suite = (project.root / "suites/unit/scale.py").read_text()
    project.write("suites/large/deeper/one.py", suite.replace("scale-", " one-"))
    project.write("suites/large/two.py", suite.replace("scale-", "two-"))
    path = project.root / "reports/baseline.csv"
    assert invoke("baseline", "suites").exit_code == 0
    assert [row["suite"] for row in read_csv(path)] == ["large"] * 4 + ["unit"] * 2
    whole = path.read_text()
    for target in ("unit", "suites/large/deeper/one.py"):
        assert invoke("baseline", target, "--check").exit_code == invoke("baseline", target).exit_code == 0
        assert path.read_text() == whole
    (project.root / "suites/large/two.py").unlink()
    assert invoke("baseline", "large", "--check").exit_code == 1
    shutil.rmtree(project.root / "suites/large")
    assert invoke("baseline", "unit", "--check").exit_code == 1
    assert invoke("baseline", "unit").exit_code == 0 and len(read_csv(path)) == 2


def test_the_history_outlives_its_runners(project, in_project, tmp_path):
    project.git("init", "-q", "--bare", tmp_path / "origin")
    project.git("remote", "add", "origin", tmp_path / "origin")
    history, checkout = tmp_path / "history", project.git("status", "--porcelain=v2", "--branch")
    assert "origin has no branch" in invoke("history", history, "--branch", "nights").output
    for night in range(3):
        shutil.rmtree(history, ignore_errors=True)
        write_run(history / f"night-{night}", [result(f"case-{night}")])
        assert invoke("history", history, "--branch", "nights", "--push").exit_code == 0
    assert "3 runs" in invoke("history", tmp_path / "elsewhere", "--branch", "nights").output
    kept = [load_run(path.parent).results[0] for path in sorted(tmp_path.glob("elsewhere/*/run.json"))]
    assert [(each.case, each.timeline) for each in kept] == [(f"case-{night}", []) for night in range(3)]
    assert project.git("status", "--porcelain=v2", "--branch") == checkout

    project.git("push", "-q", "origin", "main")
    done = invoke("history", history, "--branch", "main", "--push")
    assert done.exit_code == 2 and "is not a history" in done.output


def test_a_baseline_takes_a_profiles_run_beside_the_suites(project, in_project, tmp_path):
    def profiled(name, held, status="passed"):
        exact = result("test_step", "default", status, "virtual", held_bytes=held)
        others = [result("test_step", "default", peak_bytes=None), result("test_two_cards", "default", "skipped")]
        return write_run(tmp_path / name, [exact, *others])

    assert invoke("baseline", "unit").exit_code == invoke("baseline", profiled("first", 0)).exit_code == 0
    assert invoke("baseline", "unit").exit_code == invoke("baseline", "unit", "--check").exit_code == 0
    assert invoke("baseline", profiled("same", 0), "--check").exit_code == 0
    leak = invoke("baseline", profiled("leak", 76 * MIB), "--check")
    assert leak.exit_code == 1 and "held at the end +76.0 MiB" in leak.output
    assert invoke("baseline", profiled("broken", 0, "failed")).exit_code == 2
    assert [row["held_bytes"] for row in read_csv(project.root / "reports/baseline.csv")] == ["0", "", "", ""]


def test_a_night_without_a_baseline_runs_nothing(in_project, tmp_path):
    done = invoke("nightly", tmp_path / "history")
    assert done.exit_code == 2 and "no baseline" in done.output and not (tmp_path / "history").exists()


def test_the_baseline_holds_dtypes_and_one_without_them_still_checks_its_bytes(project, in_project):
    path = project.root / "reports/baseline.csv"
    invoke("baseline", "unit")
    text = path.read_text()
    path.write_text(text.replace("float32", "int32"))
    done = invoke("baseline", "unit", "--check")
    assert done.exit_code == 1 and "2 results with another output dtype" in done.output
    path.write_text(text.replace(",float32", "").replace(",output_dtypes", ""))
    done = invoke("baseline", "unit", "--check")
    assert done.exit_code == 0 and "Output dtypes are not covered" in done.output


def test_baseline_rows_without_bytes_are_not_called_up_to_date(project, in_project):
    suite = (project.root / "suites/unit/scale.py").read_text()
    project.write("suites/broken/scale.py", suite.replace('name=f"scale', 'known_failure="wrong", name=f"broken'))
    invoke("baseline", "suites")
    both, alone = (invoke("baseline", target, "--check") for target in ("suites", "broken"))
    assert both.exit_code == 0 and "up to date: 2 rows" in both.output
    assert alone.exit_code == 3 and "up to date" not in alone.output
    assert all("Not covered, for lack of bytes: 2 rows (broken-100)" in done.output for done in (both, alone))
