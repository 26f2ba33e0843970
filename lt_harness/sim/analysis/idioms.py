"""What the code around each instruction shows about it. Nothing here asks whether a constant looks like a hash."""

from lt_harness.sim.analysis.dataflow import ARITHMETIC, Dataflow, closure
from lt_harness.sim.cuda.reader import Instruction
from lt_harness.sim.cuda.tokens import Operand
from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.program import Trait

_FLOAT_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv")
_TO_INTEGER = ("fptosi", "fptoui")
_CARRIES = (*ARITHMETIC, "phi", "select", "zext", "sext", "trunc")
_RIGHT_SHIFTS = ("lshr", "ashr")
_COMPILER_MADE = ("extract.trunc", "insert.shift", "bf.")  # in the names of code that packs structs and bit-fields
_CASTS = ("zext", "sext", "trunc")
_ANY_IDIOM = Trait.IDIOM_FOR_OUTPUT | Trait.IDIOM_FOR_BRANCH | Trait.IDIOM_FOR_FLOAT
_IDIOM_SINKS = {
    "store": Trait.IDIOM_FOR_OUTPUT,
    "icmp": Trait.IDIOM_FOR_BRANCH,
    "sitofp": Trait.IDIOM_FOR_FLOAT,
    "uitofp": Trait.IDIOM_FOR_FLOAT,
}


