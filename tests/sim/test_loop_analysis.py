"""What the loop analysis says about loops that are built by hand."""

import pytest

from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim.analysis.dataflow import Dataflow
from lt_harness.sim.analysis.loops import find_loops
from lt_harness.sim.builder import FunctionBuilder
from lt_harness.sim.cuda.wording import CUDA_WORDING
from lt_harness.sim.engine.layout import LoopFlag
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import INT32, Operation, Predicate


class CountedLoop:
    """Is `for (i = 0, total = 0; i < n; i = i + 1) {}`, until a test adds to the body."""

    def __init__(self):
        builder = self.builder = FunctionBuilder(CUDA_WORDING)
        self.x, self.y = (builder.input(Field(name, Parameter(Kind.SIGNED, 4, pointer=True))) for name in "xy")
        self.n = builder.input(Field("n", Parameter(Kind.SIGNED, 4)))
        builder.jump("header")
        builder.block = "header"
        self.i, self.total = builder.phi(INT32), builder.phi(INT32)
        builder.add_incoming(self.i, 0, "entry")
        builder.add_incoming(self.total, 0, "entry")
        builder.branch(self.less(self.i, self.n), "body", "end")
        builder.block = "body"

    def less(self, a, b):
        return self.builder.compare(Predicate.LESS, INT32, a, b, signed=True)

    def compute(self, op, a, b):
        return self.builder.compute(op, INT32, a, b, signed=True)

    def load(self, pointer, index, **options):
        return self.builder.load(INT32, self.builder.offset(pointer, index, 4), **options)

    def store(self, pointer, index, value):
        self.builder.store(INT32, self.builder.offset(pointer, index, 4), value)

    def leave_if(self, condition, target="end"):
        onward = self.builder.new_label()
        self.builder.branch(condition, target, onward)
        self.builder.block = onward

    def analysed(self, next_i=None, next_total=0):
        builder = self.builder
        builder.add_incoming(self.i, next_i or self.compute(Operation.ADD, self.i, 1), builder.block)
        builder.add_incoming(self.total, next_total, builder.block)
        builder.jump("header")
        builder.block = "trap"
        builder.trap("a failed assertion")
        builder.block = "end"
        builder.return_()
        (loop,) = find_loops(Dataflow(builder.finish())).values()
        return loop


@pytest.fixture
def code():
    return CountedLoop()


def names(instructions):
    return [instruction.result for instruction in instructions]


def test_a_copy_may_be_skipped_through(code):
    code.store(code.y, code.i, code.load(code.x, code.i))
    loop = code.analysed()
    assert loop.blocks == {"header", "body"}
    assert loop.flags == LoopFlag.SKIPPABLE | LoopFlag.INDEPENDENT | LoopFlag.CLOSED
    assert names(loop.induction_variables) == names(loop.controls) == [code.i]
    assert [test.ends_loop for test in loop.tests] == [True]


def test_iterations_that_read_what_others_write_are_not_independent(code):
    code.store(code.y, code.i, code.load(code.y, 0))
    assert code.analysed().flags == LoopFlag.SKIPPABLE | LoopFlag.CLOSED


@pytest.mark.parametrize(("op", "is_induction"), [(Operation.SUBTRACT, True), (Operation.MULTIPLY, False)])
def test_an_induction_variable_moves_by_a_fixed_amount(code, op, is_induction):
    loop = code.analysed(next_i=code.compute(op, code.i, code.n))
    assert (code.i in names(loop.induction_variables)) == (LoopFlag.SKIPPABLE in loop.flags) == is_induction


@pytest.mark.parametrize(("target", "is_skippable"), [("end", False), ("trap", True)])
def test_data_that_can_end_a_loop_prevents_skipping_unless_it_only_traps(code, target, is_skippable):
    code.leave_if(code.less(code.load(code.x, code.i), 0), target)
    assert (LoopFlag.SKIPPABLE in code.analysed().flags) == is_skippable


@pytest.mark.parametrize(("factor", "ends"), [("n", [True, False]), ("i", [True])])
def test_only_linear_comparisons_are_followed(code, factor, ends):
    code.less(code.compute(Operation.MULTIPLY, code.i, getattr(code, factor)), 100)
    assert [test.ends_loop for test in code.analysed().tests] == ends


@pytest.mark.parametrize("steers", [False, True])
def test_a_total_is_a_running_sum_unless_it_steers_an_address(code, steers):
    grown = code.compute(Operation.ADD, code.total, code.load(code.x, code.i))
    code.store(code.y, code.total if steers else 0, grown)
    loop = code.analysed(next_total=grown)
    assert [names(running) for running in loop.sums] == ([] if steers else [[code.total, grown]])
    assert names(loop.left_behind) == [code.total]


@pytest.mark.parametrize("atomic", [False, True])
def test_a_loop_that_waits_on_an_atomic_load_is_not_closed(code, atomic):
    code.leave_if(code.less(code.load(code.x, 0, atomic=atomic), 0))
    assert code.analysed().flags & (LoopFlag.POLLS | LoopFlag.CLOSED) == (LoopFlag.POLLS if atomic else LoopFlag.CLOSED)


@pytest.mark.parametrize("moves", [False, True])
def test_a_loop_fills_an_array_if_its_stores_move_through_it(code, moves):
    code.store(code.builder.local_array(64), code.i if moves else 0, 1)
    assert (LoopFlag.FILLS_ARRAY in code.analysed().flags) == moves


def test_threads_that_meet_at_a_barrier_skip_together(code):
    code.builder.barrier()
    assert code.analysed().flags & (LoopFlag.BLOCK_WAITS | LoopFlag.WARP_WAITS) == LoopFlag.BLOCK_WAITS
