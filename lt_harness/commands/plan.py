from pathlib import Path
from typing import Any

import click

from lt_harness.commands.options import case_options, ops_from_option, place_options
from lt_harness.errors import Exit


@click.command("plan", short_help="Show each case's exact bytes and where it would run, without running it.")
@click.argument("targets", nargs=-1, metavar="[SUITE|PATH]...")
@click.option("--steps", is_flag=True, help="Show each step of each chain.")
@case_options
@ops_from_option
@place_options(memory="Plan for a machine whose device has this much memory free, such as 16GiB.")
@click.option("--out", type=click.Path(path_type=Path), help="Write plan.csv and steps.csv into this folder.")
def command(
    steps: bool, out: Path | None, jobs: int | None, scheduler: str | None, memory: int | None, **choices: Any
) -> None:
    """Show each case's exact bytes, whether int32 can index it, and where `run` would put it and why.

    The figures come from a dry run of the operator's own host code, which allocates and launches nothing.
    """
    from lt_harness.reports.plan_report import publish_plan
    from lt_harness.run.planning.forecast import make_forecast
    from lt_harness.run.request import RunRequest
    from lt_harness.run.scheduling.fleet import Placement

    request = RunRequest(**choices)
    forecast = make_forecast(request, Placement(jobs, scheduler, memory))
    if not forecast.rows:
        click.echo(f"nothing to plan: {request.why_empty()}", err=True)
        raise SystemExit(Exit.NO_VERDICT)
    raise SystemExit(publish_plan(forecast, steps, out))
