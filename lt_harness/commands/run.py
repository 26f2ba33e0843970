from pathlib import Path
from typing import Any

import click

from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.options import case_options, ops_from_option, place_options
from lt_harness.model.gpu_options import GpuOptions


@click.command("run")
@click.argument("targets", nargs=-1, metavar="[SUITE|PATH]...")
@gpu_options(checks_kernels=True)
@case_options
@click.option("--virtual", is_flag=True, help="Run the cuda device on the virtual GPU. Its figures are a model's.")
@ops_from_option
@place_options(memory="Let a case take at most this much of the device's memory here, such as 16GiB.")
@click.option("--out", type=click.Path(path_type=Path), help="A new folder for the run. Default: under reports/runs/.")
@click.option("--resume", is_flag=True, help="Finish an interrupted run: --resume DIR, or the same command with --out.")
@click.pass_context
def command(
    context: click.Context,
    /,
    out: Path | None,
    resume: bool,
    jobs: int | None,
    scheduler: str | None,
    memory: int | None,
    virtual: bool,
    gpu: GpuOptions,
    **choices: Any,
) -> None:
    """Run suites in each build, and report their memory.

    SUITE is a folder under the project's suites/; the default is unit. PATH is a suite file, a recorded case,
    a launch file, or a folder of them.
    """
    from lt_harness.pipelines.run import resume_and_report, run_and_report
    from lt_harness.run.request import RunRequest
    from lt_harness.run.scheduling.fleet import Placement

    request, spread = RunRequest(**choices, virtual=gpu if virtual else None), Placement(jobs, scheduler, memory)
    if not resume:
        raise SystemExit(run_and_report(request, spread, out))
    typed = {name for name in choices if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE}
    if request.arch:  # which --card sets too
        typed.add("arch")
    if virtual:
        typed.add("virtual")
    if not request.targets:
        typed.discard("targets")
    if not out:
        if "targets" not in typed or len(request.targets) > 1:
            raise click.UsageError("name the run to finish: --resume DIR, or the same command with --out DIR --resume")
        out, typed = Path(request.targets[0]), typed - {"targets"}
    raise SystemExit(resume_and_report(request, typed, spread, out))
