"""What a new release of Triton must get right on the virtual GPU. Each check returns whether it did."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import Judge, Word
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.gpu import the_gpu

_WIDTH = 16


class _Floats:
    """Triton takes this for a tensor, so these checks need no PyTorch."""

    dtype = "float32"

    def __init__(self, count: int) -> None:
        self.allocation = the_gpu().memory.allocate(4 * count)
        self.allocation.dtype = np.dtype(self.dtype)

    def data_ptr(self) -> int:
        return self.allocation.address


@triton.jit  # type: ignore[untyped-decorator]
def _sum_products(x, out, turns, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    lanes = tl.arange(0, WIDTH)
    square = tl.load(x + lanes[:, None] * WIDTH + lanes[None, :], mask=lanes[:, None] < turns, other=0.0)
    total = tl.zeros((WIDTH,), tl.float32)
    for turn in range(turns):
        if turn % 2 == 0:
            total += tl.sum(tl.dot(square, tl.trans(square)), 1)
    tl.store(out + lanes, tl.cumsum(tl.sqrt(total), 0))


@triton.jit  # type: ignore[untyped-decorator]
def _fill_rows(out, stride, TYPE: tl.constexpr, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    start = tl.program_id(0).to(TYPE) * stride.to(TYPE)
    tl.store(out + start + tl.arange(0, WIDTH), 1.0)


def _findings(kernel: Any, rows: int, *arguments: Any) -> list[Finding] | None:
    """Returns None if there is no verdict."""
    with the_gpu().recording() as records:
        kernel[(rows,)](_Floats(rows * _WIDTH), _WIDTH, *arguments)
    judge = Judge(records)
    return None if judge.word is Word.INCONCLUSIVE else [judged.finding for judged in judge.findings]


def a_kernel_computes() -> bool:
    values = np.arange(_WIDTH**2, dtype=np.float32).reshape(_WIDTH, _WIDTH) % 5
    x, out = _Floats(values.size), _Floats(_WIDTH)
    x.allocation.write(0, values.ravel().view(np.uint8))
    _sum_products[(1,)](x, out, 3, _WIDTH)
    values[3:] = 0
    expected = np.sqrt(2 * (values @ values.T).sum(1)).cumsum()
    return bool(np.allclose(out.allocation.read(0, 4 * _WIDTH).view(np.float32), expected))


def an_overflow_is_found_at_its_line() -> bool:
    (finding,) = _findings(_fill_rows, 2**28, tl.int32, _WIDTH) or []
    return finding.kind is FindingKind.SIGNED_OVERFLOW and finding.place is not None and "*" in finding.place.text


def wide_and_unsigned_offsets_are_clean() -> bool:
    return all(_findings(_fill_rows, 2**28, of, _WIDTH) == [] for of in (tl.int64, tl.uint32))


def every_configuration_is_checked() -> bool:
    configs = [triton.Config({"WIDTH": width}) for width in (_WIDTH, 2 * _WIDTH)]
    found = _findings(triton.autotune(configs, key=["stride"])(_fill_rows), 4, tl.int32) or []
    return [finding.kind for finding in found] == [FindingKind.OUT_OF_BOUNDS]


CHECKS = [
    a_kernel_computes,
    an_overflow_is_found_at_its_line,
    wide_and_unsigned_offsets_are_clean,
    every_configuration_is_checked,
]
