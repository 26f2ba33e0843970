"""What the code around each instruction shows about it. Nothing here knows any particular hash's constants."""

from lt_harness.sim.analysis.dataflow import ARITHMETIC, INTEGER_CASTS, Dataflow, accesses, closure
from lt_harness.sim.analysis.generators import seeds_generator
from lt_harness.sim.analysis.signals import access_flags
from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.ir import Instruction, Operand, Operation, Overflow, Predicate, TypeKind
from lt_harness.sim.program import Trait

_EXTREMES = (Operation.MINIMUM, Operation.MAXIMUM)
_FLOAT_ARITHMETIC = (Operation.FLOAT_ADD, Operation.FLOAT_SUBTRACT, Operation.FLOAT_MULTIPLY, Operation.FLOAT_DIVIDE)
_EQUALITIES = (Predicate.EQUAL, Predicate.NOT_EQUAL)
# The engine has a signed and an unsigned form of each of these, so it needs no flag for them.
_SIGN_IS_IN_THE_OPCODE = (Operation.EXTEND, Operation.COMPARE, *_EXTREMES)
# After one of these, a number is still a number rather than a pattern of bits.
_KEEPS_A_NUMBER = (*ARITHMETIC, *INTEGER_CASTS, Operation.PHI, Operation.SELECT, Operation.REARRANGE)
# After one of these, the high word of a value still stands apart from the low one.
_KEEPS_A_WORD = (
    *INTEGER_CASTS,
    *_EXTREMES,
    Operation.REARRANGE,
    *(Operation.SHIFT_RIGHT, Operation.DIVIDE, Operation.AND, Operation.PHI, Operation.SELECT, Operation.MOVE),
    *(Operation.MULTIPLY_HIGH, Operation.POP_COUNT, Operation.LEADING_ZEROS, Operation.TRAILING_ZEROS),
    *(Operation.REVERSE_BITS, Operation.MATH, Operation.COUNT, Operation.SHUFFLE, Operation.BALLOT, Operation.BARRIER),
)
_KEEPS_A_TERM = (Operation.ADD, Operation.EXTEND, Operation.REARRANGE)
_ANY_IDIOM = Trait.IDIOM_FOR_OUTPUT | Trait.IDIOM_FOR_BRANCH | Trait.IDIOM_FOR_FLOAT
_IDIOM_SINKS = {
    Operation.STORE: Trait.IDIOM_FOR_OUTPUT,
    Operation.COMPARE: Trait.IDIOM_FOR_BRANCH,
    Operation.TO_FLOAT: Trait.IDIOM_FOR_FLOAT,
}
_LARGEST_START = 2**24
_LARGEST_FACTOR = 2**16
_LARGEST_ALIGNMENT = 2**24


