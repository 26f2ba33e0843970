"""`lt-harness baseline`."""

from pathlib import Path

import click

from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.options import build_option, shipped_option
from lt_harness.commands.programs import SuitesOrProgram, virtual_option
from lt_harness.model.gpu_options import GpuOptions


@click.command("baseline", cls=SuitesOrProgram, short_help="Write or check the committed table of exact bytes.")
@click.argument("targets", nargs=-1, metavar="[SUITE|PATH|RUN]...")
@build_option
@shipped_option
@virtual_option
@gpu_options(checks_kernels=False)
@click.option("--file", type=Path, help="Default: reports/baseline.csv in the project.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the file differs from the code.")
def command(
    targets: tuple[str, ...],
    program: list[str],
    builds: tuple[str, ...],
    shipped: bool,
    virtual: bool,
    gpu: GpuOptions,
    file: Path | None,
    check: bool,
) -> None:
    """Write each case's exact peak bytes to a CSV file, to be committed and given to `compare` as its base.

    A suite's bytes come from a dry run of the operators' host code, which needs no device and no memory. A
    COMMAND's come from running it under `profile`; RUN is a folder that `profile` wrote. Other rows of the file are
    left as they are.
    """
    from lt_harness.pipelines import baseline
    from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root

    if not targets and not program:
        raise click.UsageError("name the suites, a run that `profile` wrote, or a command after --")
    root, path = current_root(), file or baseline.default_baseline()
    runs = [baseline.profile_program(program, virtual, gpu, root)] if program else baseline.named_runs(targets)
    if runs:
        table, others = baseline.profiled_table(runs), baseline.suites_in(path)
    else:
        table = baseline.planned_table(targets, builds, shipped)
        others = baseline.other_suites(targets, SHIPPED_ROOT if shipped else root)
    if check:
        raise SystemExit(baseline.check_baseline(table, path, others, root))
    baseline.update_baseline(table, path, others)
