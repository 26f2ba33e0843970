import html
import json
import sys
from xml.etree import ElementTree

import pytest
from made_up import HOSTILE_NAMES, LAUNCH, MIB, read_csv, result, words, write_run
from markdown_it import MarkdownIt
from running import COMMAND

from lt_harness.model.kernels import KernelUse
from lt_harness.reports.run_report import publish

PAIR = [result(), result(build="int64", peak_bytes=150 * MIB, max_mib=250.0, time_ms=12.0)]


@pytest.fixture
def published(tmp_path, capsys):
    def publish_results(results, **info):
        publish(write_run(tmp_path, results, **info))
        return capsys.readouterr().out

    return publish_results


def test_failures_come_first_then_large_cases_and_the_verdict_last(published):
    small = [result(f"small-{index}", peak_bytes=64) for index in range(30)]
    text = published([*small, *PAIR, result("broken", status="failed", reproduce="lt-harness run unit --seed 0")])
    assert text.startswith("Failures\n\nFAILED broken [int32, cpu]\n  because it failed\n  reproduce: lt-harness run")
    assert "topk passed 100.0 MiB 150.0 MiB +50.0 MiB +50.0% 200.0 250.0 +50.0 +25.0%" in words(text)
    assert "topk 200.0 250.0 200.0 300.0" in words(text), "process totals are the baseline plus the figure"
    assert "small-" not in text and "31 smaller cases" in text
    assert "host memory (rss), not a GPU's" in words(text)
    assert text.splitlines()[-2] == "Failure: 32 passed, 1 failed"


