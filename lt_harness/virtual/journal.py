"""The file to which a process appends what happened on its virtual GPU, one line of JSON at a time."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lt_harness.children.booting import JOURNALS_VARIABLE
from lt_harness.errors import UsageError

if TYPE_CHECKING:
    from lt_harness.verdicts.records import Record

FOLDER = os.environ.get(JOURNALS_VARIABLE, "")  # read at the start, since a test may clear its environment


def append(line: bytes) -> None:
    """Nothing is buffered or kept open, so a crash loses no line and a forked child gets its own file."""
    with Path(FOLDER, f"{os.getpid()}.jsonl").open("ab") as file:
        file.write(line + b"\n" if line else b"")


class Journal(NamedTuple):
    pid: int
    records: "list[Record]"
    is_cut_off: bool  # in the middle of a record


def read(folder: Path, remove: bool = False) -> list[Journal]:
    """Returns the journals in the order of their pids. Raises UsageError if the virtual GPU could not start."""
    # Only here: every process of a program imports this module, and most never use the GPU.
    import msgspec

    from lt_harness.verdicts.records import Record, Unusable

    decoder, journals = msgspec.json.Decoder(Record), []
    for file in sorted(folder.glob("*.jsonl"), key=lambda file: int(file.stem)):
        *lines, rest = file.read_bytes().split(b"\n")
        if remove:
            file.unlink()
        journals.append(Journal(int(file.stem), [decoder.decode(line) for line in lines], bool(rest)))
        for record in journals[-1].records:
            if isinstance(record, Unusable):
                raise UsageError(record.reason)
    return journals
