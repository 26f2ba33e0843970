"""The options that choose cases, builds, devices and seeds, shared by the commands that run or plan them."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from lt_harness.commands.gpu_options import card_options, seed_option
from lt_harness.model.builds import BUILDS, DEFAULT_BUILDS, DEVICES, LONGEST_TIMEOUT
from lt_harness.units import parse_bytes

F = TypeVar("F", bound=Callable[..., Any])


def refuse_nan(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    """It passes click's ranges."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number")
    return value


build_option = click.option(
    "--build",
    "builds",
    multiple=True,
    type=click.Choice(list(BUILDS), case_sensitive=False),
    default=DEFAULT_BUILDS,
    help="Repeatable. Default: int32 and int64.",
)
shipped_option = click.option("--shipped", is_flag=True, help="Take suites from the package instead of the project.")
_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    click.option(
        "-k", "expression", default="", metavar="EXPR", help='Only cases whose names match: "add and not int8".'
    ),
    click.option("--case", "names", multiple=True, metavar="NAME", help="Only the case with exactly this name."),
    click.option(
        "--device",
        "devices",
        multiple=True,
        type=click.Choice(DEVICES, case_sensitive=False),
        help="Repeatable. Default: cuda where there is an NVIDIA GPU, else cpu.",
    ),
    build_option,
    card_options,
    seed_option,
    click.option(
        "--repeat", type=click.IntRange(1, 10_000), default=1, help="Run this many seeds, from --seed upward."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, LONGEST_TIMEOUT, min_open=True),
        callback=refuse_nan,
        metavar="SECONDS",
        help="Limit for each pass over a case. Default: 30, and more for large cases.",
    ),
    shipped_option,
)


ops_from_option = click.option(
    "--ops-from",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Take operators and kernels from this other checkout of the project.",
)


def place_options(memory: str) -> Callable[[F], F]:
    """Where cases run. `memory` is the help for --memory."""
    jobs = click.option(
        "--jobs",
        type=click.IntRange(0, 1024),
        metavar="N",
        help="Use N of this machine's GPUs, or N cores for sim. With 0, everything goes to --scheduler.",
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler, for cases on sim and those that do not fit here."
    )
    size = click.option("--memory", type=parse_bytes, metavar="SIZE", help=memory)
    return lambda command: jobs(scheduler(size(command)))


def case_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
