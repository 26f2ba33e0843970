"""The table of what kernels take on two sides, such as two builds, or before and after a patch."""

import pandas as pd

from lt_harness.reports.document import Column
from lt_harness.reports.figures import Figure, percent
from lt_harness.results.table import percent_change

STATIC_COUNTS = "These are static counts from the real compiler, which needs no GPU. They are not times."
COUNTS = {
    "registers": "registers per thread",
    "local_bytes": "spills and stack, bytes",
    "static_shared_bytes": "static shared bytes",
    "occupancy": "occupancy",
    "instructions": "instructions",
    "wide_divisions": "64-bit divisions",
}
_WHOLE = "{:,.0f}".format


def count_columns(sides: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame) -> list[Column]:
    """Each frame has a row for each kernel, and a column for each of `COUNTS`."""
    columns = []
    for name, heading in COUNTS.items():
        spell = "{:.0%}".format if name == "occupancy" else _WHOLE
        columns += [
            Column(side, frame[name].tolist(), spell, heading)
            for side, frame in zip(sides, (first, second), strict=True)
        ]
        if name == "registers":
            columns.append(
                Column("diff", (second[name] - first[name]).tolist(), Figure(heading, "", _WHOLE).signed, heading)
            )
        elif name == "instructions":
            columns.append(Column("change", percent_change(first[name], second[name]).tolist(), percent, heading))
    return columns
