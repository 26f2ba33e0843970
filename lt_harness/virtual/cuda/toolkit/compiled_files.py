"""What the stand-in compilers made in a project's copy, and from what. A build may miss a dependency."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lt_harness.toolchain.cache import source_digest

LOG_VARIABLE = "LT_HARNESS_COMPILED_FILES"


class _Entry(NamedTuple):
    output: str
    source: str
    include_dirs: Sequence[str]
    digest: str

    def is_stale(self) -> bool:
        """A source that is gone was made and removed by the build itself."""
        source, folders = Path(self.source), tuple(map(Path, self.include_dirs))
        return source.is_file() and source_digest(source, folders) != self.digest


def note_compiled(output: Path, source: Path, include_dirs: tuple[Path, ...]) -> None:
    if log := os.environ.get(LOG_VARIABLE):
        folders = [str(folder) for folder in include_dirs]
        entry = _Entry(str(output.resolve()), str(source), folders, source_digest(source, include_dirs))
        with Path(log).open("a") as opened:
            opened.write(json.dumps(entry) + "\n")


def take_stale_outputs(log: Path) -> list[Path]:
    """Returns the files whose source or headers have changed since they were compiled, and forgets them."""
    lines = dict.fromkeys(log.read_text().splitlines(keepends=True) if log.exists() else ())
    entries = {line: _Entry(*json.loads(line)) for line in lines}
    stale = {line: Path(entry.output) for line, entry in entries.items() if entry.is_stale()}
    log.write_text("".join(line for line in lines if line not in stale))
    return list(stale.values())
