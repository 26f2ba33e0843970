"""Python's copy of the engine's enums and structs. The headers beside this file explain each member.

`static_assertions` is compiled with the engine, so the engine does not load if the two copies differ.
"""

import ctypes
from enum import IntEnum, IntFlag

import numpy as np

Op = IntEnum(
    "Op",
    "MOVE ADD SUB MUL SHL LSHR ASHR AND OR XOR SDIV UDIV SREM UREM MUL_HIGH "
    "AS_SIGNED ZEXT TRUNC OFFSET POP_COUNT LEADING_ZEROS TRAILING_ZEROS REVERSE_BITS "
    "EQUAL LESS BELOW IF_EQUAL IF_LESS IF_BELOW IF JUMP SELECT LOOP "
    "FADD FSUB FMUL FDIV FNEG FCOMPARE TO_FLOAT TO_INTEGER CONVERT CALL "
    "LOAD STORE COPY FILL COUNT UNASSIGNED "
    "BARRIER BALLOT ACTIVE_LANES SYNC_WARP SHUFFLE TRAP RETURN "
    "TO_SHARED FROM_SHARED MARK_IN_FLIGHT COMMIT_COPIES AWAIT_COPIES "
    "NAMED_BARRIER ARRIVE MULTIPLY_FRAGMENTS DIVIDE_WIDE UNKNOWN GRID_BARRIER "
    "TILE ATOMIC_TILE WIDEN NARROW REARRANGE GATHER HISTOGRAM DOT PROMISE",
    start=0,
)
Flag = IntFlag(
    "Flag",
    "SIGNED UNDEFINED_OVERFLOW MODULAR FROM_DATA FROM_POSITION SILENCED ATOMIC MAKES_INDEX CHECKS_ESTIMATE "
    "ENDS_LOOP ADDS_MIXED_BITS ONLY_DATA SUMS_FLOATS LIKE_FLAG HEEDED SCATTERS",
)
LoopFlag = IntFlag("LoopFlag", "SKIPPABLE BLOCK_WAITS WARP_WAITS INDEPENDENT FILLS_ARRAY CLOSED POLLS")
Space = IntEnum("Space", "UNMAPPED GLOBAL SHARED LOCAL STATIC", start=0)
State = IntEnum("State", "EXACT HIGH WRONG BIT_SET UNDEFINED ROUNDED INEXACT WEIGHT PLAIN_TILE TAGGED_TILE", start=0)
Cause = IntEnum(
    "Cause",
    "NO_CAUSE OVERFLOW WRAP NARROWING SIGN_CHANGE ROUNDING UNDERFLOW COUNTER "
    "NEVER_WRITTEN NEVER_ASSIGNED ABSENT_LANE ZERO_DIVISOR BROKEN_PROMISE",
    start=0,
)
Stop = IntEnum(
    "Stop",
    "RUNNING AT_ADDRESS AT_BRANCH AT_OUTPUT AT_FLOAT AT_REDUCTION NOWHERE "
    "OUT_OF_BOUNDS MISALIGNED READ_ONLY OUTSIDE_VIEW RACE DIVERGENCE DEADLOCK ENDLESS TRAPPED OUT_OF_STEPS "
    "GLOBAL_RACE OUT_OF_TICKETS",
    start=0,
)
UNDEFINED_CAUSES = (
    Cause.NEVER_WRITTEN,
    Cause.NEVER_ASSIGNED,
    Cause.ABSENT_LANE,
    Cause.ZERO_DIVISOR,
    Cause.BROKEN_PROMISE,
)
Path = IntFlag("Path", "MIXED CUT BOUNDED IGNORED")
SmallFloat = IntEnum("SmallFloat", "HALF BFLOAT E4M3 E5M2", start=0)
FragmentType = IntEnum("FragmentType", "F16 BF16 FP8_E4 FP8_E5 TF32 F32 F64 S32 S8 U8 S4 U4", start=0)
Promise = IntEnum("Promise", "ASSUMED MULTIPLE CONTIGUOUS CONSTANT", start=0)
Knowledge = IntEnum("Knowledge", "UNWRITTEN KNOWN DOUBTFUL", start=0)

REGION_BITS = 44
REGION_START = 1 << (REGION_BITS - 1)
FIRST_ARRAY_REGION = 1  # region 0 holds the null pointer
FIRST_BUFFER_REGION = 1024
LINE_BYTES = 64
COORDINATES = 13  # the registers that hold threadIdx, blockIdx, blockDim, gridDim and the lane
BLOCK_DIM_REGISTER = 6
FIRST_LOOP_VISIT = 3
NO_SITE, NOT_REACHED = -2, -1  # in place of a peak
LINE_RECORD_BYTES = 96  # a line with its number and its masks

