import json
import subprocess
import sys
from dataclasses import asdict

import pytest
from made_up import result, write_run
from running import REPO

from lt_harness.compare.sides import load_side
from lt_harness.errors import UsageError
from lt_harness.model.allocations import Band, LineShare, StackedTimeline
from lt_harness.model.kernels import KernelUse
from lt_harness.reports.run_report import write_run_report
from lt_harness.results.store import RunWriter, load_run
from lt_harness.results.table import fold_seeds, results_table


def test_a_result_can_be_read_back_as_soon_as_it_is_added(tmp_path):
    written = result(peak_bytes=2**40 + 1, kernels=[KernelUse("k", "sm_90", 24, 0, 0)])
    with RunWriter.create(tmp_path, tmp_path, {"seed": 1}, {"cpu": "a CPU"}) as writer:
        writer.add(written)
        assert load_run(tmp_path).results == [written]
        assert not load_run(tmp_path).info.complete
    assert load_run(tmp_path).info.complete


def test_an_interrupted_run_opens_without_its_half_written_line_and_can_be_continued(tmp_path):
    with pytest.raises(KeyboardInterrupt), RunWriter.create(tmp_path, tmp_path, {}, {}) as writer:
        writer.add(result("first"))
        raise KeyboardInterrupt
    with (tmp_path / "results.jsonl").open("a") as file:
        file.write('{"case": "sec')
    assert not load_run(tmp_path).info.complete
    with RunWriter.reopen(tmp_path) as writer:
        writer.add(result("second"))
    assert [each.case for each in load_run(tmp_path).results] == ["first", "second"]


def test_an_earlier_run_is_never_overwritten(tmp_path):
    write_run(tmp_path, [result()])
    with pytest.raises(UsageError, match="never overwritten"):
        RunWriter.create(tmp_path, tmp_path, {}, {})
    assert len(load_run(tmp_path).results) == 1


def test_default_folders_are_distinct_and_ignored_by_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    with RunWriter.create(None, tmp_path, {}, {}) as one, RunWriter.create(None, tmp_path, {}, {}) as other:
        assert one.folder != other.folder
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""
    (ignored := tmp_path / "reports/runs/.gitignore").write_text("# mine")
    with RunWriter.create(None, tmp_path, {}, {}):
        assert ignored.read_text() == "# mine"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("results.jsonl", lambda text: text[:-20], "line 2, is truncated"),
        ("results.jsonl", lambda text: text.splitlines(True)[0], "has 1 results and run.json counts 2"),
        ("results.jsonl", lambda text: "\0" + text, "line 1, is corrupt"),
        ("results.jsonl", lambda text: "[" * 100_000 + text, "nested too deeply"),
        ("results.jsonl", lambda text: text.replace("200.0", '"lots"', 1), "got `str`.*max_mib"),
        ("results.jsonl", lambda text: text.replace("200.0", "NaN", 1), "max_mib: expected a finite number"),
        ("results.jsonl", lambda text: text.replace("200.0", "1e999", 1), "max_mib: expected a finite number"),
        ("results.jsonl", lambda text: text.replace("200.0", "9" * 400, 1), "max_mib"),
        ("results.jsonl", lambda text: text.replace('"samples":', f'"samples":{"9" * 400},"x":'), "samples: .*64 bits"),
        ("results.jsonl", lambda text: text.replace('"timeline":', '"timeline":[[0,NaN]],"x":'), "timeline: .*finite"),
        ("results.jsonl", lambda text: text.replace("passed", "fine"), "'fine'.*status"),
        ("results.jsonl", lambda text: text.replace('"build"', '"b"'), "missing required field `build`"),
        ("run.json", lambda text: text[:50], "truncated or corrupt"),
        ("run.json", lambda text: "[]", "Expected `object`, got `array`"),
        ("run.json", lambda text: json.dumps({"format_version": 2}), "format version 2, newer"),
    ],
)
def test_a_damaged_run_is_named_with_the_cause(tmp_path, name, damage, message):
    path = write_run(tmp_path, [result("a"), result("b")]) / name
    path.write_text(damage(path.read_text()))
    with pytest.raises(UsageError, match=message) as raised:
        load_run(tmp_path)
    assert str(path) in str(raised.value)


def test_a_name_that_is_not_utf_8_survives_and_so_does_an_editors_byte_order_mark(tmp_path):
    written = result("caf\udce9")
    write_run(tmp_path, [written])
    for file in (tmp_path / "run.json", tmp_path / "results.jsonl"):
        file.write_text(file.read_text(), encoding="utf-8-sig")
    assert load_run(tmp_path).results == [written]


def test_the_store_does_not_load_pandas():
    subprocess.run(
        [sys.executable, "-c", "import sys, lt_harness.results.store; sys.exit('pandas' in sys.modules)"], check=True
    )


def test_what_format_1_stored_opens_whole():
    """These files are never regenerated."""
    folder = REPO / "tests/data/run-format-1"
    stored = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    loaded = [json.loads(json.dumps(asdict(result))) for result in load_run(folder).results]
    assert len(stored) == 6
    for kernel in (kernel for each in loaded for kernel in each["kernels"]):
        assert [kernel.pop(name) for name in ("instructions", "wide_divisions", "occupancy")] == [None] * 3
    assert [{field: now[field] for field in then} for then, now in zip(stored, loaded, strict=True)] == stored
    assert len(load_side(folder / "baseline.csv").table) == 2


def test_the_lines_of_a_peak_are_stored_and_follow_the_largest_of_several_repeats(tmp_path):
    def repeat(seed, nbytes):
        lines = [LineShare("train.py", 7, "mm", nbytes, "step", "=x @ w")]
        stacked = StackedTimeline([1], [Band("train.py:7", [1.0])], peak=1)
        return result(seed=seed, peak_bytes=nbytes, allocations=lines, held_bytes=9 - seed, stacked=stacked)

    written = [repeat(0, 100), repeat(1, 2**53 + 1), repeat(2, 200)]
    run = load_run(write_run(tmp_path, written))
    assert run.results == written
    (folded,) = fold_seeds(results_table(run)).to_dict("records")
    assert (folded["allocations"], folded["held_bytes"]) == (written[1].allocations, 9)
    write_run_report(run)
    assert f",1,train.py,7,mm,{2**53 + 1},step,'=x @ w,\n" in (tmp_path / "allocations.csv").read_text()
