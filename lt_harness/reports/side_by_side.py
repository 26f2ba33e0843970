"""Makes the run report's main tables: a row per case, with the builds beside each other."""

import pandas as pd

from lt_harness.reports.document import Column, Line, Plot, Section, Table
from lt_harness.reports.figures import (
    FIGURE,
    LARGE_BYTES,
    describe_sources,
    footprint,
    memory_label,
    ordered_builds,
    pair_columns,
    percent,
    status_tone,
)
from lt_harness.results.record import Status
from lt_harness.results.table import SEVERITY

_FEW_CASES = 12
_SMALL_CASES_IN_TERMINAL = 4


def memory_sections(device: str, table: pd.DataFrame) -> list[Section]:
    """`table` has one device's results, with seeds folded."""
    size = footprint(table).groupby(table["case"], sort=False).max().sort_values(ascending=False, kind="stable")
    large = int((size >= LARGE_BYTES).sum())
    lead = large if large and len(size) > _FEW_CASES else len(size)
    terminal_rows = _FEW_CASES if large else _SMALL_CASES_IN_TERMINAL
    builds = {
        build: table[table["build"] == build].set_index("case").reindex(size.index) for build in ordered_builds(table)
    }
    names = Column("case", size.index.tolist())
    source = describe_sources(table["memory_source"])
    has_baseline = bool((table["baseline_mib"] > 0).any())

    metrics = ("peak_bytes", "held_bytes", "max_mib", "avg_mib", "time_ms")
    columns = [names, *_outcomes(builds), *_figures(builds, metrics)]
    notes = []
    if table["peak_bytes"].notna().any():
        of_operators = table["input_bytes"].notna().any()
        counted = "the operator's outputs and workspace" if of_operators else "the bytes of live tensors"
        notes.append(f"Exact peak: {counted}.")
    if table["held_bytes"].notna().any():
        notes.append("Held: still allocated at the end.")
    if source:
        scope = "inputs included, above the idle worker" if has_baseline else "whole processes"
        notes.append(f"Maximum and average: sampled {source}; {scope}.")
    plots = _timelines(builds, memory_label(max(table["memory_source"])))
    main = Table(columns, lead, "smaller cases", plots=plots, x_label="ms")
    sections = [
        Section(f"Memory and time on {device}", [" ".join(notes)] if notes else [], main, terminal_rows=terminal_rows)
    ]
    if has_baseline:
        note = f"Baseline plus figure, as a process monitor shows it: {source}."
        totals = Table([names, *_totals(builds)], lead, "smaller cases")
        sections.append(Section(f"Process totals on {device}", [note], totals, terminal_rows=large and terminal_rows))
    return sections


def _totals(builds: dict[str, pd.DataFrame]) -> list[Column]:
    columns = []
    for build, rows in builds.items():
        for metric, title in (("avg_mib", "avg"), ("max_mib", "max")):
            total = rows[metric] + rows["baseline_mib"]
            columns.append(Column(title, total.tolist(), FIGURE[metric].spell, f"{build}, MiB"))
    return columns


def _outcomes(builds: dict[str, pd.DataFrame]) -> list[Column]:
    """Return one column that names each build that did not simply pass."""
    texts, tones = [], []
    outcomes = [
        rows["status"].mask((rows["status"] == Status.PASSED) & (rows["coverage"] == "sampled"), "sampled").tolist()
        for rows in builds.values()
    ]
    for statuses in zip(*outcomes, strict=True):
        ran = {build: status for build, status in zip(builds, statuses, strict=True) if isinstance(status, str)}
        worst = min(ran.values(), key=lambda status: SEVERITY.get(status, SEVERITY[Status.REFUSED]))
        odd = ", ".join(f"{build} {status}" for build, status in ran.items() if status != Status.PASSED)
        texts.append(worst if len(set(ran.values())) == 1 else odd)
        tones.append(status_tone(worst))
    return [Column("status", texts, tones=tones)] if set(texts) != {Status.PASSED} else []


def _figures(builds: dict[str, pd.DataFrame], metrics: tuple[str, ...]) -> list[Column]:
    """The second build is set against the first in full, and any other by its percentage."""
    first, *others = builds
    columns = []
    for metric in metrics:
        figure, values = FIGURE[metric], {build: rows[metric] for build, rows in builds.items()}
        if all(series.isna().all() for series in values.values()):
            continue
        if others:
            columns += pair_columns(figure, (first, others[0]), values[first], values[others[0]])
        else:
            columns.append(Column(first, values[first].tolist(), figure.spell, figure.heading))
        for build in others[1:]:
            columns.append(Column(build, values[build].tolist(), figure.spell, figure.heading))
            columns.append(Column("%", figure.percents(values[first], values[build]), percent, figure.heading))
    return columns


def _timelines(builds: dict[str, pd.DataFrame], y_label: str) -> list[list[Plot]]:
    plots = []
    for timelines in zip(*(rows["timeline"] for rows in builds.values()), strict=True):
        lines = [
            Line(build, ys=[mib for _, mib in points], xs=[ms for ms, _ in points])
            for build, points in zip(builds, timelines, strict=True)
            if isinstance(points, list)
        ]
        plots.append([Plot(y_label, lines)] if lines else [])
    return plots
