import random
from dataclasses import replace

import pytest
from made_up import HOSTILE_NAMES, MIB, invoke, read_csv, result, words, write_run
from running import REPO

from lt_harness.reports.run_report import publish

REVIEW = REPO / "tests/data/mxnet-pr-17462"
OTHER = result("other")


@pytest.fixture
def compare(tmp_path):
    """A side is a path, a list of results, or the text of a CSV table."""

    def side(name, given):
        if isinstance(given, str):
            (tmp_path / f"{name}.csv").write_text(given)
            return tmp_path / f"{name}.csv"
        return write_run(tmp_path / name, given) if isinstance(given, list) else given

    def run(base, head, *options):
        done = invoke("compare", side("base", base), side("head", head), "--out", tmp_path / "out", *options)
        done.rows = read_csv(tmp_path / "out/comparison.csv") if done.exit_code != 2 else []
        done.verdicts = {
            row["metric"]: row["verdict"] for row in done.rows if (row["effect"], row["case"]) == ("change", "topk")
        }
        return done

    return run


def test_the_reviews_fix_is_no_regression_and_int64_costs_about_a_tenth(compare):
    done = compare(REVIEW / "before.csv", REVIEW / "after.csv")
    assert done.exit_code == 0 and done.output.startswith("No regression\n")
    maxima = [row for row in done.rows if row["metric"] == "max_mib"]
    change, cost = ([float(row["percent"]) for row in maxima if row["effect"] == kind] for kind in ("change", "int64"))
    assert len(change) == len(cost) == 6
    assert max(map(abs, change)) < 1 and min(cost) > 8.8 and max(cost) < 10.7
    assert "The cost of int64 over int32 in head: maximum +111.0 to +124.0 MiB (+8.8% to +9.9%)." in done.output


@pytest.mark.parametrize(
    ("before", "after", "verdict", "status"),
    [
        ("passed", "failed", "new-failure", 1),
        ("passed", "crashed", "new-failure", 1),
        ("passed", "known-failure", "new-failure", 1),
        (None, "timeout", "new-failure", 1),
        ("passed", None, "lost", 1),
        ("failed", None, "lost", 1),
        ("known-failure", None, "lost", 1),
        ("passed", "skipped", "lost", 1),
        ("passed", "refused", "lost", 1),
        ("passed", "sampled", "lost", 1),
        ("sampled", "inconclusive", "lost", 1),
        ("sampled", "sampled", "same", 0),
        ("sampled", "passed", "changed", 0),
        ("failed", "passed", "fixed", 0),
        ("failed", "crashed", "still-failing", 0),
        ("refused", "refused", "same", 0),
        (None, "passed", "new", 0),
        (None, "skipped", "new", 3),
        (None, "inconclusive", "new", 3),
        ("failed", "skipped", "changed", 3),
        ("inconclusive", "inconclusive", "same", 0),
    ],
)
def test_changes_of_status(compare, before, after, verdict, status):
    def side(outcome):
        return [OTHER] + (
            [result(coverage="sampled") if outcome == "sampled" else result(status=outcome)] if outcome else []
        )

    done = compare(side(before), side(after))
    assert (done.verdicts["status"], done.exit_code) == (verdict, status)


@pytest.mark.parametrize(
    ("metric", "before", "after", "options", "verdict"),
    [
        ("peak_bytes", 2**35, 2**35 + 1, [], "regression"),
        ("peak_bytes", 0, 1, ["--peak-limit", 50], "regression"),
        ("peak_bytes", 1000, 1010, ["--peak-limit", 1], "same"),
        ("peak_bytes", 1000, 999, [], "lower"),
        ("max_mib", 1000.0, 1020.1, [], "regression"),
        ("max_mib", 1000.0, 1020.0, [], "same"),
        ("max_mib", 4.3, 8.3, [], "same"),
        ("max_mib", 4.3, 8.4, [], "regression"),
        ("max_mib", 100.0, 101.0, ["--max-limit", 0.5, "--max-limit-mib", 0], "regression"),
        ("avg_mib", 100.0, 900.0, [], "higher"),
        ("shared_bytes", 10_240, 15_360, [], "higher"),
        ("max_mib", 100.0, None, [], "not-judged"),
    ],
)
def test_limits_on_memory(compare, metric, before, after, options, verdict):
    done = compare([result(**{metric: before})], [result(**{metric: after})], *options)
    assert (done.verdicts[metric], done.exit_code) == (verdict, int(verdict == "regression"))


