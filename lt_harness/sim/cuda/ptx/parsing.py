"""Splits the text of an `asm` statement into PTX's statements, and names PTX's types."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from lt_harness.model.cpp_text import COMMENT
from lt_harness.sim import ir
from lt_harness.sim.cuda.splicing import integer_type
from lt_harness.sim.engine.layout import SmallFloat
from lt_harness.sim.ir import Unsupported

_COMMENT = re.compile(COMMENT)
_PIECE = re.compile(
    r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$%]+)\s*:(?!:)|(?P<statement>[^;]*);|(?P<rest>\S.*))", re.DOTALL
)
_STATEMENT = re.compile(
    r"(?:@\s*(?P<guard>!?\s*[\w$%]+)\s+)?(?P<opcode>[\w:]+(?:\s*\.[\w:]+)*)(?P<operands>.*)", re.DOTALL
)
_DECLARATION = re.compile(r"\.reg\s*\.(\w+)\s+([^.]+)")
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|[^,{\[])+")
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")
_MOST_REGISTERS = 4096  # of one declaration


class PtxType(NamedTuple):
    scalar: ir.Type
    signed: bool = False
    packed: int = 1  # how many scalars one register holds
    small_float: SmallFloat | None = None

    @property
    def is_float(self) -> bool:
        return self.scalar.kind is ir.TypeKind.FLOAT

    @property
    def whole(self) -> ir.Type:
        """Returns the type of a register that holds it."""
        return self.scalar if self.packed == 1 else integer_type(self.scalar.bits * self.packed)


_FLOAT8 = ir.Type(ir.TypeKind.FLOAT, 8)
_SMALL_FLOATS = {
    "f16": PtxType(ir.FLOAT16, small_float=SmallFloat.HALF),
    "bf16": PtxType(ir.FLOAT16, small_float=SmallFloat.BFLOAT),
    "e4m3": PtxType(_FLOAT8, small_float=SmallFloat.E4M3),
    "e5m2": PtxType(_FLOAT8, small_float=SmallFloat.E5M2),
}
TYPES = {
    "pred": PtxType(ir.BOOL),
    **{f"{kind}{bits}": PtxType(integer_type(bits), kind == "s") for kind in "bus" for bits in (8, 16, 32, 64)},
    **{name: PtxType(ir.FLOAT32) for name in ("f32", "tf32")},
    "f64": PtxType(ir.FLOAT64),
    **_SMALL_FLOATS,
    **{f"{name}x2": of._replace(packed=2) for name, of in _SMALL_FLOATS.items()},
}


@dataclass(frozen=True)
class Statement:
    opcode: str  # with its modifiers, as in "ld.global.u32"
    operands: tuple[str, ...] = ()
    guard: str = ""  # the predicate under which it runs, after a "!" if it must be false


class Label(NamedTuple):
    name: str


@dataclass
class Listing:
    """The registers of an inner scope get names of their own, so the listing has only one scope."""

    registers: dict[str, ir.Type] = field(default_factory=dict)
    lines: list[Statement | Label] = field(default_factory=list)


def parse(text: str) -> Listing:
    listing = Listing()
    scopes: list[dict[str, str]] = [{}]

    def renamed(operands: str) -> str:
        names = {name: unique for scope in scopes for name, unique in scope.items()}
        return _NAME.sub(lambda found: names.get(found[0], found[0]), "".join(operands.split()))

    for piece in _PIECE.finditer(_COMMENT.sub(" ", text)):
        source = (piece["statement"] or piece["rest"] or "").strip()
        if piece["brace"] == "{":
            scopes.append({})
        elif piece["brace"]:
            scopes = scopes[:-1] or [{}]  # another `asm` may have opened it
        elif piece["label"]:
            listing.lines.append(Label(piece["label"]))
        elif (declaration := _DECLARATION.fullmatch(source)) and declaration[1] in TYPES:
            for name in _declared_names(declaration[2]):
                unique = scopes[-1][name] = f"{name}${len(listing.registers)}"
                listing.registers[unique] = TYPES[declaration[1]].whole
        elif statement := _STATEMENT.fullmatch(source):
            operands = tuple(_OPERAND.findall(renamed(statement["operands"])))
            opcode = "".join(statement["opcode"].split())
            listing.lines.append(Statement(opcode, operands, renamed(statement["guard"] or "")))
        elif source and not source.startswith(".pragma"):
            raise Unsupported(f"the PTX `{' '.join(source.split())[:60]}`")
    return listing


def _declared_names(text: str) -> list[str]:
    """Reads a list such as `a, r<2>`, which declares a, r0 and r1."""
    names = []
    for entry in "".join(text.split()).split(","):
        if series := re.fullmatch(r"(.+)<(\d+)>", entry):
            names += [f"{series[1]}{number}" for number in range(min(int(series[2]), _MOST_REGISTERS))]
        else:
            names.append(entry)
    return names
