"""Where values come from and what they are for, as far as the code alone can tell."""

from collections.abc import Callable, Iterable, Iterator

from lt_harness.devices.sim.ir import Function, Instruction
from lt_harness.devices.sim.ir_values import Address, Operand
from lt_harness.devices.sim.layout import Flag

ANYWHERE = "?"  # the base of a pointer that was itself loaded
ARITHMETIC = ("add", "sub", "mul", "shl")
FLOAT_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv")
_PASS_THROUGH = ("phi", "select", "zext", "sext", "trunc")
_COMPILER_MADE = ("extract.trunc", "insert.shift", "bf.")  # in the names of code that packs structs and bit-fields


def accesses(instruction: Instruction) -> Iterator[tuple[Operand, bool]]:
    """The pointers that it goes through, each with whether it writes."""
    if instruction.op in ("load", "store"):
        yield instruction.operands[0], instruction.op == "store"
    elif instruction.detail.startswith("llvm.mem"):
        yield instruction.operands[0], True
        if not instruction.detail.startswith("llvm.memset"):
            yield instruction.operands[1], False


def closure(
    start: Iterable[Instruction], neighbours: Callable[[Instruction], Iterable[Instruction]]
) -> set[Instruction]:
    pending = list(start)
    seen = set(pending)
    while pending:
        fresh = set(neighbours(pending.pop())) - seen
        seen |= fresh
        pending += fresh
    return seen


