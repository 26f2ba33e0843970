"""The HTML pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from made_up import HOSTILE_NAMES, MIB, invoke, result, write_run
from playwright.sync_api import sync_playwright

from lt_harness.reports.run_report import publish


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


def suite(growth=0):
    sizes = {"large": 900 * MIB + growth, "medium": 80 * MIB + growth} | {f"small-{n}": 1000 + n for n in range(40)}
    return [
        result(name, f"int{8 * width}", peak_bytes=size * width) for name, size in sizes.items() for width in (4, 8)
    ]


def test_a_run_folds_sorts_filters_and_charts(tmp_path, show):
    publish(write_run(tmp_path, suite()))
    page = show(tmp_path / "report.html")
    table = section(page, "Memory and time on cpu")
    assert cases(table) == table.locator("figcaption").all_inner_texts() == ["large", "medium"]
    lines = table.locator("figure").first.locator("path")
    assert lines.count() == 2 and lines.first.bounding_box()["height"] > 50

    table.get_by_role("button", name="Show 40 smaller cases").click()
    assert len(cases(table)) == 42
    for expected in (["large", "medium"], ["small-0", "small-1"]):  # by number, whatever the unit
        table.get_by_role("button", name="int64").first.click()
        assert cases(table)[:2] == expected
    table.get_by_text("small-30", exact=True).click()
    assert table.locator("figcaption").all_inner_texts() == ["small-30"]
    page.fill("#filter", "SMALL 17")
    assert cases(table) == ["small-17"]


def test_a_run_reads_without_scripts_and_on_a_phone(tmp_path, show):
    publish(write_run(tmp_path, suite()))
    page = show(tmp_path / "report.html", java_script_enabled=False, viewport={"width": 390, "height": 800})
    assert cases(section(page, "Memory and time on cpu")) == ["large", "medium"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_comparison_puts_the_worst_first_and_charts_it(tmp_path, show):
    invoke("compare", write_run(tmp_path / "a", suite()), write_run(tmp_path / "b", suite(8 * MIB)), "--out", tmp_path)
    page = show(tmp_path / "report.html")
    assert page.inner_text("h1") == "Regression: 4 results using more memory"
    table = section(page, "The effect of the change")
    assert cases(table) == ["medium", "medium", "large", "large"]
    widths = [bar.bounding_box()["width"] for bar in table.locator("rect").all()]
    assert widths[0] / widths[3] == pytest.approx(900 / 80, rel=0.02)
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
    assert chart.locator(".legend").inner_text() == "\u25a0 exact peak 120night-8"


def test_names_stay_text(tmp_path, show):
    failures = [result(name, "int64", "failed", detail=name, reproduce=name) for name in HOSTILE_NAMES]
    publish(write_run(tmp_path, [*map(result, HOSTILE_NAMES), *failures], commit=HOSTILE_NAMES[0]))
    page = show(tmp_path / "report.html")
    assert cases(section(page, "Memory and time on cpu"))[:3] == HOSTILE_NAMES[:3]
    assert page.locator("img").count() == 0 and "owned" not in page.title()
