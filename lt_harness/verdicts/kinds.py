"""The one table of the kinds of finding. SARIF's rules and the manual's table are made from it."""

from enum import Enum, StrEnum, auto
from typing import Self


class Basis(Enum):
    """What a finding rests on, which decides how the judge weighs it."""

    INTEGER = auto()  # an integer parted from its true value; all such findings on one line need the same edit
    DATA = auto()  # inputs that the program could not really have had, such as offsets that fall, are enough for it
    CODE = auto()


class FindingKind(StrEnum):
    basis: Basis
    meaning: str
    fix: str  # for a finding that has no advice of its own

    def __new__(cls, name: str, basis: Basis = Basis.CODE, meaning: str = "", fix: str = "") -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.basis, kind.meaning, kind.fix = name, basis, meaning, fix
        return kind

    SIGNED_OVERFLOW = (
        "signed-overflow",
        Basis.INTEGER,
        "A signed sum, difference or product does not fit. In Triton, which lets it wrap, only if it is used.",
        "widen an operand to 64 bits",
    )
    UNSIGNED_WRAP = (
        "unsigned-wrap",
        Basis.INTEGER,
        "An unsigned value wraps, and reaches an address, a comparison, a float or an index output.",
        "widen an operand to 64 bits",
    )
    NARROWING = (
        "narrowing",
        Basis.INTEGER,
        "A value loses bits or changes sign, by a conversion or a 32-bit mask such as `~31u`, and is then used so.",
        "widen the type that receives it",
    )
    FLOAT_INDEX = (
        "float-index",
        Basis.INTEGER,
        "A float rounds an integer that is then used as an integer again, or stored as it is.",
        "keep the index in an integer type",
    )
    COUNTER_OVERFLOW = (
        "counter-overflow",
        Basis.INTEGER,
        "A 32-bit atomic counter passes its limit, or will by the end of the grid. A float's limit is 2^24.",
        "count in 64 bits",
    )
    ARGUMENT = ("argument", Basis.INTEGER, "A value does not fit its parameter.", "widen the parameter")
    DOES_NOT_COMPILE = (
        "does-not-compile",
        Basis.CODE,
        "A Triton kernel stops compiling once an argument passes 2^31.",
        "make the values that it is combined with 64-bit from the start",
    )
    OUT_OF_BOUNDS = (
        "out-of-bounds",
        Basis.DATA,
        "An access lies outside its buffer or array, or between the elements of a launch file's strided view.",
        "test the index against the buffer's size, or size the buffer for it",
    )
    MISALIGNED = (
        "misaligned",
        Basis.DATA,
        "An access is not aligned for its type.",
        "round the offset, or use a narrower type",
    )
    INPUT_WRITTEN = (
        "input-written",
        Basis.CODE,
        "A kernel stores to a launch file's tensor whose role is `in`.",
        "write elsewhere",
    )
    UNWRITTEN = (
        "unwritten",
        Basis.CODE,
        "No block writes a part of an output, and nothing fills it later.",
        "launch enough blocks, or loop over what the grid does not cover",
    )
    UNINITIALISED = (
        "uninitialised",
        Basis.DATA,
        "Memory that nothing has written, or a variable with no value, reaches an output, an address or a branch.",
        "write it before it is read",
    )
    DIVISION_BY_ZERO = (
        "division-by-zero",
        Basis.DATA,
        "An integer is divided by zero, and the result is used.",
        "test the divisor first",
    )
    ABSENT_LANE = (
        "absent-lane",
        Basis.CODE,
        "A shuffle takes a value from a lane that has returned, is not in the mask, or lies past the block's end.",
        "keep every lane until after the shuffle",
    )
    BROKEN_PROMISE = (
        "broken-promise",
        Basis.DATA,
        "A value is not what `tl.multiple_of`, `tl.max_contiguous`, `tl.max_constancy` or `tl.assume` says.",
        "remove the hint, or give it only where it holds",
    )
    REPEATED_DRAWS = (
        "repeated-draws",
        Basis.CODE,
        "Only the low word of a position past 2^32 goes into a random generator.",
        "give the generator both words of the position",
    )
    LONG_SUM = (
        "long-sum",
        Basis.CODE,
        "An uncompensated sum of floats passes 65,504 in `float16`, or grows until its terms no longer change it.",
        "sum in a wider type, or in stages",
    )
    LAUNCH_LIMIT = (
        "launch-limit",
        Basis.CODE,
        "CUDA refuses the grid, the block, its shared memory or its registers, or the launch does nothing.",
        "keep the launch within the card's limits",
    )
    BARRIER = (
        "barrier",
        Basis.DATA,
        "Only some threads reach a barrier or a warp operation. Whole warps that have returned do not count.",
        "let every thread reach it",
    )
    RACE = (
        "race",
        Basis.DATA,
        "Two threads use the same shared or global bytes, one of them changes them, and nothing orders the two.",
        "order them with a barrier or an atomic",
    )
    ENDLESS_LOOP = (
        "endless-loop",
        Basis.DATA,
        "A loop returns to an earlier state, or outlasts the budget on tiny tensors.",
        "see that each turn brings the loop nearer to its end",
    )
    TRAP = ("trap", Basis.DATA, "An assertion in a kernel fails, or it traps.", "refuse such a call on the host")
    HOST_ACCESS = (
        "host-access",
        Basis.CODE,
        "Host code reads or writes GPU memory directly.",
        "copy it with cudaMemcpy, or use managed memory",
    )
    INVALID_CALL = ("invalid-call", Basis.CODE, "The CUDA runtime refuses a call.", "correct its arguments")
    TEST_FAILURE = (
        "test-failure",
        Basis.CODE,
        "In a pytest run, an assertion fails on real values.",
        "correct the kernel, or the test",
    )


def manual_table() -> str:
    """Returns the table of docs/sim.md."""
    rows = [f"| `{kind}` | {kind.meaning} |" for kind in FindingKind]
    return "\n".join(["| Kind | Finding |", "|---|---|", *rows])