def test_a_fix_may_take_more_memory_than_the_broken_code(compare):
    assert compare([result(status="failed", peak_bytes=1)], [result()]).exit_code == 0


def test_accepted_growth_shows_its_reason_and_covers_nothing_else(compare, tmp_path):
    grown = [result(peak_bytes=200 * MIB), replace(OTHER, peak_bytes=200 * MIB)]
    assert compare([result(), OTHER], grown, "--accept", "top*", "keeps a sorted copy").exit_code == 1
    base, head = tmp_path / "base", tmp_path / "head"
    done = compare(base, head, "--accept", "topk", "keeps a sorted copy", "--accept", "other", "why not")
    assert done.exit_code == 0 and done.verdicts["peak_bytes"] == "accepted"
    assert "keeps a sorted copy" in (tmp_path / "out/report.md").read_text()
    broken = write_run(tmp_path / "broken", [result(status="failed"), OTHER])
    assert compare(base, broken, "--accept", "*", "all").exit_code == 1
    assert "matches no case" in compare(base, head, "--accept", "typo", "reason").output


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([19, 20, 21], "slower"),
        ([4.9, 5, 5.1], "faster"),
        ([10, 10.1, 10.3], "same"),
        ([9, 20, 21], "undecided"),
        ([20], "undecided"),
    ],
)
def test_time_has_four_verdicts_and_gates_only_on_request(compare, tmp_path, times, verdict):
    done = compare([result()], [result(time_ms=times[len(times) // 2], times_ms=times)])
    assert (done.verdicts["time_ms"], done.exit_code) == (verdict, 0)
    status = {"slower": 1, "undecided": 3}.get(verdict, 0)
    assert compare(tmp_path / "base", tmp_path / "head", "--gate-time").exit_code == status
    assert done.output.startswith("No regression: 1 result surely slower (+100% in topk)") == (verdict == "slower")


@pytest.mark.parametrize("slowed", [0, 1, 30, 60])
def test_a_real_slowdown_is_told_from_the_scatter_between_runs(compare, slowed):
    noise = random.Random(0)

    def run(factor):
        medians = [10 * noise.lognormvariate(0, 0.07) * (factor if index < slowed else 1) for index in range(60)]
        return [result(f"case{index:02}", time_ms=ms, times_ms=[ms] * 3) for index, ms in enumerate(medians)]

    slower = [row["case"] for row in compare(run(1), run(4)).rows if row["verdict"] == "slower"]
    assert slower == [f"case{index:02}" for index in range(slowed)]


@pytest.mark.parametrize(
    "unlike", [{"device": "cuda"}, {"memory_source": "nvml-device"}, {"machine": {"cpu": "other"}}]
)
def test_unlike_sides_are_judged_only_on_exact_bytes_unless_asked(compare, tmp_path, unlike):
    info, fields = (unlike, {}) if "machine" in unlike else ({}, unlike)
    head = write_run(tmp_path / "head", [result(max_mib=900.0, **fields)], **info)
    done = compare([result()], head)
    assert (done.exit_code, done.verdicts["max_mib"], done.verdicts["peak_bytes"]) == (0, "not-judged", "same")
    assert "--assume-comparable" in done.output
    assert compare(tmp_path / "base", head, "--assume-comparable").exit_code == 1


def test_losing_one_of_two_devices_is_a_regression(compare):
    assert compare([result(), result(device="cuda")], [result()]).exit_code == 1


def test_a_stand_in_is_not_missed_once_the_device_runs_the_case(compare):
    assert compare([result(status="skipped"), result(device="sim", stands_in_for="cpu")], [result()]).exit_code == 0


@pytest.mark.parametrize(("peak", "status"), [(100 * MIB, 0), (100 * MIB + 1, 1)])
def test_a_table_with_no_device_judges_whichever_device_ran_the_case(compare, peak, status):
    head = [result(status="skipped"), result(device="sim", stands_in_for="cpu", coverage="sampled", peak_bytes=peak)]
    assert compare(f"case,build,peak_bytes\ntopk,int32,{100 * MIB}\n", head).exit_code == status


def test_the_worst_seed_decides(compare):
    assert compare([result()], [result(), result(seed=1, status="failed"), result(seed=2)]).exit_code == 1


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ([result()], [OTHER]),
        ([], []),
        ([result(status="skipped")], [result(status="skipped")]),
        ("case,build,max_mib\ntopk,int32,1\n", "case,build,peak_bytes\ntopk,int32,1\n"),
        ([result(status="refused")], [result(status="refused")]),
        ([result(status="failed")], [result(status="failed")]),
        ([result(status="failed", cause="not-built"), OTHER], [result(), OTHER]),
        ("case,build,avg_mib,max_mib\ntopk,int32,1,2\n", "case,build,avg_mib,max_mb\ntopk,int32,1,9\n"),
        ("case,build,status,max_mib\ntopk,int32,passed,2\n", "case,build,status,max_mb\ntopk,int32,passed,9\n"),
        ("case,build,avg_mib\ntopk,int32,1\n", "case,build,avg_mib\ntopk,int32,1\n"),
    ],
)
def test_nothing_to_judge_is_no_verdict(compare, base, head):
    done = compare(base, head)
    assert done.exit_code == 3 and done.output.startswith("No verdict")


def test_a_change_of_output_dtype_gates_and_is_no_saving(compare, tmp_path):
    done = compare([result(output_dtypes="float32")], [result(output_dtypes="float16", peak_bytes=50 * MIB)])
    assert done.exit_code == 1 and done.output.startswith("Regression: 1 result with another output dtype")
    assert (done.verdicts["output_dtypes"], done.verdicts["peak_bytes"]) == ("new-dtype", "not-judged")
    assert "new-dtype float32 float16" in words(done.output)
    done = compare(tmp_path / "base", tmp_path / "head", "--accept", "topk", "half is enough")
    assert done.exit_code == 0 and "half is enough" in words(done.output)
    assert compare(write_run(tmp_path / "unknown", [result()]), tmp_path / "head").exit_code == 0


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({"input_bytes": 800}, {"input_bytes": 80}, "lost"),
        ({"elements": 5_000_000_000}, {"elements": 5000}, "lost"),
        ({"input_bytes": 800, "elements": 900}, {"input_bytes": 800, "elements": 200}, "same"),
        ({"input_bytes": 80}, {"input_bytes": 800}, "same"),
    ],
)
def test_a_case_that_shrinks_is_lost_unless_accepted(compare, tmp_path, before, after, verdict):
    done = compare([result(**before)], [result(**after)])
    assert (done.verdicts["status"], done.exit_code) == (verdict, int(verdict == "lost"))
    assert compare(tmp_path / "base", tmp_path / "head", "--accept", "topk", "too slow").exit_code == 0


