"""One PTX instruction as it is lowered: its modifiers, and the reading and writing of its operands."""

import re
import struct
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.parsing import TYPES, PtxType, Statement
from lt_harness.sim.cuda.ptx.special_registers import special_register
from lt_harness.sim.cuda.splicing import Splicer, TypedValue
from lt_harness.sim.ir import Operation, Unsupported

_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9]\d*)U?")
_FLOAT_BITS = re.compile(r"0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ADDRESS = re.compile(r"\[([^-+]+)((?:[-+]+[^-+]+)*)\]")
_SINK = "_"


class Step:
    def __init__(self, code: Splicer, statement: Statement, name: str, registers: dict[str, TypedValue]) -> None:
        self.code = code
        self.name = name  # the opcode without modifiers and types
        self.opcode = statement.opcode
        self.operands = statement.operands
        self.registers = registers
        suffixes = statement.opcode.removeprefix(name).split(".")[1:]
        self.suffixes = suffixes
        self.types = [TYPES[suffix] for suffix in suffixes if suffix in TYPES]
        self.modifiers = [suffix for suffix in suffixes if suffix not in TYPES]

    @property
    def type(self) -> PtxType:
        """Returns the first of its types, which is the result's."""
        if not self.types:
            raise self.unsupported()
        return self.types[0]

    def unsupported(self) -> Unsupported:
        return Unsupported(f"the PTX instruction {self.opcode}")

    def has(self, *modifiers: str) -> bool:
        return any(modifier in self.modifiers for modifier in modifiers)

    def choice(self, among: Collection[str]) -> str:
        """Returns the first of its modifiers that is among these, or else an empty string."""
        return next((modifier for modifier in self.modifiers if modifier in among), "")

    def operand(self, number: int) -> str:
        if number >= len(self.operands):
            raise Unsupported(f"the PTX instruction {self.opcode} with {len(self.operands)} operands")
        return self.operands[number]

    def members(self, number: int) -> list[str]:
        """Returns the parts of a vector such as `{a, b}` or of a pair of results `d|p`."""
        return re.split("[,|]", self.operand(number).strip("{}"))

    def read(self, number: int, of: PtxType | None = None) -> TypedValue:
        return self.value(self.operand(number).strip("{}"), of or self.type)

    def sources(self, count: int) -> list[TypedValue]:
        """Reads the operands that follow the result, each in the instruction's type."""
        return [self.read(number) for number in range(1, count + 1)]

    def word(self, number: int) -> TypedValue:
        return self.read(number, TYPES["u32"])

    def constant(self, number: int) -> int:
        constant = self.word(number).constant
        if constant is None:
            raise Unsupported(f"the PTX instruction {self.opcode} with a variable in place of a constant")
        return constant

    def value(self, text: str, of: PtxType) -> TypedValue:
        if text.startswith("!"):
            return ~self.value(text[1:], of)
        word = self.registers.get(text) or self._literal(text, of) or special_register(self.code, text)
        return word.resized(of.whole.bits, signed=of.signed).seen_as(of.whole)

    def write(self, word: TypedValue, number: int = 0) -> None:
        self.assign(self.members(number)[0], word)

    def write_all(self, words: Sequence[TypedValue]) -> None:
        """Writes the members of the result. Words for which it has none are dropped."""
        for name, word in zip(self.members(0), words, strict=False):
            self.assign(name, word)

    def assign(self, name: str, word: TypedValue) -> None:
        if name == _SINK:
            return
        of = self.register_type(name)
        signed = bool(self.types) and self.type.signed
        self.registers[name] = word.resized(of.bits, signed=signed).seen_as(of)

    def register_type(self, name: str) -> ir.Type:
        if name not in self.registers:
            raise Unsupported(f"the PTX register {name}, which this `asm` does not declare")
        return self.registers[name].type

    def raw_address(self, number: int) -> tuple[TypedValue, int]:
        """Reads `[base + offset]` as it stands, in whichever space."""
        found = _ADDRESS.fullmatch(self.operand(number))
        if not found or found[1] not in self.registers:
            raise Unsupported(f"the PTX address {self.operand(number)}")
        offset = 0
        for signs, text in re.findall(r"([-+]+)([^-+]+)", found[2]):
            term = self.value(text, TYPES["s64"]).value
            if not isinstance(term, int):
                raise Unsupported(f"the PTX address {self.operand(number)}")
            offset += -term if signs.count("-") % 2 else term
        return self.registers[found[1]], offset

    def address(self, number: int, *, is_shared: bool) -> TypedValue:
        base, offset = self.raw_address(number)
        return self.code.offset(shared_pointer(base) if is_shared else base.seen_as(ir.POINTER), offset)

    def _literal(self, text: str, of: PtxType) -> TypedValue | None:
        if found := _FLOAT_BITS.fullmatch(text):
            digits = found[1] or found[2]
            if not of.is_float or 4 * len(digits) == of.whole.bits:
                return self.code.constant(int(digits, 16), of.whole)
            (number,) = struct.unpack(">f" if found[1] else ">d", bytes.fromhex(digits))
            return self.code.real(number, of.scalar)
        if of.is_float and of.small_float is None and _DECIMAL.fullmatch(text):
            return self.code.real(float(text), of.scalar)
        if found := _INTEGER.fullmatch(text):
            is_octal = found[2].isdigit() and found[2].startswith("0")
            return self.code.constant(int(found[1] + found[2], 8 if is_octal else 0), of.whole)
        return None


def shared_pointer(address: TypedValue) -> TypedValue:
    """Turns an address within shared memory into one that loads and stores take."""
    return address.converted(Operation.FROM_SHARED, ir.POINTER, is_users=True)


class LoweringRule(NamedTuple):
    """How to lower the instructions of one name. A modifier that the pattern does not match is unsupported."""

    lower: Callable[[Step], None]
    modifiers: str = ""


def unmodelled(step: Step) -> None:
    """Serves an instruction that only computes, and whose results sim does not work out."""
    zeros = [step.code.constant(0, step.register_type(name)) for name in step.members(0)]
    step.write_all([step.code.unknown(zero, f"the PTX instruction {step.opcode}") for zero in zeros])
