"""Makes users' text safe to show."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal, reorder a line or break XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
