from pathlib import Path
from typing import Any

import click

from lt_harness.cli.options import case_options


@click.command("run")
@click.argument("targets", nargs=-1, metavar="[SUITE|PATH]...")
@case_options
@click.option(
    "--ops-from",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Take operators and kernels from this other checkout of the project.",
)
@click.option("--out", type=click.Path(path_type=Path), help="A new folder for the run. Default: under reports/runs/.")
def command(out: Path | None, **choices: Any) -> None:
    """Run suites in each build, and report their memory.

    SUITE is a folder under the project's suites/; the default is unit. PATH is a suite file, a recorded case,
    a launch file, or a folder of them.
    """
    from lt_harness.running.request import RunRequest
    from lt_harness.running.session import run_and_report

    raise SystemExit(run_and_report(RunRequest(**choices), out))