def test_accepting_excuses_a_removal_and_not_a_skip(compare, tmp_path):
    assert compare([result(), OTHER], [OTHER], "--accept", "topk", "obsolete").exit_code == 0
    skipped = write_run(tmp_path / "skipped", [result(status="skipped"), OTHER])
    assert compare(tmp_path / "base", skipped, "--accept", "topk", "obsolete").exit_code == 1


@pytest.mark.parametrize(
    ("base", "head", "options", "doubt"),
    [
        ([result(), OTHER], [result(peak_bytes=None), OTHER], [], "the exact peak of 1 result, which only base"),
        ([result(status="skipped"), OTHER], [result(status="skipped"), OTHER], [], "1 result still with no verdict"),
        (*["case,build,status,Max (GB)\ntopk,int32,passed,2\n"] * 2, [], "so growth would not show"),
        ([result(), OTHER], [result(times_ms=[10.0]), OTHER], ["--gate-time"], "the time of 1 result"),
        ("case,build,peak_bytes\ntopk,int32,104857600\n", [result()], [], None),
    ],
)
def test_what_could_not_be_judged_is_said_and_is_not_green(compare, tmp_path, base, head, options, doubt):
    done = compare(base, head, *options)
    assert done.exit_code == 0 and (doubt or "No regression") in words(done.output)
    assert ('<header class="good">' in (tmp_path / "out/report.html").read_text()) == (doubt is None)


