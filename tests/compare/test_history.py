import pytest
from made_up import MIB, invoke, read_csv, result, words, write_run


def history(folder, nights):
    """Folders are named against the order of time, which must come from the runs themselves."""
    for number, (results, info) in enumerate(nights):
        write_run(folder / f"n{99 - number}", results, commit=f"c{number}", started=f"2026-01-{number + 10}", **info)
    done = invoke("history", folder)
    assert done.exit_code == 0
    names = ("case", "event", "commit", "last_good_commit", "ended_at")
    return done, [tuple(map(row.get, names)) for row in read_csv(folder / "history.csv")]


def test_it_finds_the_first_commit_at_which_each_case_broke_or_grew(tmp_path):
    nights = [
        [
            result("breaks", status="skipped" if night == 2 else "failed" if night > 2 else "passed"),
            result("mended", status="crashed" if night == 1 else "passed"),
            result("grows", peak_bytes=100 * MIB + (night >= 4), max_mib=200.0 + 50 * (night >= 4)),
            result("creeps", max_mib=200.0 + 1.5 * night),
            result("noisy", max_mib=200.0 + 3 * (night % 2)),
            result("spikes", peak_bytes=(100 + (night == 2)) * MIB),
        ]
        for night in range(5)
    ]
    done, events = history(tmp_path, [(results, {}) for results in nights])
    assert events == [
        ("breaks", "broke", "c3", "c1", ""),
        ("grows", "grew", "c4", "c3", ""),
        ("creeps", "grew", "c3", "c2", ""),
        ("mended", "broke", "c1", "c0", "n97"),
        ("spikes", "grew", "c2", "c1", "n96"),
    ]
    assert done.output.startswith("1 result failing in the latest run; 2 grown since the first")


def test_another_machines_sampled_memory_is_not_growth(tmp_path):
    assert history(tmp_path, [([result()], {}), ([result(max_mib=900.0)], {"machine": {"cpu": "other"}})])[1] == []


def test_a_damaged_run_is_named_and_an_incomplete_one_marked(tmp_path):
    (write_run(tmp_path / "damaged", [result()]) / "results.jsonl").write_text("{")
    done, _ = history(tmp_path, [([result()], {"complete": False})])
    assert "damaged/results.jsonl, line 1, is truncated" in words(done.output)
    assert "The latest run is incomplete" in done.output


@pytest.mark.parametrize(
    ("before", "latest", "doubt"),
    [
        ("passed", "refused", "1 result passed earlier"),
        ("skipped", "inconclusive", "The latest run has no verdict"),
        ("failed", None, "1 result that failed when last run"),
        ("failed", "passed", None),
    ],
)
def test_a_case_that_stopped_running_is_not_green(tmp_path, before, latest, doubt):
    nights = [[result("other"), *([result(status=status)] if status else [])] for status in (before, latest)]
    done, _ = history(tmp_path, [(results, {}) for results in nights])
    assert (doubt or "0 results failing") in words(done.output)
    assert ('<header class="good">' in (tmp_path / "history.html").read_text()) == (doubt is None)


def test_a_folder_with_no_runs_is_an_error(tmp_path):
    done = invoke("history", write_run(tmp_path, [result()]))
    assert done.exit_code == 2 and "name the folder above it" in done.output