class Idioms:
    """Gives each instruction its flags, for the engine, and its traits, for the rules in excuses.py."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._function = flow.function
        instructions = flow.function.instructions
        self._order = {instruction: number for number, instruction in enumerate(instructions)}
        self._positions = closure(filter(flow.is_position, instructions), flow.users)
        self._has_atomics = any(instruction.atomic for instruction in instructions)

        conversions = [instruction for instruction in instructions if instruction.op is Operation.TO_INTEGER]
        self._leads_to_integer = closure(conversions, self._producers_in_registers)
        products = [user for user in self._numbers_made_from(conversions) if user.op is Operation.MULTIPLY]
        self._multiplied_back = self._numbers_made_from(products, Operation.DIVIDE)
        self._only_data = _only_data(flow) if any(instruction.lanes for instruction in instructions) else set()

        # The distance and the instruction of each shift to the right, by the value number of what it shifts.
        self._right_shifts: dict[int, list[tuple[Operand, Instruction]]] = {}
        for instruction in instructions:
            distance = _right_shift_distance(instruction)
            if distance is not None:
                shifted = flow.value_number(instruction.operands[0])
                self._right_shifts.setdefault(shifted, []).append((distance, instruction))

    def flags(self, instruction: Instruction) -> Flag:
        value = instruction.operands[1] if instruction.op is Operation.STORE else instruction.result
        if instruction.op is Operation.PROMISE:
            value = instruction.operands[0]
        flags = Flag(self._flow.taint(value)) | access_flags(self._flow, instruction)
        if instruction.place and instruction.place.silenced:
            flags |= Flag.SILENCED
        if instruction.signed and instruction.op not in _SIGN_IS_IN_THE_OPCODE:
            flags |= Flag.SIGNED
        if instruction.overflow is Overflow.UNDEFINED:
            flags |= Flag.UNDEFINED_OVERFLOW
        if is_not_the_users(instruction):
            flags |= Flag.MODULAR
        if self._is_part_of_atomic(instruction):
            flags |= Flag.ATOMIC
        elif instruction.op is Operation.COMPARE and instruction in self._multiplied_back:
            flags |= Flag.CHECKS_ESTIMATE
        if self._adds_mixed_bits(instruction):
            flags |= Flag.ADDS_MIXED_BITS
        if self._makes_index(instruction):
            flags |= Flag.MAKES_INDEX
        if instruction in self._only_data:
            flags |= Flag.ONLY_DATA
        return flags

    def traits(self, instruction: Instruction) -> Trait:
        traits = self._idiom_traits(instruction)
        return traits | Trait.SEEDS_GENERATOR if seeds_generator(self._flow, instruction, self._positions) else traits

    def _idiom_traits(self, instruction: Instruction) -> Trait:
        """Recognises, among other things, the idioms in which losing bits is the point, by their other half."""
        op, operands = instruction.op, instruction.operands
        if op is Operation.ADD:
            traits = _ANY_IDIOM if self._tests_carry(instruction) else Trait.NONE
            if all(map(self._flow.is_from_data, operands)):
                traits |= Trait.SUMS_DATA
            return traits
        if op is Operation.MULTIPLY:
            are_positions = self._positions.issuperset(map(self._function.definition, operands))
            if are_positions and not any(map(self._flow.is_from_data, operands)):
                return Trait.MULTIPLIES_POSITIONS
            return self._step_traits(instruction) | self._plain_product_trait(instruction)
        if op is Operation.SHIFT_LEFT and (self._rotates(instruction) or self._isolates_field(instruction)):
            return _ANY_IDIOM
        if op in (Operation.TRUNCATE, Operation.AND):
            return self._low_word_idioms(instruction)
        return Trait.NONE

    def _plain_product_trait(self, product: Instruction) -> Trait:
        """A hash that mixes no bits has a large multiplier, or folds its own state. Without either, it is a number."""
        parts = closure(self._flow.producers(product), self._producers_in_registers)
        numbers = [each for part in (product, *parts) if part.op is not Operation.LOAD for each in part.operands]
        has_large_constant = any(isinstance(each, int) and each % 2 and abs(each) > _LARGEST_FACTOR for each in numbers)
        return Trait.NONE if has_large_constant or product in parts else Trait.PLAIN_PRODUCT

    def _step_traits(self, product: Instruction) -> Trait:
        """Recognises `i * step % n` and `(i * step + start) % n`, where i is a plain position and n is no constant."""
        flow = self._flow
        if product not in self._positions or flow.is_from_data(product.result):
            return Trait.NONE
        sums = closure([product], lambda part: [use for use in flow.users(part) if use.op in _KEEPS_A_TERM])
        divisors = [use.operands[1] for part in sums for use in flow.users(part) if use.op is Operation.REMAINDER]
        if not any(isinstance(divisor, str) and flow.taint(divisor) for divisor in divisors):
            return Trait.NONE
        if any(
            isinstance(term, int) and abs(term) >= _LARGEST_START for part in sums - {product} for term in part.operands
        ):
            return Trait.NONE  # a generator's increment
        parts = closure(flow.producers(product), flow.producers)
        if product in parts or any(part.op is Operation.XOR for part in parts):  # a generator's state, or a hash
            return Trait.NONE
        is_first_position = self._function.definition(product.operands[0]) in self._positions
        return Trait.SECOND_IS_STEP if is_first_position else Trait.FIRST_IS_STEP

    def short_mask(self, instruction: Instruction) -> Operand | None:
        """Returns the mask of `offset & ~31u` as it was meant. In 32 bits, it clears the offset's upper half too."""
        if instruction.op is not Operation.AND or instruction.type.bits != 64 or instruction.in_library:
            return None
        if instruction.lanes:  # Triton gives a literal the type of the tile
            return None
        mask = instruction.operands[1]
        if isinstance(mask, int):
            alignment = 2**32 - mask
            return -alignment if 1 < alignment <= _LARGEST_ALIGNMENT and alignment.bit_count() == 1 else None
        widened = self._function.definition(mask)
        if not widened or widened.op is not Operation.EXTEND or widened.signed:
            return None
        narrow = self._function.definition(widened.operands[0])
        if narrow and narrow.op is Operation.XOR and narrow.type.bits == 32 and narrow.operands[1] == -1:
            return narrow.result
        return None

    def _producers_in_registers(self, instruction: Instruction) -> list[Instruction]:
        return [] if instruction.op is Operation.LOAD else self._flow.producers(instruction)

    def _numbers_made_from(self, start: list[Instruction], *also_through: Operation) -> set[Instruction]:
        """Follows values onward for as long as they are numbers, and includes the instructions that they end at."""
        through = (*_KEEPS_A_NUMBER, Operation.TO_INTEGER, *also_through)

        def onward(instruction: Instruction) -> list[Instruction]:
            is_unsigned_bound = instruction.op in _EXTREMES and not instruction.signed
            return self._flow.users(instruction) if instruction.op in through or is_unsigned_bound else []

        return closure(start, onward)

    def _right_shifts_of(self, value: Operand) -> list[tuple[Operand, Instruction]]:
        return self._right_shifts.get(self._flow.value_number(value), [])

    def _rotates(self, shift: Instruction) -> bool:
        """Recognises `x << r | x >> (32 - r)`."""
        is_joined = all(user.op in (Operation.OR, Operation.XOR) for user in self._flow.users(shift))
        return is_joined and bool(self._right_shifts_of(shift.operands[0]))

    def _isolates_field(self, shift: Instruction) -> bool:
        """Recognises `x << 8 >> 24`, where x is data."""
        users = self._flow.users(shift)
        goes_back = all(user.op is Operation.SHIFT_RIGHT and user.operands[0] == shift.result for user in users)
        return goes_back and self._flow.is_from_data(shift.result)

    def _tests_carry(self, addition: Instruction) -> bool:
        """Recognises `a + b < a` on unsigned integers."""
        if addition.signed:
            return False
        terms = set(addition.uses())
        return any(
            user.op is Operation.COMPARE
            and not user.signed
            and user.predicate not in _EQUALITIES
            and not terms.isdisjoint(user.uses())
            for user in self._flow.users(addition)
        )

    def _low_word_idioms(self, narrowing: Instruction) -> Trait:
        source = narrowing.operands[0]
        kept_bits = 32
        if narrowing.op is Operation.TRUNCATE:
            kept_bits = narrowing.type.bits
            if _is_word(self._function.definition(source), kept_bits):
                return _ANY_IDIOM
        traits = Trait.IDIOM_FOR_BRANCH if self._tests_fit(narrowing) else Trait.NONE
        # A low word may go wherever its high word goes.
        high_words = [shift for distance, shift in self._right_shifts_of(source) if distance == kept_bits]
        for user in closure(high_words, self._users_of_the_same_word):
            traits |= _IDIOM_SINKS.get(user.op, Trait.NONE)
        return traits

    def _users_of_the_same_word(self, instruction: Instruction) -> list[Instruction]:
        return self._flow.users(instruction) if instruction.op in _KEEPS_A_WORD else []

    def _tests_fit(self, narrowing: Instruction) -> bool:
        """Recognises `int(x) == x`."""
        source = self._flow.value_number(narrowing.operands[0])
        extensions = [user for user in self._flow.users(narrowing) if user.op is Operation.EXTEND]
        return any(
            test.op is Operation.COMPARE
            and test.predicate in _EQUALITIES
            and source in map(self._flow.value_number, test.operands)
            for extension in extensions
            for test in self._flow.users(extension)
        )

    def _adds_mixed_bits(self, count: Instruction) -> bool:
        if count.op is not Operation.COUNT or count.signed or count.type.kind is TypeKind.FLOAT:
            return False
        amount = self._flow.definitions([count.operands[2]])
        terms = closure(amount, lambda term: self._flow.producers(term) if term.op in _KEEPS_A_NUMBER else [])
        return any(term.op is Operation.XOR and term.type.bits >= 32 for term in terms)

    def _is_part_of_atomic(self, instruction: Instruction) -> bool:
        if instruction.atomic:
            return True
        if instruction.op is Operation.COMPARE:  # as within an atomic minimum
            return instruction.in_library and any(producer.atomic for producer in self._flow.producers(instruction))
        return instruction.op is Operation.LOAD and self._precedes_atomic(instruction)

    def _precedes_atomic(self, load: Instruction) -> bool:
        """Recognises a peek before an atomic update of the same place, as in a compare-and-swap loop."""
        if not self._has_atomics:
            return False
        address = self._flow.value_number(load.operands[0])
        for later in self._function.instructions[self._order[load] :]:
            if later.op is Operation.BARRIER:
                break
            if later.atomic and self._flow.value_number(later.operands[0]) == address:
                return True
        return False

    def _makes_index(self, instruction: Instruction) -> bool:
        op, flow = instruction.op, self._flow
        if op in _FLOAT_ARITHMETIC:
            return instruction in self._leads_to_integer and not flow.is_from_data(instruction.result)
        if op is Operation.COUNT:  # the kernel may take the old value as an index
            return flow.leaves_library(flow.definitions([instruction.operands[1]]))
        if op is Operation.FLOAT_CONVERT and instruction.type.bits < instruction.operand_type.bits:
            was_integer = any(producer.op is Operation.TO_FLOAT for producer in flow.producers(instruction))
            return was_integer and not flow.is_from_data(instruction.result)
        if op is Operation.SUBTRACT and not instruction.signed and not is_not_the_users(instruction):
            return any(map(self._is_address_or_loop_bound, self._numbers_made_from([instruction])))
        return False

    def _is_address_or_loop_bound(self, instruction: Instruction) -> bool:
        if instruction.op is Operation.COMPARE:
            return any(producer.op is Operation.PHI for producer in self._flow.producers(instruction))
        return instruction.op is Operation.OFFSET


