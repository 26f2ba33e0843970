"""Counts what a compiled kernel takes, from its cubin and PTX. These are static counts, and no times."""

import io
import re
import struct
from collections.abc import Iterator

_INSTRUCTION_BYTES = 16  # since sm_70
_OPCODE_MASK, _NOP = 0xFFF, 0x918
# The attributes of .nv.info have a format, a code and a 16-bit value, which in this format is the length of their data.
_WITH_DATA = 4
_REGISTERS, _STACK_BYTES = 0x2F, 0x12
_WIDE_DIVISION = re.compile(r"\b(?:div|rem)\.[su]64\b")


def instructions(cubin: bytes, symbol: str) -> int:
    """Counts those of the routines that it calls too, but not the padding at its end."""
    code = _section(cubin, f".text.{symbol}")
    opcodes = [word & _OPCODE_MASK for (word,) in struct.iter_unpack(f"<H{_INSTRUCTION_BYTES - 2}x", code)]
    while opcodes and opcodes[-1] == _NOP:
        opcodes.pop()
    return len(opcodes)


def registers(cubin: bytes) -> int:
    return max(_attribute(cubin, _REGISTERS))


def local_bytes(cubin: bytes) -> int:
    """Returns a thread's stack, which holds its spilled registers."""
    return max(_attribute(cubin, _STACK_BYTES), default=0)


def wide_divisions(ptx: str, symbol: str) -> int:
    """A card has no instruction for these, so each is a call of a long routine."""
    body = ptx.partition(f".entry {symbol}(")[2].partition(".entry ")[0]
    return len(_WIDE_DIVISION.findall(body))


def _attribute(cubin: bytes, wanted: int) -> Iterator[int]:
    """Yields its value for each function."""
    data, position = _section(cubin, ".nv.info"), 0
    while position < len(data):
        form, code, length = struct.unpack_from("<BBH", data, position)
        if form == _WITH_DATA and code == wanted:
            yield struct.unpack_from("<II", data, position + 4)[1]
        position += 4 + (length if form == _WITH_DATA else 0)


def _section(cubin: bytes, name: str) -> bytes:
    from elftools.elf.elffile import ELFFile  # it takes a while to load, and most checks need no price

    section = ELFFile(io.BytesIO(cubin)).get_section_by_name(name)
    if section is None:
        raise ValueError(f"the cubin has no section {name}")
    return bytes(section.data())