class Intent:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._function = flow, flow.function
        instructions = flow.function.instructions
        self._order = {each: number for number, each in enumerate(instructions)}
        conversions = [each for each in instructions if each.op in _TO_INTEGER]
        self._before_integer = closure(conversions, lambda each: flow.inputs(each) if each.op != "load" else ())
        estimates = self._reached_from(conversions)
        self._multiplied_back = self._reached_from([each for each in estimates if each.op == "mul"], "sdiv", "udiv")
        self._positions = closure(filter(flow.is_position, instructions), flow.users)
        self._right_shifts: dict[int, list[tuple[Operand, Instruction]]] = {}  # by value number: how far, and where
        for this in instructions:
            source, amount = (*this.operands, 0, 0)[:2]
            if this.op in ("sdiv", "udiv") and isinstance(amount, int) and amount.bit_count() == 1:
                self._right_shifts.setdefault(flow.value_number(source), []).append((amount.bit_length() - 1, this))
            elif this.op in _RIGHT_SHIFTS:
                self._right_shifts.setdefault(flow.value_number(source), []).append((amount, this))

    def flags(self, this: Instruction) -> Flag:
        flags = Flag(self._flow.sources(this.operands[1] if this.op == "store" else this.result))
        if this.place and this.place.silenced:
            flags |= Flag.SILENCED
        if "nsw" in this.words or this.op in ("sdiv", "srem", "ashr", "sitofp", "fptosi"):
            flags |= Flag.SIGNED
        if "nsw" in this.words:
            flags |= Flag.UNDEFINED_OVERFLOW
        if this.op in (*ARITHMETIC, "trunc") and self._is_not_the_users(this):
            flags |= Flag.MODULAR
        elif this.op == "icmp" and this.in_library and any("atomic" in each.words for each in self._flow.inputs(this)):
            flags |= Flag.ATOMIC
        elif this.op == "icmp" and this in self._multiplied_back:
            flags |= Flag.CHECKS_ESTIMATE
        elif "atomic" in this.words or (this.op == "load" and self._precedes_atomic(this)):
            flags |= Flag.ATOMIC
        elif this.detail == "lt_count_unsigned" and self._adds_mixed_bits(this):
            flags |= Flag.ADDS_MIXED_BITS
        if self._makes_index(this, flags):
            flags |= Flag.MAKES_INDEX
        return flags

    def traits(self, this: Instruction) -> Trait:
        traits = self._idiom(this)
        sources = [self._flow.sources(operand) for operand in this.operands]
        if this.op == "add" and all(each & Flag.FROM_DATA for each in sources):
            traits |= Trait.SUMS_DATA
        if this.op == "mul" and not any(each & Flag.FROM_DATA for each in sources):
            factors = map(self._function.definition, this.operands)
            traits |= Trait.MULTIPLIES_POSITIONS if self._positions.issuperset(factors) else Trait.NONE
        return traits

    def short_mask(self, this: Instruction) -> Operand | None:
        """In `offset & ~31u`, the mask as it was meant: in 32 bits, it clears the offset's upper half too."""
        if this.op != "and" or this.type.bits != 64 or this.in_library:
            return None
        mask = this.operands[1]
        if isinstance(mask, int):
            return mask - 2**32 if 1 < 2**32 - mask <= 2**24 and (2**32 - mask).bit_count() == 1 else None
        widened = self._function.definition(mask)
        narrow = self._function.definition(widened.operands[0]) if widened and widened.op == "zext" else None
        is_complement = narrow and narrow.op == "xor" and narrow.type.bits == 32 and narrow.operands[1] == -1
        return narrow.result if narrow and is_complement else None

    def _reached_from(self, start: list[Instruction], *also_through: str) -> set[Instruction]:
        through = (*_CARRIES, *_TO_INTEGER, *also_through)
        return closure(
            start, lambda each: self._flow.users(each) if each.op in through or "llvm.um" in each.detail else ()
        )

    @staticmethod
    def _is_not_the_users(this: Instruction) -> bool:
        if any(word in this.result for word in _COMPILER_MADE):
            return True
        # The library's sums, products and 64-bit values are its caller's numbers, as in a reduction or a std::pair.
        narrows_index = this.op == "trunc" and this.operand_type.bits == 64
        return this.in_library and not (this.op in ("add", "mul") or "nsw" in this.words or narrows_index)

    def _idiom(self, this: Instruction) -> Trait:
        """Recognises the idioms in which losing bits is the point, by their other half."""
        if this.op not in ("trunc", "and", "shl", "add"):
            return Trait.NONE
        shifts = self._right_shifts.get(self._flow.value_number(this.operands[0]), [])
        users = self._flow.users(this)
        if this.op == "shl":
            rotates = bool(shifts) and all(each.op in ("or", "xor") for each in users)
            isolates_field = all(each.op in _RIGHT_SHIFTS and each.operands[0] == this.result for each in users)
            return _ANY_IDIOM if rotates or (isolates_field and self._is_from_data(this)) else Trait.NONE
        if this.op == "add":
            compared = (set(each.uses()) for each in users if each.op == "icmp" and each.detail[0] == "u")
            tests_carry = "nsw" not in this.words and any(names & set(this.uses()) for names in compared)
            return _ANY_IDIOM if tests_carry else Trait.NONE
        kept_bits = this.type.bits if this.op == "trunc" else 32
        if this.op == "trunc" and self._is_word(self._function.definition(this.operands[0]), kept_bits):
            return _ANY_IDIOM
        traits = Trait.IDIOM_FOR_BRANCH if self._tests_fit(this) else Trait.NONE
        # A low word may go wherever its high word goes.
        high_words = [shift for amount, shift in shifts if amount == kept_bits]
        for each in closure(high_words, self._users_of_the_same_word):
            traits |= _IDIOM_SINKS.get(each.op, Trait.NONE)
        return traits

    def _users_of_the_same_word(self, this: Instruction) -> list[Instruction]:
        passes_on = this.op in (*_CASTS, *_RIGHT_SHIFTS, "sdiv", "udiv", "phi", "select", "and", "call")
        return self._flow.users(this) if passes_on else []

    def _is_from_data(self, this: Instruction) -> bool:
        return bool(self._flow.sources(this.result) & Flag.FROM_DATA)

    def _tests_fit(self, narrowed: Instruction) -> bool:
        """As in `int(x) == x`."""
        widened = (each for each in self._flow.users(narrowed) if each.op in ("sext", "zext"))
        tests = (test for each in widened for test in self._flow.users(each) if test.detail in ("eq", "ne"))
        source = self._flow.value_number(narrowed.operands[0])
        return any(source in map(self._flow.value_number, test.operands) for test in tests)

    @staticmethod
    def _is_word(value: Instruction | None, bits: int) -> bool:
        """One of the words that a wider value is split into."""
        if value is None or value.op not in ("and", "urem", "srem", *_RIGHT_SHIFTS):
            return False
        amount = value.operands[1]
        if not isinstance(amount, int):
            return value.op in _RIGHT_SHIFTS and bits <= 16
        return amount % bits == 0 if value.op in _RIGHT_SHIFTS else 0 <= amount <= 1 << bits

    def _adds_mixed_bits(self, count: Instruction) -> bool:
        amount = self._function.definition(count.operands[2])
        steps = closure([amount] if amount else [], lambda each: self._flow.inputs(each) if each.op in _CARRIES else ())
        return any(each.type.bits >= 32 and each.op == "xor" for each in steps)

    def _precedes_atomic(self, load: Instruction) -> bool:
        """A peek before an atomic update of the same place, as in a compare-and-swap loop."""
        if not self._flow.is_shared(load.operands[0]):
            return False
        address = self._flow.value_number(load.operands[0])
        for each in self._function.instructions[self._order[load] :]:
            if each.detail == "lt_barrier":
                break
            if "atomic" in each.words and self._flow.value_number(each.operands[0]) == address:
                return True
        return False

    def _makes_index(self, this: Instruction, flags: Flag) -> bool:
        if this.op in _FLOAT_ARITHMETIC:
            return this in self._before_integer and not flags & Flag.FROM_DATA
        if this.detail.startswith("lt_count"):  # whether the kernel takes the old value
            old = self._function.definition(this.operands[1])
            return not all(each.in_library for each in closure([old] if old else [], self._flow.users))
        if this.op == "fptrunc":
            return not flags & Flag.FROM_DATA and any(
                each.op in ("sitofp", "uitofp") for each in self._flow.inputs(this)
            )
        if this.op != "sub" or flags & (Flag.SIGNED | Flag.MODULAR):
            return False
        return any(
            each.op == "offset" or (each.op == "icmp" and any(used.op == "phi" for used in self._flow.inputs(each)))
            for each in self._reached_from([this])
        )
