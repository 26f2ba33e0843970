"""`lt-harness compare`."""

import functools
import gc
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lt_harness.compare.limits import RegressionLimits
from lt_harness.errors import UsageError

_AMOUNTS = {
    "peak_percent": ("--peak-limit", "PERCENT", "The growth of the exact peak that is allowed."),
    "max_percent": ("--max-limit", "PERCENT", "The sampled maximum regresses past both this and --max-limit-mib."),
    "max_mib": ("--max-limit-mib", "MIB", "See --max-limit."),
    "time_percent": ("--time-limit", "PERCENT", "Times that are surely within this are the same."),
}


def limit_options(function: Callable[..., None]) -> Callable[..., None]:
    """The options that set what a regression is. The command receives them as one `limits`."""

    @click.option("--gate-time/--no-gate-time", help="Count a case that is surely slower as a regression.")
    @click.option(
        "--accept",
        nargs=2,
        multiple=True,
        metavar="CASE REASON",
        help="Allow a case, or those that match a pattern like 'topk*', to grow, change its output dtypes, shrink "
        "or be removed. The report shows the reason.",
    )
    @click.option(
        "--assume-comparable",
        is_flag=True,
        help="Judge sampled memory and time even across devices, machines or memory sources.",
    )
    @functools.wraps(function)
    def with_limits(gate_time: bool, accept: list[tuple[str, str]], assume_comparable: bool, **options: Any) -> None:
        amounts = {name: options.pop(name) for name in _AMOUNTS}
        for name, amount in amounts.items():
            if not 0 <= amount < math.inf:
                raise UsageError(f"{_AMOUNTS[name][0]} must be a number, 0 or more, not {amount}")
        for case, reason in accept:
            if not reason.strip() or reason.startswith("--"):
                raise UsageError(
                    f"--accept needs a reason after the case, as in --accept {case!r} 'keeps a sorted copy'"
                )
        limits = RegressionLimits(
            **amounts, gate_time=gate_time, assume_comparable=assume_comparable, accept=dict(accept)
        )
        function(limits=limits, **options)

    for name, (flag, metavar, text) in reversed(_AMOUNTS.items()):
        option = click.option(
            flag, name, default=getattr(RegressionLimits, name), metavar=metavar, show_default=True, help=text
        )
        with_limits = option(with_limits)
    return with_limits


@click.command("compare", short_help="Judge one run against another: the effect of a change, and the cost of int64.")
@click.argument("base", type=Path)
@click.argument("head", type=Path)
@click.option("--out", type=Path, metavar="DIR", help="Where the reports go.  [default: under reports/runs]")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="Compare only this suite's cases.")
@limit_options
def command(base: Path, head: Path, out: Path | None, suites: tuple[str, ...], limits: RegressionLimits) -> None:
    """Judge HEAD against BASE. Each is a run folder, or a CSV table with case, build and any of the figures.

    Exits 1 on a new failure, on a case that is no longer verified, on a change of output dtype, or on growth of
    memory; 3 if nothing that gates could be judged.
    """
    from lt_harness.compare.comparison import compare
    from lt_harness.compare.sides import load_side
    from lt_harness.reports.comparison_report import check_out_folder, publish_comparison
    from lt_harness.results.store import fresh_folder
    from lt_harness.run.discovery.project import current_root

    gc.set_threshold(100_000)  # results hold no cycles, and looking for them as often as usual is slow
    before, after = load_side(base, suites), load_side(head, suites)
    if suites and (unknown := set(suites).difference(before.table["suite"], after.table["suite"])):
        raise UsageError(f"neither side has a suite named {min(unknown)!r}; see the suite column of their CSV files")
    comparison = compare(before, after, limits)
    folder = out or fresh_folder(current_root(), "-compare")
    check_out_folder(folder)
    publish_comparison(comparison, folder)
    raise SystemExit(comparison.exit)
