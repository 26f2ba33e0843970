"""Reads a Triton kernel into sim's IR: its parameters, calls and control flow.

Calls are inlined here, because Triton's own inliner folds constants, and with them the overflows among them.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.places import Place, spot
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim import ir
from lt_harness.sim.analysis.dataflow import closure
from lt_harness.sim.engine.layout import Promise
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import Coordinate, Operation, Predicate
from lt_harness.sim.program import Program
from lt_harness.sim.translate import translate
from lt_harness.sim.triton import promises, shapes, ttir
from lt_harness.sim.triton.accesses import EFFECTS
from lt_harness.sim.triton.elementwise import ELEMENTWISE
from lt_harness.sim.triton.tiles import BOOL, INT32, TileBuilder, Value, constant

_LOWERINGS = {**ELEMENTWISE, **shapes.SHAPING, **EFFECTS}
_IGNORED = (
    *("tt.print", "gpu.barrier", "ttg.barrier", "ttg.local_barrier"),
    *("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents"),  # launches run one after another
)
_YIELDS = ("scf.yield", "scf.condition", "tt.return", "tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return")
_FIRST_COORDINATES = {"tt.get_program_id": Coordinate.BLOCK_X, "tt.get_num_programs": Coordinate.GRID_SIZE_X}
_SUCCESSOR = re.compile(r"(\^\w+)(?:\((.*?) : )?")


def read_kernel(text: str, library: Path, unsigned: Collection[str] = ()) -> Program:
    """Translates a module of TTIR, or raises Unsupported.

    `library` is the folder of Triton's own code, and `unsigned` names the parameters that are or point at unsigned
    integers.
    """
    return translate(_without_dead_code(_Reader(ttir.TtirModule(text), library).read(unsigned)))


def _without_dead_code(function: ir.KernelFunction) -> ir.KernelFunction:
    """Triton's compiler drops what nothing uses, even a load, so no fault can lie there."""
    effects = (each for each in function.instructions if not each.result or each.atomic or each.volatile)
    hints = {each for each in function.instructions if each.promise not in (None, Promise.ASSUMED)}
    live = closure(set(effects) - hints, lambda each: filter(None, map(function.definition, each.uses())))
    live |= {each for each in hints if function.definition(each.operands[0]) in live}
    blocks = {label: [each for each in block if each in live] for label, block in function.blocks.items()}
    return ir.KernelFunction(function.inputs, blocks, function.wording, function.variables, function.globals)


def _parameter(of: ttir.Element, is_unsigned: bool) -> Parameter:
    held = of.pointee or of
    if held.is_float:
        kind = Kind.BFLOAT if held.name == "bf16" else Kind.FLOAT
    elif held.type == ir.BOOL:
        kind = Kind.BOOL
    else:
        kind = Kind.UNSIGNED if is_unsigned else Kind.SIGNED
    return Parameter(kind, held.size, pointer=of.pointee is not None)


class _Join:
    """A block that takes values from each of the ways into it."""

    def __init__(self, out: TileBuilder) -> None:
        self._out, self._label = out, out.new_label()
        self._phis: list[Value] | None = None

    @property
    def is_reached(self) -> bool:
        return self._phis is not None

    def edge(self, values: list[Value]) -> str:
        """Returns the label that the current block must then go to."""
        out, source = self._out, self._out.block
        values = [out.whole(value) for value in values]
        if self._phis is None:
            out.block = self._label
            self._phis = [
                each._replace(operand=out.phi(each.element.type, each.lanes if each.lanes > 1 else 0))
                for each in values
            ]
            out.block = source
        for phi, value in zip(self._phis, values, strict=True):
            out.add_incoming(str(phi.operand), value.operand, source)
        return self._label

    def jump(self, values: list[Value]) -> None:
        self._out.jump(self.edge(values))

    def enter(self) -> list[Value]:
        self._out.block = self._label
        return self._phis or []


@dataclass
class _InlinedCall:
    """One inlined call of a function."""

    place: Place | None  # that called it
    values: dict[str, Value] = field(default_factory=dict)
    places: dict[str, tuple[Place | None, bool]] = field(default_factory=dict)


class _Flattened(NamedTuple):
    """A loop that is to become one with the loops directly within it."""

    place: Place | None
    bounds: list[Value]  # its start, end and step
    body: list[ttir.TtirOperation]
    variables: set[str]  # its counter, and what it carries


