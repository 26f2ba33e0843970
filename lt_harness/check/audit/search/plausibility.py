"""Tells a call that users will make, such as one with more tokens, from one with 65,536 experts.

Only a size's name can tell. That orders findings and steers the search. Its one say in a verdict is that a row
of just under 2^31 elements counts as beyond the limits; see thresholds.py.
"""

import re
from collections.abc import Mapping

_LARGEST_DIMENSION, _LARGEST_VOCABULARY = 2**15, 2**20
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WIDTHS = {
    "d",
    "dim",
    "hidden",
    "hd",
    "width",
    "col",
    "cols",
    "columns",
    "features",
    "channels",
    "intermediate",
    "embed",
}
_COUNTS = {"e", "h", "hq", "hv", "head", "heads", "nheads", "expert", "experts", "group", "groups", "topk", "rank"}
_VOCABULARIES = {"v", "vocab", "vocabulary", "classes"}


def is_width(name: str) -> bool:
    """Says whether it names the length of a row."""
    return not _WIDTHS.isdisjoint(_words(name))


def most_in_a_model(name: str) -> int | None:
    """Returns None unless a model fixes this size, as opposed to the data."""
    if not _VOCABULARIES.isdisjoint(_words(name)):
        return _LARGEST_VOCABULARY
    return _LARGEST_DIMENSION if is_width(name) or not _COUNTS.isdisjoint(_words(name)) else None


def is_far_fetched(sizes: Mapping[str, int]) -> bool:
    return any(value > (most_in_a_model(name) or value) for name, value in sizes.items())


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]