def test_the_baseline_is_not_shown_as_a_run(compare):
    baseline = "case,build,peak_bytes,status\ntopk,int32,,refused\ntopk,int64,104857600,\n"
    done = compare(baseline, [result(status="refused"), result(build="int64")])
    assert done.exit_code == 0 and "not run" not in done.output


def test_a_mistyped_suite_is_not_passed_over(compare):
    done = compare([result(suite="unit")], [result(suite="unit")], "--suite", "unit", "--suite", "nigthly")
    assert done.exit_code == 2 and "nigthly" in done.output


def test_in_a_project_its_defaults_can_be_overridden_and_reports_go_to_its_root(tmp_path, monkeypatch):
    (tmp_path / "suites").mkdir()
    (tmp_path / "pyproject.toml").write_text("[tool.lt-harness]\ngate-time = true\n")
    monkeypatch.chdir(tmp_path / "suites")
    sides = write_run(tmp_path / "a", [result()]), write_run(tmp_path / "b", [result(time_ms=20, times_ms=[20] * 3)])
    assert [invoke("compare", *sides, *flags).exit_code for flags in ([], ["--no-gate-time"])] == [1, 0]
    assert len(list(tmp_path.glob("reports/runs/*/comparison.csv"))) == 2


def test_a_killed_run_opens_and_is_never_green(compare, tmp_path):
    done = compare([result()], write_run(tmp_path / "head", [result()], complete=False))
    assert done.exit_code == 3 and "Head is incomplete" in words(done.output)


def test_a_run_equals_its_own_csv(compare, tmp_path):
    names = [*HOSTILE_NAMES, "'=quoted", " =padded ", "two\nlines", "not UTF-8 \udcff", "\0"]
    run = write_run(tmp_path / "run", [*map(result, names), result(status="refused")])
    publish(run)
    done = compare(run, run / "results.csv")
    assert done.exit_code == 0
    assert {row["verdict"] for row in done.rows if row["metric"] != "time_ms"} == {"same"}


def test_a_comparison_does_not_overwrite_a_runs_report(tmp_path):
    run = write_run(tmp_path / "run", [result()])
    done = invoke("compare", run, run, "--out", run)
    assert done.exit_code == 2 and "holds a run" in done.output


def test_the_markdown_fits_a_comment_with_the_worst_row_first_and_the_csv_has_every_row(compare, tmp_path):
    names = [f"{index}-{'|<é' * 100}" for index in range(400)]
    base = [result(name, build) for name in names for build in ("int32", "int64")]
    head = [replace(each, peak_bytes=each.peak_bytes + index * MIB) for index, each in enumerate(base)]
    head += [result(f"new-{name}", status="failed", detail="long " * 5000) for name in names[:100]]
    done = compare(base, head)
    markdown = (tmp_path / "out/report.md").read_text()
    assert len(markdown) <= 65_536
    assert markdown.startswith("## Regression: 100 results newly failing, 799 using more memory")
    assert markdown.split("### The effect of the change\n")[1].split("--: |\n")[1].startswith("| 399-")
    assert sum(row["verdict"] == "regression" for row in done.rows) == 799
