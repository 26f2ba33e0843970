"""Held memory gates, and a comparison says what grew most, in which case and at which line."""

from dataclasses import replace

import pytest
from made_up import MIB, invoke, read_csv, result, words, write_run
from markdown_it import MarkdownIt

from lt_harness.compare.lines import match_lines
from lt_harness.model.allocations import MODELLED, LineShare
from lt_harness.results.record import OpenSide


def share(line, source, mib=1, file="model.py", function="forward", op="mul"):
    return LineShare(file, line, op, mib * MIB, function, source)


def measured(case, shares, held=()):
    figures = {"peak_bytes": sum(each.bytes for each in shares), "held_bytes": sum(each.bytes for each in held)}
    return result(case, "default", allocations=list(shares), held=list(held), max_mib=None, avg_mib=None, **figures)


@pytest.fixture
def compare(tmp_path):
    def run(base, head, *options):
        runs = [write_run(tmp_path / name, results) for name, results in (("base", base), ("head", head))]
        return invoke("compare", *runs, "--out", tmp_path, *options)

    return run


@pytest.mark.parametrize(
    ("peak", "before", "after", "status"),
    [
        (100 * MIB, 0, 76 * MIB, 1),
        (100 * MIB, MIB, MIB + 1, 1),
        (100 * MIB, MIB, 0, 0),
        (None, 0, 76 * MIB, 1),
        (None, 0, 3 * MIB, 0),
        (None, 1000 * MIB, 1010 * MIB, 0),
    ],
)
def test_held_memory_gates_exactly_or_past_the_noise_of_samples(compare, peak, before, after, status):
    done = compare(*([result(peak_bytes=peak, held_bytes=held)] for held in (before, after)))
    assert done.exit_code == status and ("Grew most: topk [int32], held at the end +" in done.output) == bool(status)


def test_sampled_held_memory_of_another_machine_is_not_judged_and_exact_bytes_are(compare, tmp_path):
    base, head = (
        [result(case, peak_bytes=peak, held_bytes=held, machine=name) for case, peak in (("exact", 9), ("rss", None))]
        for held, name in ((0, "one"), (76 * MIB, "other"))
    )
    compare(base, head)
    rows = [row for row in read_csv(tmp_path / "comparison.csv") if row["metric"] == "held_bytes"]
    assert {row["case"]: row["verdict"] for row in rows} == {"exact": "regression", "rss": "not-judged"}


@pytest.mark.parametrize(
    ("after", "is_same_line"),
    [
        (share(90, "y = x * 2"), True),
        (share(10, "y = x * 2", function="renamed"), True),
        (share(3, "y = x * 2", file="moved.py", function="helper"), True),
        (share(11, "doubled = x * 2"), True),
        (share(10, "y = x * 2", op="add"), False),
        (share(10, "z = w * 3", function="backward"), False),
    ],
)
def test_a_line_is_known_again_after_it_has_moved(after, is_same_line):
    before = share(10, "y = x * 2")
    expected = [(before, after)] if is_same_line else [(before, None), (None, after)]
    assert list(match_lines([before], [after])) == expected


def test_a_copy_of_a_line_is_the_new_one_and_the_original_is_unchanged():
    original, copy = share(20, "y = x * 2", 8), share(12, "y = x * 2", 3)
    assert list(match_lines([share(10, "y = x * 2", 8)], [original, copy]))[1:] == [(None, copy)]


def test_the_first_lines_of_every_report_name_the_largest_growth_and_its_line(compare, tmp_path):
    weights, moved = share(5, "w = zeros(n)", 64), share(25, "w = zeros(n)", 64)
    extra = share(31, "saved = x.clone()", 8, op="clone")
    tiny = [LineShare("tiny.py", 1, "empty", size) for size in (4, 1028)]
    base = [measured("tiny", tiny[:1]), measured("train", [weights]), measured("leak", [weights])]
    head = [measured("tiny", tiny[1:]), measured("train", [moved, extra]), measured("leak", [moved], tiny[:1])]
    done = compare(base, head)
    told = "Grew most: train, exact peak +8.0 MiB (64.0 MiB to 72.0 MiB), with +8.0 MiB at model.py:31: saved = x"
    markdown = (tmp_path / "report.md").read_text()
    assert done.output.splitlines()[1].startswith(told) and told in markdown.splitlines()[2]
    assert [(row["case"], row["metric"], row["line"], row["delta"]) for row in read_csv(tmp_path / "lines.csv")] == [
        ("train", "peak_bytes", "31", str(8 * MIB)),
        ("tiny", "peak_bytes", "1", "1024"),
        ("leak", "held_bytes", "1", "4"),
    ]


