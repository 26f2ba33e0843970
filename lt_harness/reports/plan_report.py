"""Prints a plan, and writes plan.csv and steps.csv."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from lt_harness.errors import Exit
from lt_harness.model.places import shown
from lt_harness.reports.document import Callout, Column, Report, Section, Table, Tone
from lt_harness.reports.terminal import print_report
from lt_harness.results.record import HERE
from lt_harness.results.store import writing_to
from lt_harness.run.planning.chains import StepPlan
from lt_harness.run.planning.forecast import FAILS, NOWHERE, REFUSED, SIM, Forecast, PlanRow
from lt_harness.units import counted, format_bytes

_TONES: dict[str, Tone] = {SIM: "warn", NOWHERE: "warn", REFUSED: "muted", FAILS: "bad"}
_PHRASES = {HERE: "here", REFUSED: "refused by the build", FAILS: "failing in the dry run", NOWHERE: "nowhere"}
_ANSWERS = {True: "yes", False: "no", None: "unknown"}
_STEP_COLUMNS = ["case", "build", *(field.name for field in fields(StepPlan))]


def publish_plan(forecast: Forecast, with_steps: bool, out: Path | None) -> Exit:
    rows = forecast.rows
    footer = f"Plan: {shown(_write_files(forecast, out))}" if out else "Add --out DIR for the exact bytes, as plan.csv."
    devices = dict.fromkeys(row.device for row in rows)
    sections = [_cases(device, [row for row in rows if row.device == device]) for device in devices]
    if with_steps:
        sections += [_steps(case, builds) for case, builds in forecast.steps.items()]
    sections += _outgrowing(rows)
    if failures := [Callout(f"{row.case} [{row.build}]", row.why, "") for row in rows if row.where == FAILS]:
        sections.append(Section("Dry runs that fail", callouts=failures))
    counts = Counter(row.where for row in rows)
    tally = ", ".join(f"{count:,} {_PHRASES.get(where, f'on {where}')}" for where, count in counts.most_common())
    summary = [
        f"{machine.device} on {machine.name}: {format_bytes(machine.free_bytes)} free"
        for machine in forecast.destinations
        if machine.free_bytes is not None
    ]
    if with_steps and not forecast.steps:
        summary.append("None of these cases is a chain that these builds can run, so there are no steps.")
    cases = counted(len({row.case for row in rows}), "case")
    verdict = f"{cases} in {', '.join(dict.fromkeys(row.build for row in rows))}: {tally}"
    print_report(Report("plan", verdict, "bad" if failures else "", summary, sections, {}), footer, verdict_last=True)
    return Exit.FAILURE if failures else Exit.OK


def _cases(device: str, rows: Sequence[PlanRow]) -> Section:
    def peak(row: PlanRow) -> float | None:
        """Infinity stands for unknown, as opposed to a case that does not run."""
        return math.inf if row.peak_bytes is None and row.need_bytes is not None else row.peak_bytes

    columns = [
        Column("case", [row.case for row in rows]),
        Column("build", [row.build for row in rows]),
        _bytes("inputs", (row.input_bytes for row in rows)),
        _bytes("peak", map(peak, rows)),
        _bytes("need", (row.need_bytes for row in rows)),
        Column("int32", [_ANSWERS[row.fits_int32] for row in rows]),
        Column("where, and why", [_place(row) for row in rows], tones=[_TONES.get(row.where, "") for row in rows]),
    ]
    note = "Peak: outputs and workspace. Need: inputs, peak and the harness's own. Int32: whether that can index it."
    return _section(f"Plan for {device}", columns, 2, note)


def _place(row: PlanRow) -> str:
    return row.where if row.where in (REFUSED, FAILS) else f"{row.where}: {row.why}"


def _steps(case: str, builds: dict[str, list[StepPlan]]) -> Section:
    first = next(iter(builds.values()))
    columns = [
        Column("step", [step.number for step in first], str),
        Column("operator", [step.op for step in first]),
        Column("shape", [_shapes(step) for step in first]),
        Column("per sample", [math.nan if step.per_sample is None else step.per_sample for step in first], str),
    ]
    if all(steps == first for steps in builds.values()):
        builds = {", ".join(builds): first}
    for build, steps in builds.items():
        if len(steps) == len(first):  # a chain may take another path in another build; steps.csv has them all
            columns.append(_bytes("live", (step.live_bytes for step in steps), build))
            columns.append(_bytes("peak", (step.peak_bytes for step in steps), build))
    return _section(
        f"Steps of {case}", columns, 2, "Live: intermediates as the step returns. Peak: with its workspace."
    )


def _outgrowing(rows: Sequence[PlanRow]) -> list[Section]:
    limits = dict.fromkeys(
        (row.op, row.outgrows_int32_at_batch, row.outgrows_int32_first) for row in rows if row.outgrows_int32_first
    )
    if not limits:
        return []
    chains, batches, tensors = zip(*limits, strict=True)
    columns = [Column("chain", chains), Column("at batch", batches, "{:,}".format), Column("first tensor", tensors)]
    return [_section("Where chains outgrow int32", columns, 1)]


def _section(title: str, columns: list[Column], keys: int, *notes: str) -> Section:
    length = len(columns[0].values)
    return Section(title, list(notes), Table(columns, length, keys=keys), terminal_rows=length)


def _bytes(title: str, counts: Iterable[float | None], group: str = "") -> Column:
    values = [math.nan if count is None else count for count in counts]
    return Column(title, values, lambda count: "unknown" if count == math.inf else format_bytes(count), group)


def _shapes(step: StepPlan) -> str:
    return ", ".join("x".join(map(str, shape)) or "scalar" for shape in step.shapes)


def _write_files(forecast: Forecast, out: Path) -> Path:
    import pandas as pd  # slow to load, and the terminal does without

    from lt_harness.results.spreadsheet import write_csv

    steps = [
        {"case": case, "build": build, **vars(step), "shapes": _shapes(step)}
        for case, builds in forecast.steps.items()
        for build, planned in builds.items()
        for step in planned
    ]
    with writing_to(out):
        # As objects, because floats would round byte counts past 2^53.
        write_csv(pd.DataFrame([vars(row) for row in forecast.rows], dtype=object), out / "plan.csv")
        write_csv(pd.DataFrame(steps, columns=_STEP_COLUMNS, dtype=object), out / "steps.csv")
    return out / "plan.csv"
