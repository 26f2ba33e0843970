"""The options that choose cases, builds, devices and seeds, shared by the commands that run or plan them."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from lt_harness.devices.catalogue import DEVICES
from lt_harness.model.builds import BUILDS, DEFAULT_BUILDS, DEFAULT_SEED

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = (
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
    click.option(
        "--build",
        "builds",
        multiple=True,
        type=click.Choice(list(BUILDS), case_sensitive=False),
        default=DEFAULT_BUILDS,
        help="Repeatable. Default: int32 and int64.",
    ),
    click.option("--seed", type=click.IntRange(0), default=DEFAULT_SEED, show_default=True, help="Seed of the inputs."),
    click.option(
        "--repeat", type=click.IntRange(1, 10_000), default=1, help="Run this many seeds, from --seed upward."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 10**6, min_open=True),
        metavar="SECONDS",
        help="Limit for each pass over a case. Default: 30, and more for large cases.",
    ),
    click.option("--shipped", is_flag=True, help="Take suites from the package instead of the project."),
)


def case_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
