"""The one table of the kinds of finding. docs/findings.md, SARIF's rules and the pages' entries are made from it."""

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
    example: str  # a faulty line and its fix, with code in backticks

    def __new__(cls, name: str, basis: Basis = Basis.CODE, meaning: str = "", fix: str = "", example: str = "") -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.basis, kind.meaning, kind.fix, kind.example = name, basis, meaning, fix, example
        return kind

    @property
    def entry(self) -> str:
        """What the manual says of this kind."""
        return f"{self.meaning} {self.example}"

    SIGNED_OVERFLOW = (
        "signed-overflow",
        Basis.INTEGER,
        "A signed sum, difference or product does not fit. In Triton, which lets it wrap, only if it is used.",
        "widen an operand to 64 bits",
        "`x[row * cols]` wraps once the product passes 2^31. Widen an operand first: `int64_t(row) * cols`, or "
        "`row.to(tl.int64) * cols` in Triton. A cast after the product comes too late.",
    )
    UNSIGNED_WRAP = (
        "unsigned-wrap",
        Basis.INTEGER,
        "An unsigned value wraps, and reaches an address, a comparison, a float or an index output.",
        "widen an operand to 64 bits",
        "`x[blockIdx.x * blockDim.x]` wraps at 2^32. Write `int64_t(blockIdx.x) * blockDim.x`.",
    )
    NARROWING = (
        "narrowing",
        Basis.INTEGER,
        "A value loses bits or changes sign, by a conversion or a 32-bit mask such as `~31u`, and is then used so.",
        "widen the type that receives it",
        "`int n = x.numel();` loses the high bits. Declare `n` as `int64_t`.",
    )
    FLOAT_INDEX = (
        "float-index",
        Basis.INTEGER,
        "A float rounds an integer that is then used as an integer again, or stored as it is.",
        "keep the index in an integer type",
        "`x[int(float(i))]` rounds `i` past 2^24. Keep the index in an integer type.",
    )
    COUNTER_OVERFLOW = (
        "counter-overflow",
        Basis.INTEGER,
        "A 32-bit atomic counter passes its limit, or will by the end of the grid. A float's limit is 2^24.",
        "count in 64 bits",
        "`atomicAdd(count, 1)` overflows an `int` after 2^31 matches. Count in `unsigned long long`.",
    )
    ARGUMENT = (
        "argument",
        Basis.INTEGER,
        "A value does not fit its parameter.",
        "widen the parameter",
        "A size of five billion is passed to `int n`. Widen the parameter.",
    )
    DOES_NOT_COMPILE = (
        "does-not-compile",
        Basis.CODE,
        "A Triton kernel stops compiling once an argument passes 2^31.",
        "make the values that it is combined with 64-bit from the start",
        "In Triton, `at = 0` and then `at += stride` in a loop stops compiling once `stride` passes 2^31 and so "
        "becomes an int64. Start with `at = tl.cast(0, tl.int64)`.",
    )
    OUT_OF_BOUNDS = (
        "out-of-bounds",
        Basis.DATA,
        "An access lies outside its buffer or array, or between the elements of a launch file's strided view.",
        "test the index against the buffer's size, or size the buffer for it",
        "`y[i] = 0` runs past the end in the last block. Guard it with `if (i < n)`, or a mask in Triton.",
    )
    MISALIGNED = (
        "misaligned",
        Basis.DATA,
        "An access is not aligned for its type.",
        "round the offset, or use a narrower type",
        "A `float4` is loaded from `x + 1`. Round the offset, or load single floats.",
    )
    INPUT_WRITTEN = (
        "input-written",
        Basis.CODE,
        "A kernel stores to a launch file's tensor whose role is `in`.",
        "write elsewhere",
        "A kernel uses its input as scratch. Write elsewhere, or give the tensor the role `inout`.",
    )
    UNWRITTEN = (
        "unwritten",
        Basis.CODE,
        "No block writes a part of an output, and nothing fills it later.",
        "launch enough blocks, or loop over what the grid does not cover",
        "A grid of `min(blocks, 65535)` leaves the output's end unwritten. Launch enough blocks, or loop over the "
        "rest.",
    )
    UNINITIALISED = (
        "uninitialised",
        Basis.DATA,
        "Memory that nothing has written, or a variable with no value, reaches an output, an address or a branch.",
        "write it before it is read",
        "`float sum; sum += x[i];` starts from no value. Write `float sum = 0;`.",
    )
    DIVISION_BY_ZERO = (
        "division-by-zero",
        Basis.DATA,
        "An integer is divided by zero, and the result is used.",
        "test the divisor first",
        "`total / count` meets an empty segment. Test `count` first.",
    )
    ABSENT_LANE = (
        "absent-lane",
        Basis.CODE,
        "A shuffle takes a value from a lane that has returned, is not in the mask, or lies past the block's end.",
        "keep every lane until after the shuffle",
        "`if (i >= n) return;` comes before a `__shfl_down_sync`. Keep those lanes until after the shuffle, and give "
        "them zeros.",
    )
    BROKEN_PROMISE = (
        "broken-promise",
        Basis.DATA,
        "A value is not what `tl.multiple_of`, `tl.max_contiguous`, `tl.max_constancy` or `tl.assume` says.",
        "remove the hint, or give it only where it holds",
        "`tl.multiple_of(row * stride, 16)` meets a stride of 1,025. Remove the hint, or give it only where it holds.",
    )
    REPEATED_DRAWS = (
        "repeated-draws",
        Basis.CODE,
        "Only the low word of a position past 2^32 goes into a random generator.",
        "give the generator both words of the position",
        "A generator's counter is `uint32_t(i)`, so its numbers repeat after 2^32 elements. Give it `i >> 32` as well.",
    )
    LONG_SUM = (
        "long-sum",
        Basis.CODE,
        "An uncompensated sum of floats passes 65,504 in `float16`, or grows until its terms no longer change it.",
        "sum in a wider type, or in stages",
        "A `float` that adds ones stops growing at 2^24. Sum in a wider type, or in stages.",
    )
    LAUNCH_LIMIT = (
        "launch-limit",
        Basis.CODE,
        "CUDA refuses the grid, the block, its shared memory or its registers, or the launch does nothing.",
        "keep the launch within the card's limits",
        "`dim3(1, rows)` is refused past 65,535 rows. Put the long axis on x.",
    )
    BARRIER = (
        "barrier",
        Basis.DATA,
        "Only some threads reach a barrier or a warp operation. Whole warps that have returned do not count.",
        "let every thread reach it",
        "`if (threadIdx.x % 2) __syncthreads();` leaves out half of each warp. Move the barrier out of the branch.",
    )
    RACE = (
        "race",
        Basis.DATA,
        "Two threads use the same shared or global bytes, one of them changes them, and nothing orders the two.",
        "order them with a barrier or an atomic",
        "A thread reads `tile[j]`, which another has just written. Put `__syncthreads()` between the two.",
    )
    ENDLESS_LOOP = (
        "endless-loop",
        Basis.DATA,
        "A loop returns to an earlier state, or outlasts the budget with more turns than tiny tensors have elements.",
        "see that each turn brings the loop nearer to its end",
        "`for (uint8_t i = 0; i < 300; ++i)` never ends. Give the counter a type that can reach the bound.",
    )
    TRAP = (
        "trap",
        Basis.DATA,
        "An assertion in a kernel fails, or it traps.",
        "refuse such a call on the host",
        "`assert(cols <= 1024)` fails in a kernel. Refuse such a call on the host.",
    )
    HOST_ACCESS = (
        "host-access",
        Basis.CODE,
        "Host code reads or writes GPU memory directly.",
        "copy it with cudaMemcpy, or use managed memory",
        "Host code reads `x[0]` from `cudaMalloc`'s memory. Copy it with `cudaMemcpy`, or use managed memory.",
    )
    INVALID_CALL = (
        "invalid-call",
        Basis.CODE,
        "The CUDA runtime refuses a call.",
        "correct its arguments",
        "`cudaFree(x)` is called twice. Correct the call that the finding names.",
    )
    TEST_FAILURE = (
        "test-failure",
        Basis.CODE,
        "In a pytest run, an assertion fails on real values.",
        "correct the kernel, or the test",
        "`assert_close(out, expected)` fails on real values. Correct the kernel, or the test.",
    )
