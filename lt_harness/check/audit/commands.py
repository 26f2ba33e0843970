"""Spells the command that shows a finding again."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from lt_harness.children.resizing import RUNNER, size_variables
from lt_harness.model.cards import CARDS
from lt_harness.model.gpu_options import GpuOptions

_ON_CARD = " on the card "


def on_card(row: str, card: str) -> str:
    """Names a row that ran on another card than the audit's."""
    return f"{row}{_ON_CARD}{card}"


def without_card(row: str) -> str:
    plain_row, _, card = row.rpartition(_ON_CARD)
    return plain_row if plain_row and card in CARDS else row


def command_for(row: str, sizes: Mapping[str, int], gpu: GpuOptions, on_real_gpu: bool = False) -> str:
    """Returns "" for a launch file on a real GPU, where it cannot run."""
    plain_row, _, card = row.rpartition(_ON_CARD)
    if plain_row and card in CARDS:
        row, gpu = plain_row, replace(gpu, card=card, arch=CARDS[card].arch)
    settings = [f"{name}={value}" for name, value in sizes.items()]
    if row.startswith("python "):
        python, *script = shlex.split(row)
        if on_real_gpu:
            variables = map("=".join, size_variables(sizes).items())
            return shlex.join(["env", *variables, python, "-m", RUNNER, *script]) if sizes else row
        return _check(gpu, *(f"--size={each}" for each in settings), "--", python, *script)
    file, _, size = row.partition(".toml[")
    if size and "::" not in file:
        size = size.removesuffix("]").removesuffix(", int32").removesuffix(", int64")
        options = (f"--size={size}.{each}" for each in settings)
        return "" if on_real_gpu else _check(replace(gpu, setup=None), f"{file}.toml", *options)
    words = ["python", "-m", "pytest", row, *(f"--lt-size={each}" for each in settings)]
    return shlex.join(words) if on_real_gpu else _check(gpu, "--", *words)


def _check(gpu: GpuOptions, *words: str) -> str:
    return shlex.join(["lt-harness", "check", *gpu.words(), *words])
