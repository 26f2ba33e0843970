"""The types and constants of LLVM's textual IR, for the nvptx64 target."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from lt_harness.sim.ir import Address, Operand, Unsupported, sign_extended

_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_FLOAT_FORMATS = {16: "e", 32: "f", 64: "d"}
_CONSTANT_WORDS = {"true", "false", "null", "undef", "poison", "zeroinitializer", "getelementptr", "addrspacecast"}
_CONSTANT_WORDS |= {"ptrtoint", "inttoptr", "bitcast", "splat"}


@dataclass(frozen=True)
class LlvmType:
    """One of LLVM's types, with its layout in memory."""

    kind: str  # int, float, ptr, void, or one with members: struct, array, vector
    bits: int = 0
    size: int = 0
    align: int = 1
    members: tuple["LlvmType", ...] = ()  # an array or vector lists its element once
    offsets: tuple[int, ...] = ()
    count: int = 0

    def member(self, number: int) -> tuple[int, "LlvmType"]:
        if self.kind == "struct":
            return self.offsets[number], self.members[number]
        return number * self.members[0].size, self.members[0]

    def leaves(self, start: int = 0) -> Iterator[tuple[int, "LlvmType"]]:
        """Yields its scalars, each with its byte offset."""
        if self.bits:
            yield start, self
        for offset, member in map(self.member, range(self.count)):
            yield from member.leaves(start + offset)

    @property
    def leaf_count(self) -> int:
        return sum(1 for _ in self.leaves())


_NAMED_TYPES = {
    "ptr": LlvmType("ptr", 64, 8, 8),
    "void": LlvmType("void"),
    **{name: LlvmType("float", 8 * size, size, size) for name, size in (("half", 2), ("float", 4), ("double", 8))},
}


# What a line of LLVM may name: an operand, or the scalars of a constant aggregate. A plain 0 is a zero of any type.
Value = Operand | list["Value"]


def unescaped(text: str) -> bytes:
    return _ESCAPE.sub(lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()), text.encode())


def scalars(value: Value, of: LlvmType) -> list[Value]:
    return value if isinstance(value, list) else [value] * of.leaf_count


class TypeTable:
    """A module's named types, each parsed on first use."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self._definitions = definitions
        self._known = dict(_NAMED_TYPES)

    def __getitem__(self, name: str) -> LlvmType:
        if name not in self._known:
            if name in self._definitions:
                self._known[name] = Tokens(self._definitions[name], self).type()
            elif re.fullmatch(r"i\d+", name):
                size = 1 << ((int(name[1:]) - 1) // 8).bit_length()
                self._known[name] = LlvmType("int", int(name[1:]), size, size)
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
        """Takes the next token if it is this one."""
        if self._rest[-1] != token:
            return False
        self._rest.pop()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise Unsupported("this construct")

    def words(self) -> dict[str, str]:
        """Reads the flags and attributes before a type or value. An `align` comes with its number."""
        found = {}
        while _is_attribute(self.peek()):
            word = self.take()
            found[word] = self.take() if word == "align" else ""
            if self.peek() == "(":
                self._skip_parentheses()
        return found

    def type(self) -> LlvmType:
        token = self.take()
        packed = token == "<" and self.accept("{")
        if token == "{" or packed:
            members = []
            while not self.accept("}"):
                members.append(self.type())
                self.accept(",")
            if packed:
                self.expect(">")
            return _struct(members, packed)
        if token in ("[", "<"):
            count = int(self.take())
            self.expect("x")
            element = self.type()
            self.expect("]" if token == "[" else ">")
            kind = "array" if token == "[" else "vector"
            return LlvmType(kind, size=count * element.size, align=element.align, members=(element,), count=count)
        if token == "ptr" and self.accept("addrspace"):
            self._skip_parentheses()
        return self._types[token]

    def typed_value(self) -> tuple[LlvmType, Value]:
        of = self.type()
        self.words()
        return of, self.value(of)

    def value(self, of: LlvmType) -> Value:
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

    def initial_values(self, of: LlvmType, start: int = 0) -> Iterator[tuple[int, LlvmType, Value | bytes]]:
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
            self._close_aggregate(packed)
        else:
            for (offset, leaf), value in zip(of.leaves(start), scalars(self.value(of), of), strict=True):
                yield offset, leaf, value

    def _aggregate(self, opening: str) -> Value:
        packed = opening == "<" and self.accept("{")
        items: list[Value] = []
        while self.peek() not in ("]", "}", ">"):
            member, item = self.typed_value()
            items += scalars(item, member)
            self.accept(",")
        self._close_aggregate(packed)
        return items

    def _close_aggregate(self, packed: bool) -> None:
        self.take()
        if packed:
            self.expect(">")

    def _skip_parentheses(self) -> None:
        """Passes over a pair of parentheses and all that is in them."""
        self.expect("(")
        while not self.accept(")"):
            if self.peek() == "(":
                self._skip_parentheses()
            else:
                self.take()

    def _expression(self, name: str, of: LlvmType) -> Value:
        while self.take() != "(":
            pass
        if name != "getelementptr":
            _, inner = self.typed_value()
            if self.accept("to"):
                self.type()
            self.expect(")")
            return scalars(inner, of) if name == "splat" else inner
        base, steps = self.element_path()
        self.expect(")")
        offset = sum(index * stride for index, stride in steps if isinstance(index, int))
        if not isinstance(base, Address | int):
            raise Unsupported("this constant address")
        return base + offset if isinstance(base, int) else Address(base.symbol, base.offset + offset)

    def element_path(self) -> tuple[Value, list[tuple[Value, int]]]:
        """Reads the operands of a getelementptr: its pointer, and each index with its stride in bytes."""
        inside = LlvmType("array", members=(self.type(),))
        self.expect(",")
        _, base = self.typed_value()
        steps: list[tuple[Value, int]] = []
        while self.accept(",") and not self.peek().startswith("!"):
            _, index = self.typed_value()
            if inside.kind == "struct" and isinstance(index, int):
                offset, inside = inside.member(index)
                steps.append((offset, 1))
            else:
                inside = inside.members[0]
                steps.append((index, inside.size))
        return base, steps


def _is_attribute(word: str) -> bool:
    return word.replace("_", "").isalpha() and word not in _NAMED_TYPES and word not in _CONSTANT_WORDS


def _struct(members: list[LlvmType], packed: bool) -> LlvmType:
    offsets, end, align = [], 0, 1
    for member in members:
        step = 1 if packed else member.align
        offsets.append(end + -end % step)
        end, align = offsets[-1] + member.size, max(align, step)
    return LlvmType("struct", 0, end + -end % align, align, tuple(members), tuple(offsets), len(members))


def _float_bits(token: str, bits: int) -> int:
    if token.startswith("0xH"):
        return int(token[3:], 16)
    if token.startswith("0x"):  # the bits of a double, whatever the type
        (number,) = struct.unpack("d", struct.pack("Q", int(token, 16)))
    else:
        number = float(token)
    return int.from_bytes(struct.pack(_FLOAT_FORMATS[bits], number), "little")
