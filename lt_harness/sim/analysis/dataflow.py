"""Where values come from and where pointers lead, as far as the code alone can tell."""

from collections.abc import Callable, Iterable, Iterator

from lt_harness.sim.cuda.reader import Function, Instruction
from lt_harness.sim.cuda.tokens import Address, Operand
from lt_harness.sim.engine.layout import BLOCK_DIM_REGISTER, Flag

ANYWHERE = "?"  # the base of a pointer that was itself loaded
_SIZE_COORDINATES = range(BLOCK_DIM_REGISTER, BLOCK_DIM_REGISTER + 6)  # blockDim and gridDim
ARITHMETIC = ("add", "sub", "mul", "shl")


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
        self._numbers: dict[object, int] = {}
        for this in function.instructions:
            if this.result and this.op not in ("phi", "alloca"):
                form = this.op, this.detail, this.type.bits, this.amounts, *map(self.value_number, this.operands)
                self._numbers[repr(this.result)] = self._numbers.setdefault(form, len(self._numbers))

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

    def is_position(self, this: Instruction) -> bool:
        """Whether it is a thread's coordinate or a loop's counter, as opposed to a size."""
        if this.detail == "lt_coordinate":
            return this.operands[0] not in _SIZE_COORDINATES
        return this.op == "phi" and any(each.op == "add" and this.result in each.operands for each in self.inputs(this))

    def address_is_from_data(self, pointer: Operand) -> bool:
        return bool(self.sources(pointer) & Flag.FROM_DATA)

    def is_shared(self, pointer: Operand) -> bool:
        return any(base.startswith("@") and self.function.module.is_shared(base) for base in self.bases(pointer))

    def value_number(self, operand: Operand) -> int:
        """Equal for values that are written the same way, such as two reads of one element."""
        return self._numbers.setdefault(repr(operand), len(self._numbers))

    def takes_tickets(self) -> bool:
        """Whether a block may act on what other blocks have done, as when the last one to finish sums up."""
        loads = (each for each in self.function.instructions if each.op == "load" and "atomic" in each.words)
        uses = closure((each for each in loads if not self.is_shared(each.operands[0])), self.users)
        return not all(each.in_library for each in uses)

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
