"""PTX's instructions for tensor cores. Lane 4g + t of a warp holds parts of row g of each 8 x 8 matrix."""

import re

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.parsing import TYPES
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step, shared_pointer, unmodelled
from lt_harness.sim.cuda.ptx.warps import LANES, shuffled
from lt_harness.sim.cuda.splicing import TypedValue, joined
from lt_harness.sim.engine.layout import FragmentType
from lt_harness.sim.ir import Coordinate, Operation

_ROWS = 8
_ROW_BYTES = 16
_FRAGMENTS = "mma"
_SHAPE = r"m(8|16)n(8)k(\d+)"
# Each type of element, and how many bits it takes in a register.
_ELEMENTS = {
    "f16": (FragmentType.F16, 16),
    "bf16": (FragmentType.BF16, 16),
    "e4m3": (FragmentType.FP8_E4, 8),
    "e5m2": (FragmentType.FP8_E5, 8),
    "tf32": (FragmentType.TF32, 32),
    "f32": (FragmentType.F32, 32),
    "f64": (FragmentType.F64, 64),
    "s32": (FragmentType.S32, 32),
    "s8": (FragmentType.S8, 8),
    "u8": (FragmentType.U8, 8),
    "s4": (FragmentType.S4, 4),
    "u4": (FragmentType.U4, 4),
}
_DEEPEST = 64


def _pieces(step: Step, address: int, count: int) -> list[list[TypedValue]]:
    """Returns, for each matrix, where this lane's register lies: in one piece, or in two if it is transposed."""
    code = step.code
    base, offset = step.raw_address(address)
    is_shared = step.has("shared", "shared::cta")
    own_row = code.offset(shared_pointer(base) if is_shared else base.seen_as(ir.POINTER), offset)
    lane = code.coordinate(Coordinate.LANE)

    def row(number: TypedValue) -> TypedValue:
        # A shuffled pointer could lead anywhere, so this says again that it is to shared memory.
        return shared_pointer(shuffled(own_row, number))

    # This load only checks the rows' alignment. The lanes past the last row may hold any address.
    checked = shared_pointer(own_row) if count * _ROWS == LANES else row(lane & count * _ROWS - 1)
    code.load(ir.INT32, checked, _ROW_BYTES)

    group, member = lane >> 2, lane & 3
    if step.has("trans"):
        rows, column = [member << 1, member << 1 | 1], group << 1
    else:
        rows, column = [group], member << 2
    return [[code.offset(row(first + _ROWS * matrix), column) for first in rows] for matrix in range(count)]


def _converge(step: Step) -> None:
    step.code.call(Operation.SYNC_WARP, ir.VOID, step.code.constant(-1))


def _load_matrices(step: Step) -> None:
    of = ir.INT16 if step.has("trans") else ir.INT32
    matrices = _pieces(step, 1, len(step.members(0)))
    words = [joined([step.code.load(of, piece, of.bits // 8) for piece in pieces]) for pieces in matrices]
    _converge(step)
    step.write_all(words)


def _store_matrices(step: Step) -> None:
    words = [step.value(member, TYPES["b32"]) for member in step.members(1)]
    for word, pieces in zip(words, _pieces(step, 0, len(words)), strict=True):
        for piece, part in zip(pieces, word.split(len(pieces)), strict=True):
            step.code.store(piece, part, part.bits // 8)
    _converge(step)


def _transpose(step: Step) -> None:
    word, lane = step.word(1), step.code.coordinate(Coordinate.LANE)
    first_source, shift = (lane & 3) << 3 | lane >> 3, (lane & 4) << 2
    step.write(joined([(shuffled(word, first_source + 4 * row) >> shift).resized(16) for row in range(2)]))


def _multiply(step: Step) -> None:
    """Lays the fragments out for engine/fragments.h, which adds the product to the last of them."""
    code = step.code
    shape = re.search(rf"\.{_SHAPE}\.row\.col\.", step.opcode)
    names = [suffix for suffix in step.suffixes if suffix in _ELEMENTS]
    is_plain = shape and len(step.operands) == 4 and len(names) == 4 and names[0] == names[3]
    if not shape or not is_plain or int(shape[3]) > _DEEPEST:
        unmodelled(step)
        return
    m, n, k = map(int, shape.groups())
    fragments = [step.members(number) for number in (1, 2, 3)]
    register = TYPES["b64" if names[0] == "f64" else "b32"]
    elements = [_ELEMENTS[name] for name in names[1:]]
    for members, (_, bits), count in zip(fragments, elements, (m * k, k * n, m * n), strict=True):
        if len(members) * register.whole.bits * LANES != count * bits:  # as in Volta's m8n8k4, with four products
            unmodelled(step)
            return

    size = register.whole.bits // 8
    words = [step.value(member, register) for members in fragments for member in members]
    places = [code.scratch(_FRAGMENTS, size * number) for number in range(len(words))]
    for place, word in zip(places, words, strict=True):
        code.store(place, word, size)
    description = bytes([m, n, k, *(of for of, _ in elements), step.has("satfinite")])
    operands = code.constant(-1), places[0], code.constant(int.from_bytes(description, "little"), ir.INT64)
    code.call(Operation.MULTIPLY_FRAGMENTS, ir.VOID, *operands)
    step.write_all([code.load(register.whole, place, size) for place in places[-len(fragments[2]) :]])


_MOVING = "sync|aligned|m8n8|x[124]|trans|shared|shared::cta"
RULES = {
    "ldmatrix": LoweringRule(_load_matrices, _MOVING),
    "stmatrix": LoweringRule(_store_matrices, _MOVING),
    "movmatrix": LoweringRule(_transpose, _MOVING),
    "mma": LoweringRule(_multiply, ".*"),
}
