"""Writes the files that runs and comparisons share."""

from pathlib import Path

import pandas as pd

from lt_harness.model.places import shown
from lt_harness.reports.document import Report
from lt_harness.reports.markdown import render_markdown
from lt_harness.reports.page import render_page
from lt_harness.results.replacing import replace_text
from lt_harness.results.spreadsheet import write_csv
from lt_harness.results.store import writing_to


def write_report(report: Report, table: pd.DataFrame, csv_path: Path) -> str:
    """Write the table, with report.html and report.md beside it. Returns the line that tells where they are."""
    folder = csv_path.parent
    with writing_to(folder):
        write_csv(table, csv_path)
        replace_text(folder / "report.html", render_page(report))
        replace_text(folder / "report.md", render_markdown(report))
    return f"Report: {shown(folder / 'report.html')}"
