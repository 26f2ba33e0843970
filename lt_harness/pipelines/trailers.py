"""Reads the commit trailers with which a pull request accepts a change: `Accept: CASE REASON`."""

import re
from dataclasses import dataclass, field

from lt_harness.pipelines.revisions import Repository

_FORMAT = "--format=%(trailers:key=Accept,key=Accept-Growth,valueonly,unfold)"
# A case's name needs quotes only if it has spaces. The reason is free text, where an apostrophe opens nothing.
_TRAILER = re.compile(r"""(?:"([^"]+)"|'([^']+)'|`([^`]+)`|([^\s"'`]\S*))\s+(\S.*)""")


@dataclass
class Trailers:
    reasons: dict[str, str] = field(default_factory=dict)  # by a case's name, or a pattern
    notes: list[str] = field(default_factory=list)  # on those that could not be read


def read_trailers(repository: Repository, base: str, head: str) -> Trailers:
    """Only the commits after base count, so a trailer ends with its pull request."""
    trailers = Trailers()
    log = repository.git("log", "--reverse", "--no-show-signature", _FORMAT, f"{base}..{head}", "--")
    for text in filter(None, map(str.strip, log.splitlines())):
        if parts := _TRAILER.fullmatch(text):
            *spellings, reason = parts.groups()
            trailers.reasons[next(filter(None, spellings))] = reason
        else:
            trailers.notes.append(f"The trailer 'Accept: {text}' accepts nothing: it needs a case and then a reason.")
    return trailers
