"""Counts and sizes for people."""

import re
from fractions import Fraction

MIB = 2**20
GIB = 2**30


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parse_bytes(text: str) -> int:
    """GB is 10^9 bytes. GiB is 2^30, and so is a bare G, as in Docker and Slurm."""
    parts = re.fullmatch(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(?:b|([kmgt])(i?b?))\s*", text.lower(), re.ASCII)
    if not parts:
        raise ValueError(f"{text!r} is not a size; write a number and its unit, such as 16GiB, 1.5TB or 512MiB")
    power = " kmgt".index(parts[2] or " ")
    return int(Fraction(parts[1]) * (1000 if parts[3] == "b" else 1024) ** power)


def exact_bytes(count: int) -> str:
    """Returns a text that `parse_bytes` turns into this very count."""
    for unit, size in (("GiB", GIB), ("MiB", MIB)):
        if count and count % size == 0:
            return f"{count // size}{unit}"
    return f"{count}B"


def format_bytes(count: float) -> str:
    for unit, size in (("TiB", 2**40), ("GiB", GIB), ("MiB", MIB), ("KiB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:,.0f} B"
