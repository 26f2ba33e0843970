"""The options of the virtual GPU, declared once for every command that uses it."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import click

from lt_harness.errors import UsageError
from lt_harness.model.builds import DEFAULT_SEED
from lt_harness.model.cards import ARCHITECTURES, CARDS, DEFAULT_CARD
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.units import parse_bytes

Callback = Callable[..., Any]
_CARD_KEY = f"{__name__}.card"


def _keep_card(context: click.Context, _option: click.Parameter, card: str | None) -> None:
    context.meta[_CARD_KEY] = card


def _arch_of_card(context: click.Context, _option: click.Parameter, arch: str | None) -> str | None:
    if not (card := context.meta[_CARD_KEY]):
        return arch
    if arch and arch != CARDS[card].arch:
        raise UsageError(f"--card {card} is {CARDS[card].arch}, and --arch asks for {arch}; leave out one of them")
    return CARDS[card].arch


def card_options(command: Callback) -> Callback:
    """Adds --card and --arch. Both set the parameter `arch`, which is all that sim and cpu need of a card."""
    card = click.option(
        "--card",
        type=click.Choice(list(CARDS), case_sensitive=False),
        is_eager=True,
        expose_value=False,
        callback=_keep_card,
        help=f"The GPU to stand for where there is none. Default: a launch file's own, or else {DEFAULT_CARD}.",
    )
    arch = click.option(
        "--arch",
        type=click.Choice(list(ARCHITECTURES), case_sensitive=False),
        callback=_arch_of_card,
        help="Choose the card by its architecture.",
    )
    return card(arch(command))


seed_option = click.option(
    "--seed", type=click.IntRange(0), default=DEFAULT_SEED, show_default=True, help="For inputs and sampled blocks."
)
_OPTIONS: dict[str, Callable[[Callback], Callback]] = {
    "arch": card_options,
    "memory": click.option(
        "--memory", type=parse_bytes, metavar="SIZE", help="In place of the card's usable memory, such as 24GiB."
    ),
    "context": click.option(
        "--context",
        type=parse_bytes,
        metavar="SIZE",
        help="In place of what the card's CUDA context takes, such as 0B.",
    ),
    "setup": click.option(
        "--setup",
        metavar="SETUP.py",
        type=click.Path(exists=True),
        help="First build this project's CUDA extensions for the virtual GPU. Its real build is left alone.",
    ),
    "prepare": click.option(
        "--prepare",
        metavar="COMMAND",
        help="A shell command that builds the project first, in a copy and with a stand-in nvcc.",
    ),
    "seed": seed_option,
    "strict": click.option("--strict", is_flag=True, help="Report the wraps that a rule would excuse as findings too."),
}


def gpu_options(*, checks_kernels: bool) -> Callable[[Callback], Callback]:
    """Adds the options, which the command gets as one parameter, `gpu`.

    An option that the command has declared already, below this decorator, serves its suites too, and stays a parameter.
    """

    def decorate(command: Callback) -> Callback:
        names = [name for name in _OPTIONS if checks_kernels or name != "strict"]
        shared = {parameter.name for parameter in getattr(command, "__click_params__", ())}

        @functools.wraps(command)
        def with_gpu(**parameters: Any) -> Any:
            context = click.get_current_context()
            values = {name: parameters[name] if name in shared else parameters.pop(name) for name in names}
            gpu = GpuOptions(card=context.meta[_CARD_KEY], **values)
            if gpu.memory == 0 and parameters.get("virtual", True):
                raise UsageError("--memory must be more than 0B; give the card's size, such as 24GiB")
            if not parameters.get("virtual", True):
                has_program = bool(parameters.get("program") or parameters.get("words"))
                _refuse_without_virtual(context, gpu, {"prepare"} if has_program else shared)
                gpu = GpuOptions(prepare=gpu.prepare)
            return command(gpu=gpu, **parameters)

        decorated: Callback = with_gpu
        for name in reversed(names):
            decorated = decorated if name in shared else _OPTIONS[name](decorated)
        return decorated

    return decorate


def _refuse_without_virtual(context: click.Context, gpu: GpuOptions, allowed: Collection[str | None]) -> None:
    for name in gpu.given:
        parameter = "arch" if name == "card" else name
        is_default = context.get_parameter_source(parameter) is click.core.ParameterSource.DEFAULT_MAP
        if parameter not in allowed and not is_default:
            takes_program = not {"program", "words"}.isdisjoint(context.params)
            what, more = ("a program on ", ", and the program after --") if takes_program else ("", "")
            raise UsageError(f"--{name} is for {what}the virtual GPU; add --virtual{more}")
