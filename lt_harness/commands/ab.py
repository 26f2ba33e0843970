"""`lt-harness ab`."""

from pathlib import Path
from typing import Any

import click

from lt_harness.commands.compare import limit_options
from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.options import case_options
from lt_harness.commands.programs import SuitesOrProgram, virtual_option
from lt_harness.compare.limits import RegressionLimits
from lt_harness.model.gpu_options import GpuOptions


@click.command("ab", cls=SuitesOrProgram, short_help="Run suites or a command before and after a change, and compare.")
@click.argument("base_rev")
@click.argument("head_rev", required=False)
@click.option("--suite", "targets", multiple=True, metavar="SUITE|PATH", help="Repeatable. Default: unit.")
@gpu_options(checks_kernels=False)
@case_options
@virtual_option
@click.option("--prepare", metavar="COMMAND", help="A shell command that builds each side, in a copy of its files.")
@limit_options
@click.option(
    "--trailers/--no-trailers",
    default=None,
    help="Take 'Accept: CASE REASON' trailers of head's commits as --accept. Default: if BASE_REV is a branch.",
)
@click.option(
    "--allow-same-code", is_flag=True, help="Exit 0 where the change touches nothing that the cases run, as in docs."
)
@click.option("--out", type=Path, metavar="DIR", help="A new folder for it all. Default: under reports/runs/.")
@click.pass_context
def command(
    context: click.Context,
    /,
    base_rev: str,
    head_rev: str | None,
    targets: tuple[str, ...],
    program: list[str],
    virtual: bool,
    gpu: GpuOptions,
    prepare: str | None,
    limits: RegressionLimits,
    trailers: bool | None,
    allow_same_code: bool,
    out: Path | None,
    **choices: Any,
) -> None:
    """Run head's cases on both revisions' operators and kernels, then judge head against base as `compare` does.

    With a COMMAND after --, run that under `profile` in both revisions instead. Head is the working tree unless
    HEAD_REV is given. A branch as BASE_REV means its merge base with head.
    """
    from lt_harness.pipelines.ab import run_ab
    from lt_harness.pipelines.ab_command import run_ab_command
    from lt_harness.pipelines.ab_setup import AbOptions, Review
    from lt_harness.run.request import RunRequest

    review = Review(AbOptions(base_rev, head_rev, limits, out, prepare, allow_same_code, trailers))
    if program:
        raise SystemExit(run_ab_command(review, program, virtual, gpu))
    options = []
    for option in context.command.params:
        value = choices.get(option.name or "")
        if value is True:
            options.append(option.opts[0])
        elif value is not None and value is not False:
            options += [
                word for item in (value if option.multiple else [value]) for word in (option.opts[0], str(item))
            ]
    raise SystemExit(run_ab(review, RunRequest(targets, **choices), options))
