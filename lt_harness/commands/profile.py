"""`lt-harness profile`."""

from pathlib import Path

import click

from lt_harness.commands.gpu_options import gpu_options
from lt_harness.errors import UsageError
from lt_harness.model.gpu_options import GpuOptions


@click.command(
    "profile",
    short_help="Record the GPU and host memory of any program.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("--case", metavar="NAME", help="The row's name. Default: the command.")
@click.option("--build", metavar="B", help="The column's name, such as int32 or int64.")
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="The run to start or add to. Default: reports/runs/profile with --case or --build, else a new one.",
)
@click.option("--virtual", is_flag=True, help="Model the memory of a card, which needs no real one.")
@gpu_options(checks_kernels=False)
@click.option(
    "--largest",
    metavar="NAME",
    help="Find the largest value of this size that fits: a {NAME} in the command, or a size as audit names it.",
)
@click.option(
    "--raise-oom", is_flag=True, help="Give the program OutOfMemoryError where the card would, and do not let it go on."
)
@click.option(
    "--snapshot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Write the modelled allocator's history, for PyTorch's memory viewer.",
)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    case: str | None,
    build: str | None,
    out: Path | None,
    virtual: bool,
    gpu: GpuOptions,
    largest: str | None,
    raise_oom: bool,
    snapshot: Path | None,
    words: tuple[str, ...],
) -> None:
    """Run COMMAND, and record the average and maximum memory of it and its children: on GPUs, and on the host.

    For PyTorch it also gives the exact peak and the lines that hold it, and under pytest a result for each test.
    Its output and exit status are passed on, and the report goes to standard error. Repeated calls with --case and
    --build add to one run. With --virtual, --card or --memory asks whether the program fits.
    """
    from lt_harness.pipelines.profile import ModelOptions, profile

    if any(name is not None and not name.strip() for name in (case, build, largest)):
        raise UsageError("--case, --build and --largest need a name that is not empty")
    for option, is_given in {"--largest": largest, "--raise-oom": raise_oom, "--snapshot": snapshot}.items():
        if is_given and not virtual:
            raise UsageError(f"{option} is for a program on the virtual GPU; add --virtual")
        if is_given and option != "--snapshot" and gpu.limit_bytes is None:
            raise UsageError(f"{option} needs a limit; name a card with --card, or its size with --memory")
    if snapshot and not snapshot.parent.is_dir():
        raise UsageError(f"--snapshot: there is no folder {snapshot.parent}; make it first")
    raise SystemExit(profile(words, case, build, out, virtual, gpu, ModelOptions(raise_oom, snapshot, largest)))