INSTRUCTION = np.dtype(
    [
        ("op", "u1"),
        ("bits", "u1"),
        ("flags", "u2"),
        *((name, "u4") for name in ("to", "a", "b", "c", "extra")),
        ("constant", "i8"),
    ]
)
VALUE = np.dtype([("bits", "i8"), ("ideal", "i8"), ("tag", "u8")])
REACH = ("lowest", "highest", "lowest_stored", "highest_stored", "stored")
REGION = np.dtype([(name, "i8") for name in ("space", "size", "start", "buffer", *REACH)])
AXIS = np.dtype([(name, "i8") for name in ("extent", "stride", "reach")])
EXTENT = np.dtype([("lowest", "i8"), ("highest", "i8")])
_SUM_WORDS = "site significant_bits total_operand pointer half_register inner_loop outer_loop address hits"
_SUM_FIGURES = "count terms sizes squares largest meant gained overflow inner_trips outer_trips"
FLOAT_SUM = np.dtype([*((name, "i8") for name in _SUM_WORDS.split()), *((name, "f8") for name in _SUM_FIGURES.split())])


def array_region(number: int) -> int:
    """Returns the region of the program's array with this number."""
    return FIRST_ARRAY_REGION + number


def region_address(region: int) -> int:
    return (region << REGION_BITS) + REGION_START


def split_address(address: int) -> tuple[int, int]:
    """Returns its region, and its offset from the start of that."""
    region, rest = divmod(address % 2**64, 1 << REGION_BITS)
    return region, rest - REGION_START


def _words(names: str) -> list[tuple[str, type[ctypes.c_int64]]]:
    return [(name, ctypes.c_int64) for name in names.split()]


class Origin(ctypes.Structure):
    _fields_ = _words("cause site a b ideal result block thread")


class Incident(ctypes.Structure):
    _fields_ = (
        *_words("stop site block thread address true_address bytes alignment writes"),
        *_words("other_site other_block other_thread threads_arrived ticket ticket_step is_in_flight"),
        *_words("blocks_tallied may_be_waiting longest_loop after_skipping suspected"),
        ("origin", Origin),
    )

    @property
    def is_wrap(self) -> bool:
        """Whether it is of a wrong integer, rather than of an undefined value or of a fault such as a race."""
        return self.origin.cause not in (Cause.NO_CAUSE, *UNDEFINED_CAUSES)


class Arrival(ctypes.Structure):
    _fields_ = (("first", Incident), *_words("path peak_bits misses_buffer stored_bits next"))


SLOT_COUNTERS = 4


class SlotCounter(ctypes.Structure):
    _fields_ = _words("address bytes first latest draws weighted_draws")


class Setup(ctypes.Structure):
    _fields_ = (
        *_words("code instructions loops functions registers register_count regions region_count first_buffer"),
        *_words("statics shared_bytes shared_grain frame_bytes"),
        ("block", ctypes.c_int64 * 3),
        ("grid", ctypes.c_int64 * 3),
        *_words("waits extents float_sums float_sum_count ticket_site peaks is_widened"),
    )


class BatchLimits(ctypes.Structure):
    _fields_ = _words(
        "skip_after pauses block_steps batch_steps lines batch_lines is_fair_sample "
        "ticket_steps tickets skips_tickets is_probe"
    )


class Buffer(ctypes.Structure):
    _fields_ = _words(
        "size element_shift is_signed is_unsigned table table_bytes key low span step rise host blank partial "
        "read_only may_be_stored host_unwritten axes axis_count line_count lines recent slots slot_count capacity"
    )


def static_assertions() -> str:
    """Returns C++ that compiles only if the engine's declarations agree with these."""
    facts = {
        "kRegionBits": REGION_BITS,
        "kLineBytes": LINE_BYTES,
        "kLane + 1": COORDINATES,
        "kBlockDim": BLOCK_DIM_REGISTER,
        "kNoSite": NO_SITE,
        "sizeof(Line)": LINE_RECORD_BYTES,
        "kFirstVisit": FIRST_LOOP_VISIT,
    }
    for enum in (Op, Flag, LoopFlag, Space, State, Cause, Stop, Path, SmallFloat, FragmentType, Promise, Knowledge):
        for name, value in enum.__members__.items():
            facts[f"{enum.__name__}::k{name.title().replace('_', '')}"] = int(value)
    for struct in (Origin, Incident, Arrival, Setup, BatchLimits, Buffer):
        facts[f"sizeof({struct.__name__})"] = ctypes.sizeof(struct)
        for member, *_ in struct._fields_:
            facts[f"__builtin_offsetof({struct.__name__}, {member})"] = getattr(struct, member).offset
    rows = {"Instruction": INSTRUCTION, "Value": VALUE, "Region": REGION, "Axis": AXIS}
    for name, dtype in {**rows, "Extent": EXTENT, "FloatSum": FLOAT_SUM}.items():
        facts[f"sizeof({name})"] = dtype.itemsize
        for member, (_, offset, *_) in (dtype.fields or {}).items():
            facts[f"__builtin_offsetof({name}, {member})"] = offset
    return "".join(f'static_assert({fact} == {value}, "layout.py differs");\n' for fact, value in facts.items())
