"""`lt-harness nightly`."""

from pathlib import Path
from typing import Any

import click

from lt_harness.commands.compare import limit_options
from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.options import case_options, place_options
from lt_harness.commands.programs import SuitesOrProgram, virtual_option
from lt_harness.compare.limits import RegressionLimits
from lt_harness.model.gpu_options import GpuOptions


@click.command("nightly", cls=SuitesOrProgram, short_help="Run every suite, gate on the baseline and keep a history.")
@click.argument("history", metavar="HISTORY_DIR", type=Path)
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@gpu_options(checks_kernels=False)
@case_options
@place_options(memory="The most that a case may take here, such as 16GiB. With --virtual, the card's memory.")
@virtual_option
@click.option("--baseline", type=Path, metavar="FILE", help="Default: reports/baseline.csv in the project.")
@limit_options
def command(
    history: Path,
    suites: tuple[str, ...],
    program: list[str],
    virtual: bool,
    gpu: GpuOptions,
    baseline: Path | None,
    limits: RegressionLimits,
    jobs: int | None,
    scheduler: str | None,
    memory: int | None,
    **choices: Any,
) -> None:
    """Run the suites, by default all, into a new folder under HISTORY_DIR, and compare that run with the baseline.

    With a COMMAND after --, run that under `profile` instead. HISTORY_DIR/history.html is updated, also after a
    failure. Exits 1 on a failure or on growth, and 3 if a case got no verdict.
    """
    from lt_harness.pipelines.baseline import default_baseline
    from lt_harness.pipelines.nightly import nightly_command, nightly_suites
    from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root
    from lt_harness.run.discovery.suites import suite_names
    from lt_harness.run.request import RunRequest
    from lt_harness.run.scheduling.fleet import Placement

    baseline = baseline or default_baseline()
    if program:
        raise SystemExit(nightly_command(history, program, virtual, gpu, baseline, limits))
    request = RunRequest(suites or suite_names(SHIPPED_ROOT if choices["shipped"] else current_root()), **choices)
    raise SystemExit(nightly_suites(history, request, Placement(jobs, scheduler, memory), baseline, limits))
