"""The engine's instruction for each operation of the IR that needs no more than one."""

from lt_harness.sim.engine.layout import Op
from lt_harness.sim.ir import Operation

# Each of these becomes one engine instruction, with the width of its operands in `extra`.
COMPUTATIONS = {
    Operation.ADD: Op.ADD,
    Operation.SUBTRACT: Op.SUB,
    Operation.MULTIPLY: Op.MUL,
    Operation.SHIFT_LEFT: Op.SHL,
    Operation.SHIFT_RIGHT: Op.LSHR,
    Operation.DIVIDE: Op.UDIV,
    Operation.REMAINDER: Op.UREM,
    Operation.AND: Op.AND,
    Operation.OR: Op.OR,
    Operation.XOR: Op.XOR,
    Operation.FLOAT_ADD: Op.FADD,
    Operation.FLOAT_SUBTRACT: Op.FSUB,
    Operation.FLOAT_MULTIPLY: Op.FMUL,
    Operation.FLOAT_DIVIDE: Op.FDIV,
    Operation.FLOAT_NEGATE: Op.FNEG,
    Operation.EXTEND: Op.ZEXT,
    Operation.TRUNCATE: Op.TRUNC,
    Operation.TO_FLOAT: Op.TO_FLOAT,
    Operation.TO_INTEGER: Op.TO_INTEGER,
    Operation.FLOAT_CONVERT: Op.CONVERT,
}
SIGNED_FORMS = {Op.LSHR: Op.ASHR, Op.UDIV: Op.SDIV, Op.UREM: Op.SREM, Op.ZEXT: Op.AS_SIGNED}
# Each of these becomes one engine instruction that needs nothing but its operands.
DIRECT = {
    Operation.MOVE: Op.MOVE,
    Operation.UNASSIGNED: Op.UNASSIGNED,
    Operation.MULTIPLY_HIGH: Op.MUL_HIGH,
    Operation.POP_COUNT: Op.POP_COUNT,
    Operation.LEADING_ZEROS: Op.LEADING_ZEROS,
    Operation.TRAILING_ZEROS: Op.TRAILING_ZEROS,
    Operation.REVERSE_BITS: Op.REVERSE_BITS,
    Operation.BARRIER: Op.BARRIER,
    Operation.BALLOT: Op.BALLOT,
    Operation.SYNC_WARP: Op.SYNC_WARP,
    Operation.SHUFFLE: Op.SHUFFLE,
    Operation.TO_SHARED: Op.TO_SHARED,
    Operation.FROM_SHARED: Op.FROM_SHARED,
    Operation.MARK_IN_FLIGHT: Op.MARK_IN_FLIGHT,
    Operation.COMMIT_COPIES: Op.COMMIT_COPIES,
    Operation.AWAIT_COPIES: Op.AWAIT_COPIES,
    Operation.GRID_BARRIER: Op.GRID_BARRIER,
    Operation.NAMED_BARRIER: Op.NAMED_BARRIER,
    Operation.ARRIVE: Op.ARRIVE,
    Operation.MULTIPLY_FRAGMENTS: Op.MULTIPLY_FRAGMENTS,
    Operation.DIVIDE_WIDE: Op.DIVIDE_WIDE,
    Operation.UNKNOWN: Op.UNKNOWN,
    Operation.RETURN: Op.RETURN,
    Operation.REARRANGE: Op.REARRANGE,
    Operation.GATHER: Op.GATHER,
    Operation.HISTOGRAM: Op.HISTOGRAM,
}
UPDATES = {**COMPUTATIONS, Operation.MOVE: Op.MOVE, Operation.COMPARE: Op.EQUAL}
BRANCHES = {Op.EQUAL: Op.IF_EQUAL, Op.LESS: Op.IF_LESS, Op.BELOW: Op.IF_BELOW}
