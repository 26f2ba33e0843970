"""Names and spells each figure, status and memory source alike in every report."""

import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from lt_harness.model.allocations import MODELLED
from lt_harness.reports.document import Column, Tone
from lt_harness.results.record import FAILURES, Status
from lt_harness.results.store import RunInfo
from lt_harness.results.table import percent_change
from lt_harness.units import MIB, format_bytes

LARGE_BYTES = 16 * MIB  # below this, a case's sampled memory and time are mostly noise
BYTES_PER_UNIT = {"peak_bytes": 1, "held_bytes": 1, "shared_bytes": 1, "max_mib": MIB, "avg_mib": MIB}


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str  # empty where each value spells its own
    spell: Callable[[float], str]
    noise: float = 0.0  # below this, a percentage of it says nothing

    @property
    def heading(self) -> str:
        return f"{self.name}, {self.unit}" if self.unit else self.name

    def signed(self, amount: float) -> str:
        text = self.spell(abs(amount))
        return text if text == self.spell(0) else f"{'+' if amount > 0 else '-'}{text}"

    def percents(self, before: "pd.Series[float]", after: "pd.Series[float]") -> list[float]:
        return percent_change(before, after).mask((before.abs() < self.noise) & (before != after)).tolist()

    def with_unit(self, text: str) -> str:
        return f"{text} {self.unit}".rstrip()


def _milliseconds(value: float) -> str:
    decimals = (abs(value) < 100) + (abs(value) < 10) + (abs(value) < 1)
    return f"{value:,.{decimals}f}"


FIGURE = {
    "peak_bytes": Figure("exact peak", "", format_bytes),
    "held_bytes": Figure("held at the end", "", format_bytes),
    "max_mib": Figure("maximum", "MiB", "{:z,.1f}".format, noise=1.0),
    "avg_mib": Figure("average", "MiB", "{:z,.1f}".format, noise=1.0),
    "time_ms": Figure("time", "ms", _milliseconds),
    "shared_bytes": Figure("shared per block", "bytes", "{:,.0f}".format),
}


def percent(value: float) -> str:
    if math.isinf(value):
        return "from 0"
    if value == 0:
        return "0%"
    if abs(value) < 0.05:
        return f"{value:+.1g}%" if abs(value) >= 0.001 else "~0%"
    return f"{value:+.1f}%" if abs(value) < 100 else f"{value:+,.0f}%"


def pair_columns(
    figure: Figure, titles: tuple[str, str], before: "pd.Series[float]", after: "pd.Series[float]"
) -> list[Column]:
    """Return two values side by side, then their difference as an amount and as a percentage."""
    return [
        Column(titles[0], before.tolist(), figure.spell, figure.heading),
        Column(titles[1], after.tolist(), figure.spell, figure.heading),
        Column("diff", (after - before).tolist(), figure.signed, figure.heading),
        Column("%", figure.percents(before, after), percent, figure.heading),
    ]


def footprint(table: pd.DataFrame) -> "pd.Series[float]":
    """Return each result's bytes: exact where they are known, else sampled."""
    exact = table["peak_bytes"].fillna(0) + table["input_bytes"].fillna(0)
    return exact.where(exact > 0, table["max_mib"].fillna(0) * MIB)


def ordered_builds(table: pd.DataFrame) -> list[str]:
    return sorted(table["build"].unique(), key=lambda build: ({"int32": 0, "int64": 1}.get(build, 2), build))


def status_tone(status: str) -> Tone:
    if status in FAILURES:
        return "bad"
    return "good" if status in (Status.PASSED, Status.REFUSED) else "warn"


def tally(statuses: "pd.Series[str]") -> str:
    return tally_counts(statuses.value_counts())


def tally_apart(table: pd.DataFrame) -> str:
    stand_in = table["stands_in_for"] != ""
    own, apart = tally(table.loc[~stand_in, "status"]), tally(table.loc[stand_in, "status"])
    return own + (f" (stand-ins on sim: {apart})" if apart else "")


def tally_counts(counts: "pd.Series[int]") -> str:
    return ", ".join(f"{counts[status.value]:,} {status}" for status in Status if status.value in counts)


def describe_sources(sources: Iterable[str]) -> str:
    """Put them in words, so that the host's memory is never taken for a GPU's, nor a model's figure for a sample."""
    return " and ".join(
        ("" if source == MODELLED else "sampled ") + _describe_source(source) for source in sorted(set(sources) - {""})
    )


def memory_label(source: str) -> str:
    """Return the label of a chart's axis."""
    return f"MiB of {_describe_source(source).partition(' (')[0]}"


def _describe_source(source: str) -> str:
    if source == MODELLED:
        return f"GPU memory by a model ({source}: not measured on a card)"
    if source.startswith("nvml"):
        return f"GPU memory ({source}{': the whole card' if 'device' in source else ''})"
    return f"host memory ({source}), not a GPU's" if source.startswith("rss") else f"memory from {source}"


def describe_commit(info: RunInfo) -> str:
    return (info.commit or "")[:10] + ("-dirty" if info.dirty else "")


def run_facts(info: RunInfo) -> dict[str, str]:
    def listed(pairs: dict[str, str]) -> str:
        return "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in pairs.items())

    flags = {
        name: shlex.join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in info.flags.items()
        if value not in (None, [], "") and value is not False
    }
    facts = {
        "Started": info.started[:19].replace("T", " ") + " UTC",
        "Commit": describe_commit(info),
        "Devices": listed(info.devices),
        "Machine": listed(info.machine),
        "Versions": listed(info.versions),
        "Flags": listed(flags),
    }
    return {name: text for name, text in facts.items() if text}