def _only_data(flow: Dataflow) -> set[Instruction]:
    """Returns the work on floats from buffers that leads to no address, branch or integer, with its stores."""

    def is_float_work(instruction: Instruction) -> bool:
        op = instruction.op
        if op is Operation.STORE:
            return instruction.operand_type.kind is TypeKind.FLOAT
        is_float = instruction.type.kind is TypeKind.FLOAT or op is Operation.FLOAT_COMPARE
        return is_float and op is not Operation.TO_FLOAT and flow.is_from_data(instruction.result)

    def steering(instruction: Instruction) -> list[Operand]:
        """An access is checked even if its values are not needed, so it needs its address and its mask."""
        if instruction.op is Operation.LOAD:
            return instruction.operands[:2]
        return instruction.operands[::2] if accesses(instruction) else []

    work = set(filter(is_float_work, flow.function.instructions))
    roots = [instruction for instruction in flow.function.instructions if instruction not in work]
    roots += flow.definitions(operand for instruction in work for operand in steering(instruction))
    idle = work - closure(roots, flow.producers)
    return {
        each for each in idle if each.op is not Operation.STORE or flow.function.definition(each.operands[1]) in idle
    }


def _right_shift_distance(instruction: Instruction) -> Operand | None:
    """Returns how far an instruction shifts to the right, counting a division by a power of two."""
    if instruction.op is Operation.SHIFT_RIGHT:
        return instruction.operands[1]
    if instruction.op is Operation.DIVIDE:
        divisor = instruction.operands[1]
        if isinstance(divisor, int) and divisor.bit_count() == 1:
            return divisor.bit_length() - 1
    return None


def is_not_the_users(instruction: Instruction) -> bool:
    """Says whether an instruction may lose bits as part of the compiler's or the library's own work."""
    op = instruction.op
    if instruction.compiler_made:
        return True
    if op not in ARITHMETIC and op is not Operation.TRUNCATE:
        return False
    # The library's sums, products and 64-bit values are its caller's numbers, as in a reduction or a pair.
    narrows_index = op is Operation.TRUNCATE and instruction.operand_type.bits == 64
    is_callers_number = op in (Operation.ADD, Operation.MULTIPLY) or instruction.signed or narrows_index
    return instruction.in_library and not is_callers_number


def _is_word(value: Instruction | None, bits: int) -> bool:
    """Says whether a value is one of the words, of this width, that a wider one is split into."""
    if value is None:
        return False
    if value.op is Operation.SHIFT_RIGHT:
        distance = value.operands[1]
        return distance % bits == 0 if isinstance(distance, int) else bits <= 16
    if value.op in (Operation.AND, Operation.REMAINDER):
        limit = value.operands[1]
        return isinstance(limit, int) and 0 <= limit <= 1 << bits
    return False