def test_growth_from_nothing_leads_and_no_percentage_of_a_tiny_case_is_in_the_summary(compare):
    sizes = {"tiny": (4, 1028), "medium": (80 * MIB, 88 * MIB), "new": (0, 1024 * MIB)}
    done = compare(*([result(case, peak_bytes=peaks[side]) for case, peaks in sizes.items()] for side in (0, 1)))
    summary, _, tables = words(done.output).partition("What grew most")
    assert "Grew most: new [int32], exact peak +1.0 GiB (0 B to 1.0 GiB)." in summary
    assert "(+10.0% of those that had 16.0 MiB or more)" in summary and "25,600" not in summary
    assert tables.index("new int32") < tables.index("medium int32") < tables.index("tiny int32")


def test_a_side_without_lines_gets_none_blamed(compare, tmp_path):
    head = measured("train", [share(5, "w = zeros(n)", 200)])
    assert compare([result("train", "default")], [head]).exit_code == 1
    assert read_csv(tmp_path / "lines.csv") == []


def virtual(mib, side="", least=None, **changes):
    figures = {"peak_bytes": mib * MIB, "held_bytes": 0, "max_mib": 500.0 + mib, "avg_mib": 400.0 + mib}
    doubt = {
        "open_side": OpenSide(side),
        "bound": side and "in doubt, since it is",
        "least_bytes": least and least * MIB,
    }
    return result("train", "default", device="virtual", **{"memory_source": MODELLED} | figures | doubt | changes)


EARLIER = {"memory_source": None, "max_mib": None, "avg_mib": None}


@pytest.mark.parametrize(
    ("base", "head", "status"),
    [
        (virtual(100), virtual(100, "lower"), 0),
        (virtual(100), virtual(200, "lower", least=90), 3),
        (virtual(100), virtual(200, "lower", least=150), 1),
        (virtual(100), virtual(50, "higher"), 3),
        (virtual(100), virtual(200, "higher"), 1),
        (virtual(100, "higher"), virtual(90), 0),
        (virtual(100, "higher"), virtual(200), 3),
        (virtual(100, "lower", least=10), virtual(100, "lower", least=10), 3),
        (virtual(100, "lower", least=100), virtual(100, "lower", least=100), 0),
        (virtual(100, "either"), virtual(100, "either"), 3),
        (virtual(100), virtual(100, max_mib=9000.0), 0),
        (virtual(100, **EARLIER), virtual(900), 3),
        (virtual(100, **EARLIER), virtual(100), 0),
        (virtual(100, **EARLIER), virtual(900, **EARLIER), 1),
        (virtual(100, **EARLIER), virtual(100, bound="a lower bound, since it reads a count", **EARLIER), 3),
        (virtual(100), virtual(100, bound="an upper bound, since the peaks of 2 processes are added up"), 0),
        (virtual(100, peak_bytes=None), virtual(900), 3),
        (virtual(100, peak_bytes=None), virtual(900, input_bytes=8), 0),
    ],
)
def test_a_verdict_needs_a_true_bound_on_the_side_that_it_rests_on(compare, base, head, status):
    done = compare([base], [head])
    assert done.exit_code == status, done.output


def test_an_open_change_says_why_unless_it_is_accepted(compare, tmp_path):
    done = compare([virtual(100, **EARLIER)], [virtual(900)])
    assert "an earlier release of lt-harness counted them" in words(done.output)
    assert (
        invoke(
            "compare", tmp_path / "base", tmp_path / "head", "--accept", "train", "meant", "--out", tmp_path
        ).exit_code
        == 0
    )


def test_the_models_figures_stand_beside_the_exact_ones(compare):
    told = words(compare([virtual(100)], [virtual(200)]).output)
    assert "as NVML would show it" in told and "train 500.0 600.0 +100.0 +20.0% 600.0 700.0 +100.0 +16.7%" in told


def test_a_peak_that_moves_is_blamed_on_the_line_that_changed(compare):
    forward, backward, added = (
        share(5, "y = f(x)", 90),
        share(9, "loss.backward()", 80, op="mm"),
        share(7, "z = y + 1", 30, op="add"),
    )
    base = replace(measured("train", [forward]), line_peaks=[forward, backward], reached_by=forward)
    head = replace(measured("train", [backward, added]), line_peaks=[forward, backward, added], reached_by=backward)
    told = words(compare([base], [head]).output)
    assert "with +30.0 MiB at model.py:7: z = y + 1 The peak moved from base's model.py:5 (mul) to model.py:9" in told


@pytest.mark.parametrize("wide", [100, 150])
def test_the_summary_has_the_cost_of_int64_only_if_there_is_one(compare, tmp_path, wide):
    results = [result(), result(build="int64", peak_bytes=wide * MIB)]
    assert ("The cost of int64 over int32" in compare(results, results).output) == (wide != 100)
    tables = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text()).split("<thead>")[1:]
    assert max(table.count("</th>") for table in tables) <= 9
