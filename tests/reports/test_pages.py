"""The HTML pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from made_up import HOSTILE_NAMES, MIB, invoke, result, words, write_run
from playwright.sync_api import expect, sync_playwright

from lt_harness.check.audit.kernel_states import AuditedKernel, State
from lt_harness.check.audit.outcome import Audit, AuditedFinding
from lt_harness.check.audit.results import FailingCall
from lt_harness.model.allocations import LineShare
from lt_harness.model.places import Place
from lt_harness.reports.audit_report import audit_report
from lt_harness.reports.document import Callout, Column, Line, Plot, Report, Section, Table
from lt_harness.reports.markdown import render_markdown
from lt_harness.reports.page import render_page
from lt_harness.reports.run_report import publish
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import KernelId

LAPTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Without a chromium on PATH, this is the one from `playwright install chromium`.
        chromium = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(chromium).exists() and not os.environ.get("LT_TEST_NEEDS_BROWSER"):
            pytest.skip("no browser; install chromium, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    problems = []

    def open_page(path, **options):
        page = browser.new_page(**options)
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    assert not problems


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def cases(table):
    return table.locator("tbody td:first-child").all_inner_texts()


def bar_values(figure):
    """Each bar's length, as read off the chart's axis."""
    first, *_, last = figure.locator(".tick").all()
    ticks = [(float(tick.text_content().replace(",", "")), float(tick.get_attribute("x"))) for tick in (first, last)]
    per_unit = (ticks[1][1] - ticks[0][1]) / (ticks[1][0] - ticks[0][0])
    return [float(bar.get_attribute("width")) / per_unit for bar in figure.locator("rect").all()]


def suite(growth=0):
    sizes = {"large": 900 * MIB + growth, "medium": 80 * MIB + growth} | {f"small-{n}": 1000 + n for n in range(40)}
    return [
        result(name, f"int{8 * width}", peak_bytes=size * width) for name, size in sizes.items() for width in (4, 8)
    ]


def test_a_run_folds_sorts_filters_and_charts(tmp_path, show):
    publish(write_run(tmp_path, suite()))
    page = show(tmp_path / "report.html")
    assert section(page, "Memory on cpu").locator("path").count() == 0
    table = section(page, "The sampling pass on cpu")
    assert "page faults" in table.inner_text()
    assert cases(table) == table.locator("figcaption").all_inner_texts() == ["large", "medium"]
    lines = table.locator("figure").first.locator("path")
    assert lines.count() == 2 and lines.first.bounding_box()["height"] > 50

    table.get_by_role("button", name="Show 40 smaller cases").click()
    table.get_by_text("small-30", exact=True).click()
    assert table.locator("figcaption").all_inner_texts() == ["small-30"]

    table = section(page, "Memory on cpu")
    table.get_by_role("button", name="Show 40 smaller cases").click()
    assert len(cases(table)) == 42
    for expected in (["large", "medium"], ["small-0", "small-1"]):  # by number, whatever the unit
        table.get_by_role("button", name="int64").first.click()
        assert cases(table)[:2] == expected
    page.fill("#filter", "SMALL 17")
    assert cases(table) == ["small-17"]


def test_a_run_reads_without_scripts_and_on_a_phone(tmp_path, show):
    publish(write_run(tmp_path, suite()))
    page = show(tmp_path / "report.html", java_script_enabled=False, viewport={"width": 390, "height": 800})
    assert cases(section(page, "Memory on cpu")) == ["large", "medium"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_comparison_puts_the_worst_first_and_charts_it(tmp_path, show):
    invoke("compare", write_run(tmp_path / "a", suite()), write_run(tmp_path / "b", suite(8 * MIB)), "--out", tmp_path)
    page = show(tmp_path / "report.html")
    assert page.inner_text("h1") == "Regression: 4 results using more memory"
    table = section(page, "The effect of the change")
    assert cases(table) == ["large", "medium", "large", "medium"]
    assert bar_values(table.locator("figure")) == pytest.approx([64, 64, 32, 32], rel=0.01)
    page.fill("#filter", "small-39 int64")
    assert cases(table) == ["small-39"]


def test_a_history_marks_the_growth_and_reads_out_a_run(tmp_path, show):
    for night in range(9):
        write_run(tmp_path / f"night-{night}", [result(peak_bytes=(100 + 20 * (night > 5)) * MIB)])
    invoke("history", tmp_path)
    chart = section(show(tmp_path / "history.html"), "Trends").locator("figure").first
    assert chart.locator(".mark").count() == 1
    width = chart.locator("svg").bounding_box()["width"]
    chart.locator("svg").hover(position={"x": width - 5, "y": 50})
    assert chart.locator(".legend").inner_text() == "\u25a0 exact peak 120 MiBnight-8"


def test_a_history_tells_its_events_apart_and_says_how_to_reproduce_them(tmp_path, show):
    for night in range(9):
        figures = {"peak_bytes": (100 + 20 * (night > 2)) * MIB, "time_ms": 10.0 + 50 * (night > 4), "suite": "unit"}
        latest = result(**figures) if night < 8 else result(status="failed", reproduce="lt-harness run unit -k topk")
        write_run(tmp_path / f"2026010{night + 1}-031700", [latest], commit=f"c{night}", flags={"targets": ["unit"]})
    invoke("history", tmp_path)
    page = show(tmp_path / "history.html")
    peak, _, time = section(page, "Trends").locator("figure").all()
    assert {"grew", "broke", "01-09", "01-05"} <= set(peak.locator("text").all_text_contents())
    assert "slowed" in time.locator("text").all_text_contents()
    styles = [mark.evaluate("line => getComputedStyle(line).stroke") for mark in peak.locator(".mark").all()]
    assert len(set(styles)) == 2
    choice = "--suite=unit --case=topk --build=int32 --device=cpu"
    assert page.locator(".command").all_inner_texts() == [
        "lt-harness run unit -k topk",
        f"lt-harness ab c2 c3 {choice}",
        f"lt-harness ab c4 c5 {choice} --gate-time",
    ]


def test_the_first_screen_names_the_case_and_the_line_that_grew_most(tmp_path, show):
    def side(name, extra):
        shares = [LineShare("ops/topk.py", 7, "empty", 900 * MIB), *extra]
        peak = sum(share.bytes for share in shares)
        return write_run(tmp_path / name, [*suite(len(extra)), result("grows", peak_bytes=peak, allocations=shares)])

    invoke("compare", side("a", []), side("b", [LineShare("ops/topk.py", 31, "sort", 8 * MIB)]), "--out", tmp_path)
    page = show(tmp_path / "report.html", viewport=LAPTOP)
    row = section(page, "What grew most").locator("tbody tr").first
    assert words(row.inner_text()) == "grows int32 exact peak 900.0 MiB 908.0 MiB +8.0 MiB +0.9% ops/topk.py:31"
    assert row.bounding_box()["y"] + row.bounding_box()["height"] < LAPTOP["height"]


def test_bars_side_by_side_share_a_scale_and_growth_from_nothing_has_one(tmp_path, show):
    base = write_run(tmp_path / "a", [result(peak_bytes=0, max_mib=500.0)])
    invoke("compare", base, write_run(tmp_path / "b", [result(peak_bytes=400 * MIB, max_mib=499.0)]), "--out", tmp_path)
    peak, maximum = section(show(tmp_path / "report.html"), "The effect of the change").locator("figure").all()
    assert peak.locator(".tick").all_text_contents() == maximum.locator(".tick").all_text_contents()
    assert [*bar_values(peak), *bar_values(maximum)] == pytest.approx([400, 1], rel=0.01)


def test_a_timeline_is_that_of_the_repeat_whose_maximum_the_table_shows(tmp_path, show):
    repeats = [
        result(seed=seed, max_mib=mib, timeline=[(0.0, 0.0), (5.0, mib)], baseline_mib=0.0)
        for seed, mib in enumerate([50.0, 300.0])
    ]
    publish(write_run(tmp_path, repeats))
    chart = show(tmp_path / "report.html").locator("figure").first
    assert "maximum 300.0" in chart.locator(".legend").inner_text()
    chart.locator("svg").press("End")
    assert "int32 300 MiBat 5 ms" in chart.locator(".legend").inner_text()


@pytest.mark.parametrize("command", ["run", "compare", "history"])
def test_no_column_is_cut_off_on_a_laptop_or_on_paper(tmp_path, show, command):
    name = "convolution_backward_weights-float32-32x64x112x112-kernel=3x3-stride=2"
    for night in (1, 2):
        figures = {"peak_bytes": 900 * night * MIB, "max_mib": 12_345.0 * night, "held_bytes": 900 * MIB}
        results = [result(name, build, **figures) for build in ("int32", "int64", "auto")]
        run = write_run(tmp_path / f"2026010{night}-031700", [*results, result(status="failed")], commit="c" * 40)
    if command == "run":
        publish(run)
    else:
        invoke(command, *([tmp_path] if command == "history" else sorted(tmp_path.iterdir())), "--out", tmp_path)
    (file,) = tmp_path.rglob("*.html")
    page = show(file, viewport=LAPTOP)
    overflows = "[...document.querySelectorAll('.scroll')].map(frame => frame.scrollWidth - frame.clientWidth)"
    assert max(page.evaluate(overflows)) == 0
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    assert max(page.evaluate(overflows)) == 0


def test_a_long_table_unfolds_whole_keeps_its_headings_and_works_by_keyboard(tmp_path, show):
    publish(write_run(tmp_path, [result(), *(result(f"small-{n}", peak_bytes=n) for n in range(1, 514))]))
    page = show(tmp_path / "report.html", viewport=LAPTOP)
    table = section(page, "The sampling pass on cpu")
    table.get_by_role("button", name="Show 513 smaller cases").press("Enter")
    assert len(cases(table)) == 514
    row = table.locator("tbody tr").nth(300)
    row.focus()
    assert 0 < table.locator("thead").bounding_box()["y"] < 120
    page.keyboard.press("Enter")
    assert table.locator("figcaption").all_inner_texts() == [cases(table)[300]]
    assert row.evaluate("row => row === document.activeElement")


def test_the_filters_own_example_works_and_still_holds_after_back(tmp_path, show):
    publish(write_run(tmp_path, [result(case, build) for case in ("topk", "sort") for build in ("int32", "int64")]))
    page = show(tmp_path / "report.html")
    page.locator("#filter").press_sequentially(page.get_attribute("#filter", "placeholder").partition(": ")[2])
    assert cases(section(page, "Memory on cpu")) == ["topk"]
    page.goto("about:blank")
    page.go_back()
    expect(section(page, "Memory on cpu").locator("tbody td:first-child")).to_have_text(["topk"])
    assert page.input_value("#filter") == "topk int64"


def test_names_stay_text(tmp_path, show):
    failures = [result(name, "int64", "failed", detail=name, reproduce=name) for name in HOSTILE_NAMES]
    publish(write_run(tmp_path, [*map(result, HOSTILE_NAMES), *failures], commit=HOSTILE_NAMES[0]))
    page = show(tmp_path / "report.html")
    assert cases(section(page, "Memory on cpu"))[:3] == HOSTILE_NAMES[:3]
    assert page.locator("img").count() == 0 and "owned" not in page.title()


def test_only_a_build_is_found_in_a_columns_title_and_typing_does_not_scroll(tmp_path, show):
    names = ["maximum", *(f"take-{n}" for n in range(60))]
    results = [result(name, build) for name in names for build in ("int32", "int64")]
    publish(write_run(tmp_path, [*results, result("take-wide", "int64")]))
    page = show(tmp_path / "report.html", viewport=LAPTOP)
    page.click("#filter")
    page.evaluate("scrollTo(0, 500)")
    page.keyboard.type("wide")
    assert page.evaluate("scrollY") == 500
    for typed, rows in [("wide int64", ["take-wide"]), ("wide int32", []), ("maximum", ["maximum"])]:
        page.fill("#filter", typed)
        assert cases(section(page, "Memory on cpu")) == rows


def test_a_click_in_the_first_table_charts_that_case(tmp_path, show):
    publish(write_run(tmp_path, suite()))
    page = show(tmp_path / "report.html", viewport=LAPTOP)
    section(page, "Memory on cpu").locator("td").get_by_text("medium", exact=True).click()
    assert section(page, "The sampling pass on cpu").locator("figcaption").all_inner_texts() == ["medium"]


def large_audit():
    """Has 300 findings at 150 lines to edit, of which the last is accepted, and 4,000 kernels."""
    kernels = [AuditedKernel(KernelId(f"lib/ops/op_{n}.py", f"kernel_{n}"), 3) for n in range(4000)]
    findings = []
    for n in range(300):
        kernel = kernels[n // 2]
        kernel.state, kernel.tests, kernel.detail = State.FAULT, ["test_it"], "fails at lines 10, 11"
        found = Finding(FindingKind.SIGNED_OVERFLOW, Place(kernel.id.file, 10 + n % 2), "65,536 * 32,768 does not fit")
        call = FailingCall("test_op.py::test_it", "rows", 9, (n + 1) * MIB, {"rows": 9}, found, None, "rows > 2^31")
        reason = "too rare" if n >= 298 else None
        findings.append(AuditedFinding([kernel.id], [call], accepted=reason, place_to_edit=Place(kernel.id.file, 5)))
    return Audit(findings, kernels, [], next_steps={kernel.id: "Add a test" for kernel in kernels})


def test_a_large_audit_says_what_it_is_of_and_leads_from_each_row_to_its_line_to_edit(tmp_path, show):
    facts = {"Project": "mylib", "Commit": "0123456789ab", "Date": "2026-01-02 03:04 UTC"}
    (tmp_path / "report.html").write_text(render_page(audit_report(large_audit(), facts)))
    page = show(tmp_path / "report.html", viewport=LAPTOP)
    assert "mylib at commit 0123456789ab, on 2026-01-02" in page.inner_text("header")
    assert page.locator("tbody tr").count() < 40 and page.locator(".finding").count() == 150
    assert cases(section(page, "Gaps")) == ["kernel_150, kernel_151 and 3,848 more"]
    page.fill("#filter", "op_149.py")
    assert section(page, "Kernels").locator("td.bad").count() == 0
    section(page, "Findings").get_by_role("link", name="lib/ops/op_149.py:5").last.click()
    details = page.locator(".finding:target")
    expect(details).to_be_in_viewport()
    assert all(text in details.inner_text() for text in ("op_149.py:10", "op_149.py:11", "too rare", "--lt-size"))
    for place in (details, section(page, "Findings")):
        place.get_by_role("link", name="signed-overflow").first.click()
        expect(page.locator("dt:target + dd")).to_be_in_viewport()
        expect(page.locator("dt:target + dd")).to_contain_text("Widen an operand first: int64_t(row) * cols")


def test_a_report_carries_the_entries_of_the_kinds_that_it_names_and_no_others():
    detail = Finding(FindingKind.RACE, None, "<b> reads x[trap]").render("in int32") + "\nfailed [int32]"
    report = Report("run", "FAILED", "bad", [], [Section("Failures", callouts=[Callout("a", detail, "")])], {})
    assert '&lt;b&gt; reads x[trap] [<a href="#kind-race">race</a>]' in render_page(report)
    for text in (render_page(report), render_markdown(report)):
        assert FindingKind.RACE.meaning in text and FindingKind.TRAP.meaning not in text


def test_charts_speak_in_their_own_unit_and_show_the_total_and_the_limit(tmp_path, show):
    plot = Plot("GiB of tensors", [Line("a", [1, 2]), Line("b", [1, 5])], stacked=True, limit=6)
    growth = Column("diff", [0.01], "{:.1f}".format, "maximum, MiB", bars="MiB")
    table = Table([Column("case", ["sort"]), growth], 1, plots=[[plot]])
    (tmp_path / "report.html").write_text(render_page(Report("run", "OK", "", [], [Section("All", table=table)], {})))
    stack, bars = show(tmp_path / "report.html").locator("figure").all()
    stack.locator("svg").press("End")
    assert "in all 7 GiB" in stack.locator(".legend").inner_text() and stack.locator(".limit").count() == 1
    assert "10.2 KiB" in bars.locator("text").all_text_contents()
