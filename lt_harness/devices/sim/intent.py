"""Tells deliberate arithmetic from index arithmetic by its shape. The engine decides the rest as values flow."""

from lt_harness.devices.sim.dataflow import ARITHMETIC, Dataflow, closure
from lt_harness.devices.sim.ir import Instruction
from lt_harness.devices.sim.ir_values import Operand
from lt_harness.devices.sim.layout import Flag

_FLOAT_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv")
_TO_INTEGER = ("fptosi", "fptoui")
_CARRIES = (*ARITHMETIC, "phi", "select", "zext", "sext", "trunc")
_RIGHT_SHIFTS = ("lshr", "ashr")
_COMPILER_MADE = ("extract.trunc", "insert.shift", "bf.")  # in the names of code that packs structs and bit-fields
_SMALLEST_HASH_FACTOR = 31


def _constant(this: Instruction) -> int:
    return next((abs(operand) for operand in this.operands if isinstance(operand, int)), 0)


def _is_odd_and_large(constant: int) -> bool:
    return constant % 2 == 1 and constant >= 2**24


class Intent:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._function = flow, flow.function
        instructions = flow.function.instructions
        self._order = {each: number for number, each in enumerate(instructions)}
        conversions = [each for each in instructions if each.op in _TO_INTEGER]
        self._before_integer = closure(conversions, lambda each: flow.inputs(each) if each.op != "load" else ())
        estimates = self._reached_from(conversions)
        self._multiplied_back = self._reached_from([each for each in estimates if each.op == "mul"], "sdiv", "udiv")
        self._shifted_products = {
            step for each in instructions if each.op == "shl" for step in self._shifted_product(each)
        }
        self._dropped_bits: dict[int, list[Operand]] = {}  # by value number: how far it is shifted right
        for this in instructions:
            source, amount = (*this.operands, 0, 0)[:2]
            if this.op in ("sdiv", "udiv") and isinstance(amount, int) and amount.bit_count() == 1:
                self._dropped_bits.setdefault(flow.value_number(source), []).append(amount.bit_length() - 1)
            elif this.op in _RIGHT_SHIFTS:
                self._dropped_bits.setdefault(flow.value_number(source), []).append(amount)

    def flags(self, this: Instruction) -> Flag:
        flags = Flag(self._flow.sources(this.operands[1] if this.op == "store" else this.result))
        if this.place and this.place.silenced:
            flags |= Flag.SILENCED
        if "nsw" in this.words or this.op in ("sdiv", "srem", "ashr", "sitofp", "fptosi"):
            flags |= Flag.SIGNED
        if this.op in (*ARITHMETIC, "trunc"):
            flags |= Flag.MODULAR if self._works_on_bits(this) else self._hash_flags(this)
        elif this.op in ("urem", "srem") and _is_odd_and_large(_constant(this)):  # the modulus of a generator
            flags |= Flag.DELIBERATE
        elif this.op == "icmp" and this.in_library and any("atomic" in each.words for each in self._flow.inputs(this)):
            flags |= Flag.ATOMIC
        elif this.op == "icmp" and this in self._multiplied_back:
            flags |= Flag.CHECKS_ESTIMATE
        elif "atomic" in this.words or (this.op == "load" and self._precedes_atomic(this)):
            flags |= Flag.ATOMIC
        elif this.detail == "lt_count_unsigned" and self._is_hashed(this):
            flags |= Flag.DELIBERATE
        if self._makes_index(this, flags):
            flags |= Flag.MAKES_INDEX
        return flags

    def short_mask(self, this: Instruction) -> Operand | None:
        """In `offset & ~31u`, the mask as it was meant: in 32 bits, it clears the offset's upper half too."""
        if this.op != "and" or this.type.bits != 64 or this.in_library:
            return None
        value, mask = this.operands
        if self._dropped_bits.get(self._flow.value_number(value), []).count(32):  # the upper half is kept apart
            return None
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

    def _works_on_bits(self, this: Instruction) -> bool:
        """Idioms in which losing bits is the point."""
        if any(word in this.result for word in _COMPILER_MADE):
            return True
        # The library's sums, products and 64-bit values are its caller's numbers, as in a reduction or a std::pair.
        narrows_index = this.op == "trunc" and this.operand_type.bits == 64
        if this.in_library and not (this.op in ("add", "mul") or "nsw" in this.words or narrows_index):
            return True
        dropped, users = self._dropped_bits.get(self._flow.value_number(this.operands[0]), []), self._flow.users(this)
        if this.op == "trunc":
            if self._tests_fit(this):
                return True
            return this.type.bits in dropped or self._is_word(
                self._function.definition(this.operands[0]), this.type.bits
            )
        if this.op == "shl":  # rotating, or isolating a field
            rotates = bool(dropped) and all(each.op in ("or", "xor") for each in users)
            return rotates or all(each.op in _RIGHT_SHIFTS and each.operands[0] == this.result for each in users)
        compared = (set(each.uses()) for each in users if each.op == "icmp" and each.detail[0] == "u")
        return this.op == "add" and "nsw" not in this.words and any(names & set(this.uses()) for names in compared)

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

    def _hash_flags(self, this: Instruction) -> Flag:
        """Sizes and strides are round or small. The constants of hashes and generators are neither."""
        constant = _constant(this)
        if this in self._shifted_products:
            return Flag.HASH_LIKE
        if this.op == "add":
            if "nsw" not in this.words and constant >= 2**28 and constant.bit_count() >= 8 and constant % 1000:
                return Flag.DELIBERATE | Flag.HASH_LIKE
            fed = (self._hash_flags(each) for each in self._flow.inputs(this) if each.op == "mul")
            return Flag.HASH_LIKE if any(flags & Flag.HASH_LIKE for flags in fed) else Flag(0)
        if this.op != "mul":
            return Flag(0)
        if constant % 2 and constant >= _SMALLEST_HASH_FACTOR and not self._divides(this, constant):
            return Flag.HASH_LIKE | (Flag.DELIBERATE if _is_odd_and_large(constant) else 0)
        return Flag.BY_PARAMETER if constant or this.operands[1] in self._function.parameters else Flag(0)

    def _shifted_product(self, shift: Instruction) -> set[Instruction]:
        """The steps of a product with an odd constant that is written as in `(h << 5) + h + c`, if this is one."""
        source, amount = shift.operands
        if not isinstance(amount, int) or amount < _SMALLEST_HASH_FACTOR.bit_length():
            return set()
        steps = closure([shift], lambda each: [user for user in self._flow.users(each) if user.op in ("add", "sub")])
        return steps if any(source in each.operands for each in steps - {shift}) else set()

    def _divides(self, product: Instruction, factor: int) -> bool:
        """Whether the product and the shift that follows it stand for a division."""
        shifts = (each.operands[1] for each in self._flow.users(product) if each.op in _RIGHT_SHIFTS)
        divisors = (
            (1 << shift, (1 << shift) // factor + 1) for shift in shifts if isinstance(shift, int) and 0 < shift < 64
        )
        return any(1 < divisor < factor // 64 and factor == -(-power // divisor) for power, divisor in divisors)

    def _is_hashed(self, count: Instruction) -> bool:
        amount = self._function.definition(count.operands[2])
        steps = closure([amount] if amount else [], lambda each: self._flow.inputs(each) if each.op in _CARRIES else ())
        return any(
            each.type.bits >= 32 and (each.op == "xor" or Flag.DELIBERATE in self._hash_flags(each)) for each in steps
        )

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
