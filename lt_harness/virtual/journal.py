"""The file to which a process appends what happened on its virtual GPU, one line of JSON at a time."""

import os
from pathlib import Path

FOLDER_VARIABLE = "LT_HARNESS_JOURNALS"
SEED_VARIABLE = "LT_HARNESS_SEED"
FOLDER = os.environ.get(FOLDER_VARIABLE, "")  # read as the process starts, since a test may clear its environment


def append(line: bytes) -> None:
    """Nothing is buffered or kept open, so a crash loses no line and a forked child gets its own file."""
    with Path(FOLDER, f"{os.getpid()}.jsonl").open("ab") as file:
        file.write(line + b"\n" if line else b"")
