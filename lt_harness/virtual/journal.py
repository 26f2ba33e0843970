"""The file to which a process appends what happened on its virtual GPU, one line of JSON at a time."""

import os
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.model.architectures import ARCHITECTURES, DEFAULT_ARCH

FOLDER_VARIABLE = "LT_HARNESS_JOURNALS"
SEED_VARIABLE = "LT_HARNESS_SEED"
ARCH_VARIABLE = "LT_HARNESS_ARCH"
FOLDER = os.environ.get(FOLDER_VARIABLE, "")  # read as the process starts, since a test may clear its environment


def chosen_arch() -> str:
    """Returns the architecture of the virtual GPU."""
    arch = os.environ.get(ARCH_VARIABLE) or DEFAULT_ARCH
    if arch not in ARCHITECTURES:
        raise UsageError(f"{ARCH_VARIABLE} is {arch!r}; set it to {' or '.join(ARCHITECTURES)}, or unset it")
    return arch


def append(line: bytes) -> None:
    """Nothing is buffered or kept open, so a crash loses no line and a forked child gets its own file."""
    with Path(FOLDER, f"{os.getpid()}.jsonl").open("ab") as file:
        file.write(line + b"\n" if line else b"")
