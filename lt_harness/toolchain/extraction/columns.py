"""Maps a column of a preprocessed line back to the line as it was written."""

import difflib
import functools
import re

from lt_harness.model.places import Place

_LONGEST_MATCHED = 500


def original_column(place: Place, preprocessed: str, column: int) -> int:
    """Where a column of the preprocessed line lies in the line itself; 0 if it came from a macro."""
    lines = (line[:_LONGEST_MATCHED].encode() for line in (preprocessed, place.text))  # clang counts bytes
    for start, original, size in _matches(*lines):
        if start < column <= start + size:
            return column - start + original
    return 0


@functools.lru_cache(maxsize=64)
def _matches(preprocessed: bytes, original: bytes) -> list[tuple[int, int, int]]:
    """Of whole tokens, as their start in each and their size."""
    ours, theirs = (list(re.finditer(rb"\w+|\S", line)) for line in (preprocessed, original))
    matcher = difflib.SequenceMatcher(None, [each[0] for each in ours], [each[0] for each in theirs], autojunk=False)
    return [
        (ours[a + n].start(), theirs[b + n].start(), len(ours[a + n][0]))
        for a, b, size in matcher.get_matching_blocks()
        for n in range(size)
    ]
