"""Tells a call that users will make, such as one with more tokens, from one with 65,536 experts.

Only a size's name can tell. That orders findings and steers the search, and never decides a verdict.
"""

import re
from collections.abc import Mapping

LARGEST_MODEL_DIMENSION = 2**15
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


def is_width(name: str) -> bool:
    """Says whether it names the length of a row."""
    return not _WIDTHS.isdisjoint(_words(name))


def is_model_dimension(name: str) -> bool:
    """Says whether a model fixes it, as opposed to the data."""
    return is_width(name) or not _COUNTS.isdisjoint(_words(name))


def is_far_fetched(sizes: Mapping[str, int]) -> bool:
    return any(value > LARGEST_MODEL_DIMENSION and is_model_dimension(name) for name, value in sizes.items())


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]
