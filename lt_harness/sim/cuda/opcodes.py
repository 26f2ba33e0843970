"""LLVM's opcodes and the prelude's functions, as operations of sim's IR."""

import re

from lt_harness.sim import ir
from lt_harness.sim.ir import Instruction, Operation, Predicate

BINARY = {
    "add": Operation.ADD,
    "sub": Operation.SUBTRACT,
    "mul": Operation.MULTIPLY,
    "shl": Operation.SHIFT_LEFT,
    "lshr": Operation.SHIFT_RIGHT,
    "ashr": Operation.SHIFT_RIGHT,
    "sdiv": Operation.DIVIDE,
    "udiv": Operation.DIVIDE,
    "srem": Operation.REMAINDER,
    "urem": Operation.REMAINDER,
    "and": Operation.AND,
    "or": Operation.OR,
    "xor": Operation.XOR,
    "fadd": Operation.FLOAT_ADD,
    "fsub": Operation.FLOAT_SUBTRACT,
    "fmul": Operation.FLOAT_MULTIPLY,
    "fdiv": Operation.FLOAT_DIVIDE,
}
UNARY = {
    "trunc": Operation.TRUNCATE,
    "ptrtoint": Operation.TRUNCATE,
    "zext": Operation.EXTEND,
    "sext": Operation.EXTEND,
    "fptrunc": Operation.FLOAT_CONVERT,
    "fpext": Operation.FLOAT_CONVERT,
    "sitofp": Operation.TO_FLOAT,
    "uitofp": Operation.TO_FLOAT,
    "fptosi": Operation.TO_INTEGER,
    "fptoui": Operation.TO_INTEGER,
    "fneg": Operation.FLOAT_NEGATE,
}
SIGNED = {"ashr", "sdiv", "srem", "sext", "sitofp", "fptosi"}
SAME_BITS = {"bitcast", "addrspacecast", "ptrtoint", "ptrtoaddr", "inttoptr", "freeze"}

IGNORED_CALLS = ("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.invariant.", "llvm.fake.use")
_CALLS = {
    "lt_coordinate": Operation.COORDINATE,
    "lt_barrier": Operation.BARRIER,
    "lt_grid_barrier": Operation.GRID_BARRIER,
    "lt_ballot": Operation.BALLOT,
    "lt_active_lanes": Operation.ACTIVE_LANES,
    "lt_sync_warp": Operation.SYNC_WARP,
    "lt_shuffle32": Operation.SHUFFLE,
    "lt_shuffle64": Operation.SHUFFLE,
    "lt_count_signed": Operation.COUNT,
    "lt_count_unsigned": Operation.COUNT,
    "lt_count_in_float": Operation.COUNT,
    "lt_multiply_fragments": Operation.MULTIPLY_FRAGMENTS,
    "__cvta_generic_to_shared": Operation.TO_SHARED,
    "__cvta_shared_to_generic": Operation.FROM_SHARED,
    "lt_trap": Operation.TRAP,
    "lt_not_supported": Operation.UNSUPPORTED,
    "__umulhi": Operation.MULTIPLY_HIGH,
    "__umul64hi": Operation.MULTIPLY_HIGH,
    "llvm.ctpop": Operation.POP_COUNT,
    "llvm.ctlz": Operation.LEADING_ZEROS,
    "llvm.cttz": Operation.TRAILING_ZEROS,
    "llvm.bitreverse": Operation.REVERSE_BITS,
    "llvm.expect": Operation.MOVE,
    "llvm.smin": Operation.MINIMUM,
    "llvm.umin": Operation.MINIMUM,
    "llvm.smax": Operation.MAXIMUM,
    "llvm.umax": Operation.MAXIMUM,
    "llvm.memcpy": Operation.COPY,
    "llvm.memmove": Operation.COPY,
    "llvm.memset": Operation.FILL,
    "llvm.trap": Operation.TRAP,
}
_SIGNED_CALLS = {"lt_count_signed", "llvm.smin", "llvm.smax"}
_LIBM_NAMES = {"minnum": "fmin", "maxnum": "fmax"}
_LEFT_OUT = "lt.left_out."  # and then, in hexadecimal, what the function that calls this one lacks
_OVERLOAD_SUFFIX = re.compile(r"(\.(p|i|f)\d+|\.inline)+$")

_ORDERS = {
    "eq": Predicate.EQUAL,
    "ne": Predicate.NOT_EQUAL,
    "gt": Predicate.GREATER,
    "ge": Predicate.AT_LEAST,
    "lt": Predicate.LESS,
    "le": Predicate.AT_MOST,
}
INTEGER_PREDICATES = {prefix + name: order for name, order in _ORDERS.items() for prefix in ("", "s", "u")}
FLOAT_PREDICATES = {
    **{f"o{name}": order for name, order in _ORDERS.items()},
    **{f"u{name}": order | Predicate.UNORDERED for name, order in _ORDERS.items()},
    "ord": Predicate.EQUAL | Predicate.NOT_EQUAL,
    "uno": Predicate.UNORDERED,
}


def identify_call(call: Instruction, callee: str, alignments: list[int]) -> None:
    """Gives a call the operation that its callee stands for. `alignments` has one for each argument."""
    name = _OVERLOAD_SUFFIX.sub("", callee)
    if name not in _CALLS:
        _identify_math(call, callee, name)
        return
    call.op = _CALLS[name]
    call.signed = name in _SIGNED_CALLS
    if call.op is Operation.COORDINATE:
        which = call.operands.pop()
        assert isinstance(which, int)
        call.coordinate = ir.Coordinate(which)
    elif call.op is Operation.COPY:
        call.operands = call.operands[:3]
        call.alignments = tuple(alignments[:2])
    elif call.op is Operation.FILL:
        call.operands = call.operands[:3]
        call.alignments = tuple(alignments[:1])


def _identify_math(call: Instruction, callee: str, name: str) -> None:
    if name.startswith("llvm."):
        stem = name.removeprefix("llvm.")
        name = _LIBM_NAMES.get(stem, stem) + ("f" if call.type.bits == 32 else "")
    if call.type.kind is ir.TypeKind.FLOAT and call.operand_type == call.type and ir.is_math_function(name):
        call.op = Operation.MATH
        call.callee = name
    else:
        call.op = Operation.UNSUPPORTED
        call.callee = callee
        call.message = f"the call of {callee}: it has no body here, or it is recursive"
        if callee.startswith(_LEFT_OUT):
            call.message = bytes.fromhex(callee.removeprefix(_LEFT_OUT)).decode(errors="replace")