class Dataflow:
    def __init__(self, function: Function) -> None:
        self.function = function
        self._bases: dict[str, frozenset[str]] = {}
        self._sources = dict.fromkeys(function.parameters, Flag.FROM_POSITION.value)
        self._stored: dict[str, int] = {}  # the sources of what is put into each array of the kernel's own
        while any([self._spread(instruction) for instruction in function.instructions]):  # noqa: C419 (no short cut)
            pass
        leads_to_integer = (each for each in function.instructions if each.op in ("fptosi", "fptoui"))
        self._before_integer = closure(leads_to_integer, lambda each: self.inputs(each) if each.op != "load" else ())

    def inputs(self, instruction: Instruction) -> Iterator[Instruction]:
        return filter(None, map(self.function.definition, instruction.uses()))

    def users(self, instruction: Instruction) -> list[Instruction]:
        return self.function.users.get(instruction.result, [])

    def bases(self, pointer: Operand) -> frozenset[str]:
        """The parameters, variables and local arrays that it may point into."""
        if not isinstance(pointer, str):
            return frozenset([pointer.variable] if isinstance(pointer, Address) else [])
        if pointer not in self._bases:
            start = self.function.definition(pointer)
            chain = closure([start] if start else [], self._pointer_inputs)
            ends = {each.result if each.op == "alloca" else ANYWHERE for each in chain if not self._pointers(each)}
            for operand in (operand for each in chain for operand in self._pointers(each)):
                ends |= self.bases(operand) if not self.function.definition(operand) else set()
            self._bases[pointer] = frozenset(ends if start else [pointer])
        return self._bases[pointer]

    def is_buffer(self, base: str) -> bool:
        return base in self.function.parameters and base not in self.function.by_value

    def sources(self, operand: Operand) -> int:
        return self._sources.get(operand, 0) if isinstance(operand, str) else 0

    def address_is_from_data(self, pointer: Operand) -> bool:
        return bool(self.sources(pointer) & Flag.FROM_DATA)

    def flags(self, this: Instruction) -> Flag:
        flags = Flag(self.sources(this.operands[1] if this.op == "store" else this.result))
        if this.place and this.place.silenced:
            flags |= Flag.SILENCED
        if "nsw" in this.words or this.op in ("sdiv", "srem", "ashr", "sitofp", "fptosi"):
            flags |= Flag.SIGNED
        if this.op in (*ARITHMETIC, "trunc"):
            flags |= Flag.MODULAR if this.in_library or self._works_on_bits(this) else self._hash_flags(this)
        elif "atomic" in this.words or (this.op == "load" and self._precedes_atomic(this)):
            flags |= Flag.ATOMIC
        if self._makes_index(this, flags):
            flags |= Flag.MAKES_INDEX
        return flags

    def _pointers(self, this: Instruction) -> list[Operand]:
        return {"offset": this.operands[:1], "phi": this.operands, "select": this.operands[1:]}.get(this.op, [])

    def _pointer_inputs(self, this: Instruction) -> Iterator[Instruction]:
        return filter(None, map(self.function.definition, self._pointers(this)))

    def _spread(self, this: Instruction) -> bool:
        found = 0
        touched = list(accesses(this))
        for operand in this.operands[len(touched) : 2 if this.detail.startswith("lt_shuffle") else None]:
            found |= self.sources(operand)
        if this.detail == "lt_coordinate" or (this.op == "add" and self._counts(this)):
            found |= Flag.FROM_POSITION.value
        for base in (base for pointer, writes in touched if not writes for base in self.bases(pointer)):
            is_outside = base == ANYWHERE or self.is_buffer(base)
            found |= Flag.FROM_DATA.value if is_outside else self._stored.get(base, 0) | self._sources.get(base, 0)
        table, targets = (
            (self._sources, [this.result]) if this.result else (self._stored, touched and self.bases(touched[0][0]))
        )
        grown = [target for target in targets if found & ~table.get(str(target), 0)]
        table.update({str(target): table.get(str(target), 0) | found for target in grown})
        return bool(grown)

    def _counts(self, add: Instruction) -> bool:
        first = self.function.definition(add.operands[0])
        return first is not None and first.op == "phi" and isinstance(add.operands[1], int)

    def _works_on_bits(self, this: Instruction) -> bool:
        """Idioms in which losing bits is the point."""
        if any(word in this.result for word in _COMPILER_MADE):
            return True
        source = this.operands[0]
        siblings = self.function.users.get(source, []) if isinstance(source, str) else []
        shifts_right = [
            each.operands[1] for each in siblings if each.op in ("lshr", "ashr") and each.operands[0] == source
        ]
        if this.op == "trunc":  # splitting into words
            made_by = self.function.definition(source)
            amount = made_by.operands[1] if made_by and made_by.op in ("and", "lshr", "ashr") else None
            is_word = (
                made_by is not None
                and isinstance(amount, int)
                and (0 <= amount < 1 << this.type.bits if made_by.op == "and" else amount % this.type.bits == 0)
            )
            return is_word or this.type.bits in shifts_right
        users = self.users(this)
        if this.op == "shl":  # rotating, or isolating a field
            rotates = bool(shifts_right) and all(each.op in ("or", "xor") for each in users)
            return rotates or all(each.op in ("lshr", "ashr") and each.operands[0] == this.result for each in users)
        tests_carry = (
            each.op == "icmp" and each.detail[0] == "u" and set(each.uses()) & set(this.uses()) for each in users
        )
        return this.op == "add" and "nsw" not in this.words and any(tests_carry)

    def _hash_flags(self, this: Instruction) -> Flag:
        constants = [operand % (1 << this.type.bits) for operand in this.operands if isinstance(operand, int)]
        if this.op in ("mul", "add") and any(_looks_random(constant, this) for constant in constants):
            return Flag.DELIBERATE | Flag.HASH_LIKE
        if this.op == "add":
            fed = (self._hash_flags(each) for each in self.inputs(this) if each.op == "mul")
            return Flag.HASH_LIKE if any(flags & Flag.HASH_LIKE for flags in fed) else Flag(0)
        if this.op == "mul" and any(
            constant % 2 and 31 <= constant < 1 << (this.type.bits - 1) for constant in constants
        ):
            return Flag.HASH_LIKE
        return Flag.BY_PARAMETER if this.op == "mul" and this.operands[1] in self.function.parameters else Flag(0)

    def _precedes_atomic(self, load: Instruction) -> bool:
        """A peek before an atomic update of the same place, as in a compare-and-swap loop."""
        if not any(base.startswith("@") for base in self.bases(load.operands[0])):
            return False
        later = self.function.instructions[self.function.instructions.index(load) :]
        for each in later:
            if each.detail == "lt_barrier":
                break
            if "atomic" in each.words and self._same_value(each.operands[0], load.operands[0]):
                return True
        return False

    def _same_value(self, first: Operand, second: Operand) -> bool:
        one, other = self.function.definition(first), self.function.definition(second)
        if first == second or not one or not other:
            return first == second
        alike = (one.op, one.amounts) == (other.op, other.amounts) and one.op in ("offset", "sext", "zext")
        return alike and all(map(self._same_value, one.operands, other.operands))

    def _makes_index(self, this: Instruction, flags: Flag) -> bool:
        if this.op in FLOAT_ARITHMETIC:
            return this in self._before_integer and not flags & Flag.FROM_DATA
        if this.op != "sub" or flags & (Flag.SIGNED | Flag.MODULAR):
            return False
        carries = (*ARITHMETIC, *_PASS_THROUGH)
        reached = closure(
            [this], lambda each: self.users(each) if each.op in carries or "llvm.um" in each.detail else ()
        )
        bounds_loop = (each.op == "icmp" and any(used.op == "phi" for used in self.inputs(each)) for each in reached)
        return any(bounds_loop) or any(each.op == "offset" for each in reached)


def _looks_random(constant: int, this: Instruction) -> bool:
    """Sizes and strides are round or small. The constants of hashes and generators are neither."""
    magnitude = min(constant, (1 << this.type.bits) - constant)
    if this.op == "add":
        return "nsw" not in this.words and magnitude >= 2**28 and magnitude.bit_count() >= 8 and magnitude % 1000 != 0
    return magnitude >= 2**20 and magnitude % 2 == 1