@pytest.mark.parametrize("width", [80, 100, 120])
def test_the_terminal_fits_its_width_and_loses_no_figure(published, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    name = "topk-float32-4096x8192-axis=-1-k=1000-ret_typ=both-is_ascend=True"
    builds = [
        result(name, build, peak_bytes=peak * MIB) for build, peak in [("int32", 111), ("int64", 222), ("auto", 333)]
    ]
    text = published([*builds, result(name + "-2", status="skipped", detail="needs a great deal of memory " * 9)])
    assert max(len(line) for line in text.splitlines() if not line.startswith("Report:")) <= width
    assert "111.0 MiB 222.0 MiB +111.0 MiB +100% 333.0 MiB +200%" in words(text)


@pytest.mark.parametrize("width", range(40, 64, 3))
def test_a_folded_path_keeps_its_line_number_whole(published, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    text = published([result(status="skipped", detail="library/modules/shifts/token_shift.py:1630")])
    assert "token_shift.py:1630" in text


@pytest.mark.parametrize(
    ("results", "info", "verdict"),
    [
        (PAIR, {}, "OK: 2 passed"),
        ([], {}, "No verdict: no case ran"),
        ([result(status="skipped")], {}, "No verdict: 1 skipped"),
        ([result(status="refused")], {}, "No verdict: 1 refused"),
        (PAIR, {"complete": False}, "Incomplete: 2 passed"),
    ],
)
def test_only_a_whole_run_that_ran_is_green(published, tmp_path, results, info, verdict):
    assert verdict in published(results, **info).splitlines()
    assert ('<header class="good">' in (tmp_path / "report.html").read_text()) == verdict.startswith("OK")
    errors = ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("errors")
    assert errors == ("1" if info else "0")


def test_stand_ins_are_counted_apart(published):
    stand_in = result(device="sim", stands_in_for="cpu", coverage="sampled")
    text = words(published([result(status="skipped"), stand_in, result("other")]))
    assert "OK: 1 passed, 1 skipped (stand-ins on sim: 1 passed)" in text
    assert "sim (standing in for cpu, counted apart): 1 case in int32: 1 passed; 1 passed on a sample" in text


def test_sampled_noise_gets_no_percentage(published):
    text = published([result(max_mib=0.01), result(build="int64", max_mib=0.11)])
    assert "0.0 0.1 +0.1 - Time" in words(text)


def test_several_seeds_give_the_failure_rate_and_the_failing_seeds(published):
    text = published([result(seed=seed, status="failed" if seed in (1, 3) else "passed") for seed in range(5)])
    assert "FAILED topk [int32, cpu] in 2 of 5 seeds (40%); failing seeds: 1, 3" in text
    assert text.splitlines()[-1] == "Failure rate: 2 of 5 seeds (40%); failing seeds: 1, 3"


def test_the_csv_has_exact_bytes_and_leaves_what_was_not_measured_empty(published, tmp_path):
    published([result(peak_bytes=2**40 + 1, seed=2**63 + 1), result("big", status="refused")])
    measured, refused = read_csv(tmp_path / "results.csv")
    assert (measured["peak_bytes"], measured["seed"]) == (str(2**40 + 1), str(2**63 + 1))
    assert {refused[name] for name in ("peak_bytes", "max_mib", "time_ms", "samples", "coverage")} == {""}


def test_operators_are_ranked_by_their_cost_in_int64(published, tmp_path):
    results = [
        result(op, build, op=op, time_ms=time, kernels=[KernelUse(f"{op}_rows<float>", "sm_90", registers, 0, 0)])
        for op, slowdown in [("take", 1.1), ("sort", 3.0)]
        for build, time, registers in [("int32", 10.0, 20), ("int64", 10 * slowdown, int(20 * slowdown))]
    ]
    text = words(published([*results, result("only-in-int64", "int64", op="take", time_ms=999.0)]))
    assert text.index("sort 10.0 30.0 +200%") < text.index("take 10.0 11.0 +10.0%")
    assert "| sort_rows | sm_90 | 20 | 60 | +40 |" in (tmp_path / "report.md").read_text()


def test_names_stay_text_in_every_file(published, tmp_path):
    failures = [result(name, "int64", "failed", detail=f"```\n{name}") for name in HOSTILE_NAMES]
    assert "\x1b" not in published([*map(result, HOSTILE_NAMES), *failures])
    cases = [row["case"] for row in read_csv(tmp_path / "results.csv")]
    assert len(cases) == 8 and cases[1] == "'" + HOSTILE_NAMES[1]
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 4
    rendered = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text())
    assert not any(markup in rendered for markup in ("<img", "</script", "<a ", "<strong>d"))
    assert "<td>a|b `c` **d** [e](http://f.example) @\u200beveryone #\u200b1</td>" in rendered


def test_a_refusal_is_a_skip_for_junit(published, tmp_path):
    assert "OK: 1 passed, 1 refused" in published([result(status="refused"), result(build="int64")])
    assert [test.get("type") for test in ElementTree.parse(tmp_path / "junit.xml").iter("skipped")] == ["refused"]


def test_joined_markdown_reports_keep_their_headings(published, tmp_path):
    published(PAIR)
    assert MarkdownIt().render((tmp_path / "report.md").read_text() * 2).count("<h2>OK: 2 passed</h2>") == 2


def test_an_inconclusive_launch_file_is_amber_and_its_reason_is_whole(published, tmp_path):
    detail = "small: ran 1 block; " * 30 + "done. The variable stride was never set."
    text = published([result("launch", "int64", "inconclusive", "sim", elements=8, detail=detail), *PAIR])
    assert "No verdict: 2 passed, 1 inconclusive" in text
    for report in (text, (tmp_path / "report.md").read_text()):
        assert "The variable stride was never set." in report
    assert '<header class="warn">' in (tmp_path / "report.html").read_text()


def test_every_report_of_a_launch_file_has_the_caveats_of_check(project):
    project.edit("ops/scale.cu", "__global__", '#include "config.h"\n__global__')
    project.write("launch.toml", LAUNCH.format(source="ops/scale.cu", grid=2, size=200))
    notes = json.loads(project.run(*COMMAND, "check", "launch.toml", "--json").stdout)["notes"]
    assert any("config.h" in note for note in notes)
    reports = [
        project.run(*COMMAND, "run", "launch.toml", "--build=int64", "--out=run").stdout,
        project.run(sys.executable, "-m", "pytest", "launch.toml", "--lt-build=int64").stdout,
        *((project.root / "run" / name).read_text() for name in ("report.html", "report.md", "junit.xml")),
    ]
    for report in reports:
        assert [note for note in notes if note not in words(html.unescape(report))] == []


@pytest.mark.parametrize(("source", "is_printed"), [("rss", False), ("nvml-process", True)])
def test_the_hosts_average_stays_out_of_the_main_tables(published, source, is_printed):
    text = published([result(build=build, memory_source=source) for build in ("int32", "int64")])
    assert ("average, MiB" in text) == is_printed
