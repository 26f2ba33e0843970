"""Reports how far the check of a launch file with no fault got, and what it had to assume."""

import re

import pandas as pd

from lt_harness.reports.document import Callout, Section
from lt_harness.reports.figures import status_tone
from lt_harness.results.record import Status


def launch_file_section(table: pd.DataFrame) -> Section | None:
    """A launch file that failed is among the failures, with the same caveats."""
    # Of the results that sim has checked, only a launch file's has no inputs of its own.
    has_no_inputs = (table["device"] == "sim") & table["input_bytes"].isna() & table["elements"].notna()
    rows = table[has_no_inputs & table["status"].isin([Status.PASSED, Status.INCONCLUSIVE]) & (table["detail"] != "")]
    callouts = [
        Callout(
            f"{status.upper()} {case} [{build}]", re.sub(r"(?<=\.) (?=[A-Z])", "\n", detail), "", status_tone(status)
        )
        for case, build, status, detail in rows[["case", "build", "status", "detail"]].to_numpy()
    ]
    return Section("Launch files", callouts=callouts, terminal_callouts=len(callouts)) if callouts else None