class _Reader:
    def __init__(self, module: ttir.TtirModule, library: Path) -> None:
        self._module, self._out = module, TileBuilder()
        self._library, self._random_numbers = f"{library}/", f"{library}/language/random.py"
        self._call = _InlinedCall(None)
        self._flattened: _Flattened | None = None  # the innermost around this code
        self._is_speculating = False  # whether this code runs for lanes that did not take its branch

    def read(self, unsigned: Collection[str]) -> ir.KernelFunction:
        kernel, out = self._module.kernel, self._out
        self._locate(kernel)
        arguments = []
        for name, of in kernel.typed_arguments():
            shown = name.removeprefix("%")
            arguments.append(Value(out.input(Field(shown, _parameter(of, shown in unsigned))), of))
        try:
            self._inline(kernel, arguments)
        except ir.Unsupported as what:
            raise ir.Unsupported(f"{what} ({spot(out.place)})") from None
        out.return_()
        return out.finish()

    def _locate(self, operation: ttir.TtirOperation) -> None:
        """What Triton's own functions do is put down to the line that called them."""
        places = self._call.places
        if operation.location not in places:
            place, frames = self._call.place, self._module.frames(operation.location)
            for frame in reversed(frames):
                if place is None or not frame.file.startswith(self._library):
                    place = Place(*frame, caller=place)
            places[operation.location] = place, any(frame.file == self._random_numbers for frame in frames)
        place, self._out.is_modular = places[operation.location]
        self._out.place = place or self._out.place

    def _inline(self, function: ttir.TtirOperation, arguments: list[Value]) -> list[Value]:
        outer = self._call
        self._call = _InlinedCall(None if function is self._module.kernel else self._out.place)
        results = self._region(function.regions[0], arguments, function.operands)
        self._call = outer
        return results

    def _region(
        self, blocks: list[ttir.TtirBlock], arguments: list[Value], names: list[str] | None = None
    ) -> list[Value]:
        """Returns what the region yields. `names` are those of its arguments, if its first block has no label."""
        self._bind(blocks[0].arguments or names or [], arguments)
        if not blocks[0].operations or not blocks[0].operations[-1].name.startswith("cf."):
            return self._block(blocks[0])
        joins, end = {block.label: _Join(self._out) for block in blocks}, _Join(self._out)
        waiting, block = blocks[1:], blocks[0]
        while True:
            values = self._block(block)
            if block.operations[-1].name.startswith("cf."):
                self._go_on(block.operations[-1], joins)
            else:
                end.jump(values)
            # A block that has been reached comes after all those whose values it may use.
            reached = [each for each in waiting if joins[each.label].is_reached]
            if not reached:
                return end.enter()
            block = reached[0]
            waiting.remove(block)
            self._bind(block.arguments, joins[block.label].enter())

    def _go_on(self, branch: ttir.TtirOperation, joins: dict[str, _Join]) -> None:
        successors = _SUCCESSOR.findall(branch.text)
        labels = [joins[label].edge(self._values(ttir.values_in(passed))) for label, passed in successors]
        if len(labels) == 1:
            self._out.jump(labels[0])
            return
        condition = self._call.values[branch.operands[0]]
        if condition.shape:
            raise ir.Unsupported("a `return` under an `if` in a function that is applied to each lane")
        self._out.branch(condition.operand, *labels)

    def _block(self, block: ttir.TtirBlock) -> list[Value]:
        for operation in block.operations:
            self._locate(operation)
            if operation.name in _YIELDS:
                return self._values(operation.operands)
            if operation.name not in _IGNORED and not operation.name.startswith("cf."):
                self._bind(operation.results, self._operation(operation))
        return []

    def _bind(self, names: list[str], values: list[Value]) -> None:
        self._call.values.update(zip(names, values, strict=False))

    def _values(self, names: list[str]) -> list[Value]:
        return [self._call.values[name] for name in names]

    def _operation(self, operation: ttir.TtirOperation) -> list[Value]:
        name, out = operation.name, self._out
        if name == "scf.for":
            return self._for(operation)
        if name == "scf.while":
            return self._while(operation)
        values = self._values(operation.operands)
        if name in EFFECTS and self._is_speculating:
            raise ir.Unsupported("an access or an assert under an `if` in a function that is applied to each lane")
        if name in _LOWERINGS:
            result = _LOWERINGS[name](out, operation, values)
            promises.check_hints(out, operation, result)
            return [result]
        if name in _FIRST_COORDINATES:
            coordinate = Coordinate(_FIRST_COORDINATES[name] + "xyz".index(operation.keyword))
            return [Value(out.coordinate(coordinate), INT32)]

        def combine(halves: list[Value]) -> list[Value]:
            results = self._region(operation.regions[0], halves)
            self._locate(operation)
            return results

        match name:
            case "tt.call":
                return self._inline(self._module.functions[ttir.symbol_of(operation)], values)
            case "scf.if":
                return self._if(operation, values[0])
            case "tt.atomic_poll":
                return [self._poll(operation, *values)]
            case "tt.split":
                return shapes.split(out, values[0])
            case "tt.reduce":
                return shapes.reduce(out, values, operation.numbers("axis")[0], combine)
            case "tt.scan":
                is_reversed = "reverse = true" in operation.text
                return shapes.scan(out, values, operation.numbers("axis")[0], is_reversed, combine)
            case "tt.map_elementwise" if operation.numbers("pack") == [1]:
                return [result.spread_over(values[0].shape) for result in combine(values)]
        raise ir.Unsupported(f"the Triton operation {name}")

    def _if(self, operation: ttir.TtirOperation, condition: Value) -> list[Value]:
        out = self._out
        sides = [*operation.regions, [ttir.TtirBlock("^entry")]][:2]
        if isinstance(condition.operand, int):
            return self._region(sides[0 if condition.operand else 1], [])
        if condition.shape:  # in a combiner, which is written for scalars and here works on all lanes at once
            was_speculating, self._is_speculating = self._is_speculating, True
            if_true, if_false = (self._region(side, []) for side in sides)
            self._is_speculating = was_speculating
            return [out.where(condition, *pair) for pair in zip(if_true, if_false, strict=True)]
        labels, end = [out.new_label(), out.new_label()], _Join(out)
        out.branch(condition.operand, *labels)
        for label, side in zip(labels, sides, strict=True):
            out.block = label
            end.jump(self._region(side, []))
        return end.enter()

    def _for(self, operation: ttir.TtirOperation) -> list[Value]:
        """Reads `scf.for %counter = %start to %end step %step iter_args(%name = %first, ...)`."""
        out, signed = self._out, operation.keyword != "unsigned"
        counter_name, *operands = operation.operands
        start, end, step = self._values(operands[:3])
        if self._flattened and any(each is operation for each in self._flattened.body):
            self._flatten(self._flattened, operation)
        header = _Join(out)
        header.jump([start, *self._values(operands[4::2])])
        counter, *carried = header.enter()
        after = self._leave_unless(out.test(Predicate.LESS, counter, end, signed))
        around = self._flattened
        if "tt.flatten" in operation.ending:
            body = operation.regions[0][0].operations
            self._flattened = _Flattened(out.place, [start, end, step], body, {counter_name, *operands[3::2]})
        yielded = self._region(operation.regions[0], [counter, *carried], [counter_name, *operands[3::2]])
        self._flattened = around
        self._locate(operation)
        header.jump([out.arithmetic(Operation.ADD, counter, step, signed=signed), *yielded])
        out.block = after
        return carried

    def _flatten(self, outer: _Flattened, inner: ttir.TtirOperation) -> None:
        """Triton multiplies the trips if the inner loop's are the same each time."""
        varying = set(outer.variables)
        for operation in outer.body:
            if operation.regions or not varying.isdisjoint(operation.operands):
                varying.update(operation.results)
        if varying.isdisjoint(bounds := inner.operands[1:4]):
            self._out.place = outer.place
            promises.count_flattened_trips(self._out, outer.bounds, self._values(bounds))
            self._locate(inner)

    def _poll(
        self, operation: ttir.TtirOperation, pointer: Value, expected: Value, timeout: Value | None = None
    ) -> Value:
        """With a timeout, one look is all that a GPU is sure to take."""
        out = self._out
        if timeout:
            return out.test(Predicate.EQUAL, EFFECTS["tt.atomic_load"](out, operation, [pointer]), expected)
        if pointer.shape:
            raise ir.Unsupported("`tl.atomic_poll` on a tile, with no timeout")
        header = _Join(out)
        header.jump([])
        header.enter()
        seen = EFFECTS["tt.atomic_load"](out, operation, [pointer])
        after = self._leave_unless(out.test(Predicate.NOT_EQUAL, seen, expected))
        header.jump([])
        out.block = after
        return constant(1, BOOL)

    def _while(self, operation: ttir.TtirOperation) -> list[Value]:
        """Reads `scf.while (%name = %first, ...)`, whose two regions are the condition and the body."""
        header = _Join(self._out)
        header.jump(self._values(operation.operands[1::2]))
        condition, *carried = self._region(operation.regions[0], header.enter(), operation.operands[::2])
        after = self._leave_unless(condition)
        header.jump(self._region(operation.regions[1], carried))
        self._out.block = after
        return carried

    def _leave_unless(self, condition: Value) -> str:
        """Starts the body of a loop, and returns the label of what follows the loop."""
        if condition.shape:
            raise ir.Unsupported("a loop in a function that is applied to each lane")
        body, after = self._out.new_label(), self._out.new_label()
        self._out.branch(condition.operand, body, after)
        self._out.block = body
        return after
