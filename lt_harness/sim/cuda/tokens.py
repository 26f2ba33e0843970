"""The types and constants of LLVM's textual IR, for the nvptx64 target."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_FLOAT_FORMATS = {16: "e", 32: "f", 64: "d"}
_CONSTANT_WORDS = {"true", "false", "null", "undef", "poison", "zeroinitializer", "getelementptr", "addrspacecast"}
_CONSTANT_WORDS |= {"ptrtoint", "inttoptr", "bitcast", "splat"}


class Unsupported(Exception):
    """Something that sim cannot run. The message names it."""


@dataclass(frozen=True)
class Type:
    kind: str  # int, float, ptr, void, or one with members: struct, array, vector
    bits: int = 0
    size: int = 0
    align: int = 1
    members: tuple["Type", ...] = ()  # an array or vector lists its element once
    offsets: tuple[int, ...] = ()
    count: int = 0

    def member(self, number: int) -> tuple[int, "Type"]:
        if self.kind == "struct":
            return self.offsets[number], self.members[number]
        return number * self.members[0].size, self.members[0]

    def leaves(self, start: int = 0) -> Iterator[tuple[int, "Type"]]:
        """Its scalars, each with its byte offset."""
        if self.bits:
            yield start, self
        for offset, member in map(self.member, range(self.count)):
            yield from member.leaves(start + offset)


POINTER = Type("ptr", 64, 8, 8)
_NAMED_TYPES = {
    "ptr": POINTER,
    "void": Type("void"),
    **{name: Type("float", 8 * size, size, size) for name, size in (("half", 2), ("float", 4), ("double", 8))},
}


class Address(NamedTuple):
    """A constant place within a global variable."""

    variable: str
    offset: int


# A name, a scalar's sign-extended bits, an address, or an aggregate's scalars. A plain 0 is a zero of any type.
Operand = str | int | Address | list["Operand"]


def sign_extended(value: int, bits: int) -> int:
    """How registers hold integers. A bool is 0 or 1."""
    return value & 1 if bits == 1 else (value + (1 << (bits - 1))) % (1 << bits) - (1 << (bits - 1))


def unescaped(text: str) -> bytes:
    return _ESCAPE.sub(lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()), text.encode())


def scalars(operand: Operand, of: Type) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand for _ in of.leaves()]


class TypeTable:
    """A module's named types, each parsed on first use."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self._definitions = definitions
        self._known = dict(_NAMED_TYPES)

    def __getitem__(self, name: str) -> Type:
        if name not in self._known:
            if name in self._definitions:
                self._known[name] = Tokens(self._definitions[name], self).type()
            elif re.fullmatch(r"i\d+", name):
                size = 1 << ((int(name[1:]) - 1) // 8).bit_length()
                self._known[name] = Type("int", int(name[1:]), size, size)
            else:
                raise Unsupported(f"the type {name}")
        return self._known[name]


class Tokens:
    """A cursor over one line."""

    def __init__(self, line: str, types: TypeTable) -> None:
        self._rest = ["", *reversed(_TOKEN.findall(line))]
        self._types = types

    def peek(self) -> str:
        return self._rest[-1]

    def take(self) -> str:
        if len(self._rest) == 1:
            raise Unsupported("this construct")
        return self._rest.pop()

    def accept(self, token: str) -> bool:
        return self._rest[-1] == token and bool(self._rest.pop())

    def words(self) -> dict[str, str]:
        """The flags and attributes before a type or value, each with its number if it has one."""
        found = {}
        while (
            (word := self.peek()).replace("_", "").isalpha()
            and word not in _NAMED_TYPES
            and word not in _CONSTANT_WORDS
        ):
            self.take()
            found[word] = self.take() if word == "align" else ""
            depth = 0
            while depth or self.peek() == "(":
                depth += {"(": 1, ")": -1}.get(token := self.take(), 0)
                found[word] += token if depth and token != "(" else ""
        return found

    def type(self) -> Type:
        token = self.take()
        packed = token == "<" and self.accept("{")
        if token == "{" or packed:
            members = []
            while not self.accept("}"):
                members.append(self.type())
                self.accept(",")
            if packed:
                self.take()
            return _struct(members, packed)
        if token in ("[", "<"):
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            return Type(
                "array" if token == "[" else "vector", 0, count * element.size, element.align, (element,), (), count
            )
        if token == "ptr" and self.accept("addrspace"):
            del self._rest[-3:]
        return self._types[token]

    def typed_value(self) -> tuple[Type, Operand]:
        of = self.type()
        self.words()
        return of, self.value(of)

    def value(self, of: Type) -> Operand:
        token = self.take()
        if token[0] == "%":
            return token
        if token[0] == "@":
            return Address(token, 0)
        if token in ("true", "false", "null", "undef", "poison", "zeroinitializer"):
            return int(token == "true")
        if token in _CONSTANT_WORDS:
            return self._expression(token, of)
        if token.startswith('c"'):
            return [sign_extended(byte, 8) for byte in unescaped(token[2:-1])]
        if of.members:
            return self._aggregate(token)
        if of.kind == "float":
            return sign_extended(_float_bits(token, of.bits), of.bits)
        if not re.fullmatch(r"-?\d+", token):
            raise Unsupported(f"the constant expression {token}")
        return sign_extended(int(token), of.bits)

    def initial_values(self, of: Type, start: int = 0) -> Iterator[tuple[int, Type, Operand | bytes]]:
        """Yields the scalars and strings of an initialiser with their offsets, and leaves out arrays of zeros."""
        if self.peek().startswith('c"'):
            yield start, of, unescaped(self.take()[2:-1])
        elif of.members and self.peek() in ("zeroinitializer", "undef", "poison"):
            self.take()
        elif of.members and self.peek() != "splat":
            packed = self.take() == "<" and self.accept("{")
            for number in range(of.count):
                yield from self.initial_values(self.type(), start + of.member(number)[0])
                self.accept(",")
            del self._rest[-1 - packed :]
        else:
            for (offset, leaf), value in zip(of.leaves(start), scalars(self.value(of), of), strict=True):
                yield offset, leaf, value

    def _aggregate(self, opening: str) -> Operand:
        packed = opening == "<" and self.accept("{")
        items: list[Operand] = []
        while self.peek() not in ("]", "}", ">"):
            member, item = self.typed_value()
            items += scalars(item, member)
            self.accept(",")
        del self._rest[-1 - packed :]
        return items

    def _expression(self, name: str, of: Type) -> Operand:
        while self.take() != "(":
            pass
        if name != "getelementptr":
            _, inner = self.typed_value()
            if self.accept("to"):
                self.type()
            self.take()
            return scalars(inner, of) if name == "splat" else inner
        base, steps = self.element_path()
        self.take()
        offset = sum(index * stride for index, stride in steps if isinstance(index, int))
        if not isinstance(base, Address | int):
            raise Unsupported("this constant address")
        return base + offset if isinstance(base, int) else Address(base.variable, base.offset + offset)

    def element_path(self) -> tuple[Operand, list[tuple[Operand, int]]]:
        """The operands of a getelementptr: its pointer, and each index with its stride in bytes."""
        inside = Type("array", members=(self.type(),))
        self.take()
        _, base = self.typed_value()
        steps: list[tuple[Operand, int]] = []
        while self.accept(",") and not self.peek().startswith("!"):
            _, index = self.typed_value()
            if inside.kind == "struct" and isinstance(index, int):
                offset, inside = inside.member(index)
                steps.append((offset, 1))
            else:
                inside = inside.members[0]
                steps.append((index, inside.size))
        return base, steps


def _struct(members: list[Type], packed: bool) -> Type:
    offsets, end, align = [], 0, 1
    for member in members:
        step = 1 if packed else member.align
        offsets.append(end + -end % step)
        end, align = offsets[-1] + member.size, max(align, step)
    return Type("struct", 0, end + -end % align, align, tuple(members), tuple(offsets), len(members))


def _float_bits(token: str, bits: int) -> int:
    if token.startswith("0xH"):
        return int(token[3:], 16)
    number = struct.unpack("d", struct.pack("Q", int(token, 16)))[0] if token.startswith("0x") else float(token)
    return int.from_bytes(struct.pack(_FLOAT_FORMATS[bits], number), "little")
