"""The file to which a process appends what happened on its virtual GPU, one line of JSON at a time."""

import os
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.model.cards import ARCHITECTURES, CARDS, DEFAULT_CARD, Card

FOLDER_VARIABLE = "LT_HARNESS_JOURNALS"
SEED_VARIABLE = "LT_HARNESS_SEED"
CARD_VARIABLE = "LT_HARNESS_CARD"
ARCH_VARIABLE = "LT_HARNESS_ARCH"
FOLDER = os.environ.get(FOLDER_VARIABLE, "")  # read as the process starts, since a test may clear its environment


def chosen_card() -> Card:
    """Returns the card that the virtual GPU stands for."""
    for variable, table in ((CARD_VARIABLE, CARDS), (ARCH_VARIABLE, ARCHITECTURES)):
        if name := os.environ.get(variable):
            if name not in table:
                raise UsageError(f"{variable} is {name!r}; set it to one of {', '.join(table)}, or unset it")
            return table[name]
    return CARDS[DEFAULT_CARD]


def append(line: bytes) -> None:
    """Nothing is buffered or kept open, so a crash loses no line and a forked child gets its own file."""
    with Path(FOLDER, f"{os.getpid()}.jsonl").open("ab") as file:
        file.write(line + b"\n" if line else b"")
