"""Parses TTIR as Triton prints it. Each operation is on one line, and its regions follow in braces."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lt_harness.sim import ir

Shape = tuple[int, ...]

_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_OPERATION = re.compile(r'(?:(%[^=]*?) = )?"?([\w.]+)"?(.*)')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_LOCATION = re.compile(r" loc\((#loc\d*|unknown)\)$")
_TYPE = r"tensor<\S+?(?:, \w+)?>>?(?![>\w])|!tt\.ptr<[^>]*>|\b(?:i|f|bf)\d\w*"
_ARGUMENT = re.compile(rf"(%[\w$.-]+): ({_TYPE})")
_BITS = {"bf16": 16, "f8E4M3FN": 8, "f8E5M2": 8, "f16": 16, "f32": 32, "f64": 64}


class Element(NamedTuple):
    """The type of a scalar, or of each lane of a tile."""

    name: str  # such as "i32", "bf16" or "ptr"
    type: ir.Type
    pointee: "Element | None" = None

    @property
    def is_float(self) -> bool:
        return self.type.kind is ir.TypeKind.FLOAT

    @property
    def size(self) -> int:
        return max(self.type.bits // 8, 1)


class TileType(NamedTuple):
    element: Element
    shape: Shape  # empty for a scalar


@functools.cache
def element(name: str) -> Element:
    if pointer := re.fullmatch(r'!tt\.ptr<(\w+)(?:, (?:\w+|"\w*"))?>', name):
        return Element("ptr", ir.POINTER, element(pointer[1]))
    if name in _BITS:
        return Element(name, ir.Type(ir.TypeKind.FLOAT, _BITS[name]))
    if name in ("i1", "i8", "i16", "i32", "i64"):
        return Element(name, ir.Type(ir.TypeKind.INTEGER, int(name[1:])))
    raise ir.Unsupported(f"the Triton type {name}")


@functools.cache
def tile_type(text: str) -> TileType:
    if tensor := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        return TileType(element(tensor[2]), tuple(map(int, tensor[1].split("x")[:-1])))
    return TileType(element(text), ())


@dataclass
class TtirBlock:
    label: str
    arguments: list[str] = field(default_factory=list)
    operations: list["TtirOperation"] = field(default_factory=list)


@dataclass
class TtirOperation:
    name: str
    results: list[str]
    text: str  # all that follows the name, with empty strings and without the regions
    strings: list[str]
    location: str = ""  # an alias, such as "#loc3"
    ending: str = ""  # the line after its last region, which has its attributes
    regions: list[list[TtirBlock]] = field(default_factory=list)

    @property
    def operands(self) -> list[str]:
        return values_in(self.text)

    @property
    def result_type(self) -> TileType:
        """The last type on the line, which is that of the result wherever the operands do not imply it."""
        return tile_type(re.findall(_TYPE, self.text)[-1])

    @property
    def keyword(self) -> str:
        """The first word, such as a comparison's predicate."""
        return str(re.findall(r"[\w.]+", self.text)[0])

    def numbers(self, attribute: str) -> list[int]:
        """Returns an attribute that is an integer or an array of them."""
        found = re.findall(rf"\b{attribute} = (?:array<i\d+: )?(-?\d+(?:, \d+)*)", self.text)
        return [int(number) for number in found[0].split(", ")]

    def typed_arguments(self) -> list[tuple[str, Element]]:
        """Returns the parameters of a kernel."""
        return [(name, tile_type(text).element) for name, text in _ARGUMENT.findall(self.text)]


class Frame(NamedTuple):
    file: str
    line: int
    column: int


class TtirModule:
    def __init__(self, text: str) -> None:
        self._aliases: dict[str, str] = dict(_ALIAS.findall(text))
        lines = (line.strip() for line in text.split("\n") if line.strip() and not line.startswith("#"))
        module = _read_operation(next(lines), lines)
        functions = module.regions[0][0].operations
        self.functions = {symbol_of(function): function for function in functions}
        self.kernel = next(function for function in functions if function.keyword == "public")

    def frames(self, location: str) -> list[Frame]:
        """Returns the line that an operation came from, and then those that called it."""
        text = self._aliases.get(location, location)
        if file := re.match(rf"{_STRING.pattern}:(\d+):(\d+)", text):
            return [Frame(_unescaped(file[1]), int(file[2]), int(file[3]))]
        inner = re.findall(r"#loc\d*", _STRING.sub("", text))
        if not text.startswith("callsite"):
            inner = inner[:1]
        return [frame for alias in inner for frame in self.frames(alias)]


def values_in(text: str) -> list[str]:
    return _VALUE.findall(text)


def symbol_of(operation: TtirOperation) -> str:
    """Returns the name of the function that this operation defines or calls."""
    name: str = re.findall(r"@([^\s(]+)", operation.text)[0]
    return operation.strings[0] if name == '""' else name


def _read_operation(line: str, lines: Iterator[str]) -> TtirOperation:
    parts = _OPERATION.match(line)
    assert parts, line
    results = []
    for name, count in re.findall(r"(%[\w$.-]+)(?::(\d+))?", parts[1] or ""):
        results += [f"{name}#{number}" for number in range(int(count))] if count else [name]
    strings = [_unescaped(string) for string in _STRING.findall(parts[3])]
    operation = TtirOperation(parts[2], results, _STRING.sub('""', parts[3]), strings)
    while line.endswith("{"):
        blocks, line = _read_region(lines)
        operation.regions.append(blocks)
        operation.ending = line
    if location := _LOCATION.search(line):
        operation.location = location[1]
    operation.text = _LOCATION.sub("", operation.text)
    return operation


def _read_region(lines: Iterator[str]) -> tuple[list[TtirBlock], str]:
    """Returns its blocks, and the line that closes it."""
    blocks: list[TtirBlock] = []
    while not (line := next(lines)).startswith("}"):
        if label := re.match(r"\^\w+", line):
            blocks.append(TtirBlock(label[0], values_in(_STRING.sub("", line))))
            continue
        if not blocks:
            blocks.append(TtirBlock("^entry"))
        blocks[-1].operations.append(_read_operation(line, lines))
    return blocks or [TtirBlock("^entry")], line


def _unescaped(string: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1]

    return re.sub(rb"\\([0-9A-F]{2}|.)", byte, string.encode()).decode(errors="surrogateescape")
