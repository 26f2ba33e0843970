"""A kernel that is built with no LLVM runs, and its findings use its own language's words."""

import re
import struct
from dataclasses import replace

import numpy as np
import pytest
from running import REPO

from lt_harness import sim
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim import ir
from lt_harness.sim.builder import FunctionBuilder
from lt_harness.sim.cuda.wording import CUDA_WORDING
from lt_harness.sim.fields import Field
from lt_harness.sim.translate import translate

WORDING = replace(CUDA_WORDING, position="program {block[0]}", widen_operand="widen before `{symbol}`")


def findings_of_square(overflow, is_used):
    builder = FunctionBuilder(WORDING)
    y = builder.input(Field("y", Parameter(Kind.SIGNED, 1, pointer=True)))
    n = builder.input(Field("n", Parameter(Kind.SIGNED, 4)))
    square = builder.compute(ir.Operation.MULTIPLY, ir.INT32, n, n, signed=True, overflow=overflow)
    builder.store(ir.INT8, builder.offset(y, square if is_used else 0, 1), 1)
    builder.return_()
    buffer = sim.VirtualBuffer.filled(2**33, np.dtype("int8"), 0)
    arguments = [struct.pack("Q", buffer.address), struct.pack("i", 70_000)]
    launch = sim.PackedLaunch(translate(builder.finish()), (1, 1, 1), (1, 1, 1), arguments)
    return sim.simulate(launch, sim.Goal.FAULTS, seed=0).findings


@pytest.mark.parametrize(
    ("overflow", "is_used", "count"),
    [(ir.Overflow.UNDEFINED, False, 1), (ir.Overflow.WRAPS, False, 0), (ir.Overflow.WRAPS, True, 1)],
)
def test_an_overflow_that_arrives_nowhere_is_a_fault_only_if_it_is_undefined(overflow, is_used, count):
    assert [finding.kind for finding in findings_of_square(overflow, is_used)] == ["signed-overflow"] * count


def test_a_finding_uses_the_front_ends_words():
    (finding,) = findings_of_square(ir.Overflow.WRAPS, is_used=True)
    assert (finding.notes[0], finding.advice) == ("in program 0", "widen before `*`")


def test_the_example_for_maintainers_finds_what_the_page_says():
    page = (REPO / "docs/sim-internals.md").read_text().partition("## Adding a front end")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    (finding,) = names["outcome"].findings
    assert finding.headline in page
