"""Launches over the virtual GPU's memory: what kernels read, what they leave, and what made-up values may decide."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from virtual.inside.launcher import count_up, holding, launch, new

from lt_harness.sim import budgets
from lt_harness.verdicts.judge import Judge
from lt_harness.virtual.contents import Fill, FloatRange, Range, Sequence, Unknown
from lt_harness.virtual.gpu import the_gpu

LARGE = 3_000_000_000
INT32, INT64 = np.dtype("int32"), np.dtype("int64")


def values(allocation, dtype):
    return allocation.read(0, allocation.nbytes).view(dtype).tolist()


def test_a_small_launch_leaves_real_values():
    out = count_up(1000)
    assert values(out, "int64") == list(range(1000)) and not out.made_up


def test_a_pointer_into_an_allocation_is_checked_against_that_allocation():
    out = holding(np.full(8, 9, np.int64))
    assert not launch("count_up", 5, out.address + 24, 5).findings
    assert values(out, "int64") == [9, 9, 9, 0, 1, 2, 3, 4]
    assert [finding.kind for finding in launch("count_up", 6, out.address + 24, 6).findings] == ["out-of-bounds"]
    assert out.made_up


def test_a_sampled_launch_leaves_the_range_of_what_it_wrote():
    out = count_up(LARGE)
    assert out.contents == Range(INT64, 0, LARGE - 1) and out.made_up


def test_a_few_real_elements_of_a_large_allocation_give_real_results():
    table, out = new(LARGE, "float32", Fill(np.float32(2.5).tobytes())), new(2, "float32")
    assert launch("take_rows", 2, out, table, holding(np.array([0, 77], np.int32)), 2).is_whole
    assert values(out, "float32") == [2.5, 2.5] and not out.made_up
    table.describe(Unknown())
    launch("take_rows", 2, out, table, holding(np.array([0, 77], np.int32)), 2)
    assert out.made_up


def test_pointers_in_structs_and_tables_are_followed_and_left_as_they_were():
    rows = [holding(np.array(row, np.int32)) for row in ([1, 2, 3], [0, 10, 20, 30])]
    starts = [rows[0].address, rows[1].address + 4]
    table, out = holding(np.array(starts, np.uint64)), new(4, "int32")
    argument = struct.pack("qQ", 2, table.address)
    assert not launch("add_rows", 3, out, argument, 3).findings
    assert values(out, "int32")[:3] == [11, 22, 33] and values(table, "uint64") == starts
    assert launch("add_rows", 4, out, argument, 4).findings[0].kind == "out-of-bounds"


def test_an_integer_and_its_padding_are_not_taken_for_a_pointer():
    out, large = new(1, "int32"), new(2**33, "uint8")
    looks_like_a_pointer = (large.address // 2**32 + 1) * 2**32 + 96
    assert not launch("store_value", 1, struct.pack("QQ", out.address, looks_like_a_pointer)).findings
    assert values(out, "int32") == [96]


@pytest.mark.parametrize(("highest_row", "kinds"), [(2**21 - 1, []), (2**21, ["signed-overflow"])])
def test_the_range_of_index_data_decides_and_a_finding_says_so(highest_row, kinds):
    rows = new(10**8, "int32", Range(INT32, 0, highest_row))
    launched = launch("take_rows", 10**8, new(10**8, "float32"), new(LARGE, "float32", Unknown()), rows, 10**8)
    assert [finding.kind for finding in launched.findings] == kinds and not Judge([launched]).obstacle
    assert all("`rows` were made up" in finding.notes[-1] for finding in launched.findings)


@pytest.mark.parametrize(
    ("ends", "has_finding", "has_verdict"),
    [
        (Sequence(INT64, 1, 1), False, True),
        (Sequence(INT64, 0, 1), True, True),
        (Range(INT64, 0, 5), True, True),
        (Range(INT64, 0, 5, attained=False), False, False),
        (Unknown(), False, False),
    ],
)
def test_integers_that_the_program_may_never_have_had_make_no_finding(ends, has_finding, has_verdict):
    out, table = new(10**8, "float32"), new(10**8, "float32", Unknown())
    launched = launch("take_before", 10**8, out, table, new(10**8, "int64", ends), 10**8)
    assert (bool(Judge([launched]).findings), not Judge([launched]).obstacle) == (has_finding, has_verdict)


def test_an_address_belongs_to_one_allocation_until_it_is_freed():
    memory = the_gpu().memory
    first, second = memory.allocate(4096), memory.allocate(4096)
    assert [memory.find(each.address + 4096) for each in (first, second)] == [first, second]
    memory.free(first.address)
    assert memory.find(first.address + 1) is None


@pytest.mark.parametrize(("written", "kinds"), [(10, []), (9, ["uninitialised"])])
def test_what_a_kernel_or_a_copy_left_unwritten_is_found_by_the_next_kernel(written, kinds):
    table = holding(np.zeros(10 * 1024, np.float32))
    ends, rows = new(10, "int64"), new(10, "int32")
    launch("count_up", written, ends, written)
    rows.write(0, np.full(written, 0, np.int32).view(np.uint8))
    from_kernel = launch("take_before", 10, new(10, "float32"), table.address + 4, ends, 10)
    from_copy = launch("take_rows", 10, new(10, "float32"), table, rows, 10)
    assert [[finding.kind for finding in each.findings] for each in (from_kernel, from_copy)] == [kinds, kinds]


def test_like_large_launches_get_smaller_samples_that_still_find_faults():
    count = LARGE + 4096
    runs = [launch("count_up", count, new(count, "int64"), count) for _ in range(8)]
    first, fifth, eighth = (runs[number - 1].blocks_run for number in (1, 5, 8))
    assert 10 * fifth < first == eighth
    assert launch("count_up", count + 4096, new(count + 4096, "int64"), count).blocks_run > 10 * fifth
    too_far = launch("count_up", count, new(count, "int64").address + 8, count)
    assert [finding.kind for finding in too_far.findings] == ["out-of-bounds"]


def test_a_launch_is_not_like_earlier_ones_with_another_count_or_start():
    threads, out = LARGE + 8192, new(LARGE + 8192, "int64")
    runs = [launch("count_up", threads, out, threads - less) for less in (3, 2, 1)]
    runs += [launch("count_up", threads, out.address + 8 * start, threads - 3) for start in (1, 2, 3)]
    assert 2 * min(run.blocks_run for run in runs) > runs[0].blocks_run


def test_a_like_launch_whose_last_block_is_idle_gets_the_usual_sample():
    count, out = holding(np.array([10**8], np.int64)), new(10**8 + 1, "float32")
    runs = [launch("fill_counted", 2 * 10**8, out, count) for _ in range(3)]
    assert not runs[2].findings and 2 * runs[2].blocks_run > runs[0].blocks_run


@pytest.mark.parametrize("kernel", ["append", "append_widely"])
@pytest.mark.parametrize(
    ("every", "capacity", "doubts"), [(1, 10**8, ["uncounted"]), (2, 10**8, []), (1, 5 * 10**7, [])]
)
def test_slots_that_the_whole_grid_would_draw_past_an_output_are_a_doubt(kernel, every, capacity, doubts):
    count = holding(np.zeros(1, np.int64))
    launched = launch(kernel, 10**8, new(5 * 10**7, "float32"), count, every, capacity)
    assert not launched.findings and [doubt.kind for doubt in launched.doubts] == doubts


@pytest.mark.parametrize(("steps", "outcome"), [(1000, "unfinished"), (2**62, "endless-loop")])
def test_nested_loops_over_a_tiny_tensor_are_slow_but_not_endless(monkeypatch, steps, outcome):
    monkeypatch.setattr(budgets, "_FOR_VALUES", replace(budgets._FOR_VALUES, block=10**6))
    launched = launch("chase", 1, holding(np.zeros(1000, np.int32)), new(1, "int32"), 1000, steps)
    assert [each.kind for each in (*launched.findings, *launched.doubts)] == [outcome]


@pytest.mark.parametrize(("waits", "kinds"), [(1, []), (0, ["race"])])
def test_made_up_elements_that_are_all_alike_do_not_hide_a_race(waits, kinds):
    count = 2 ** (28 + waits)
    data = new(count, "float32", FloatRange(0, 1))
    launched = launch("reverse_tiles", 1024, new(count, "float32"), data, count // 256, waits)
    assert [finding.kind for finding in launched.findings] == kinds and not Judge([launched]).obstacle


@pytest.mark.parametrize(("low", "kinds"), [(-1, []), (0, ["long-sum"])])
def test_a_float32_sum_of_made_up_elements_is_judged_by_their_range(low, kinds):
    data = new(10**9, "float32", FloatRange(low, 1))
    launched = launch("add_all", 10**9, holding(np.zeros(1, np.float32)), data, 10**9)
    assert [finding.kind for finding in launched.findings] == kinds and not Judge([launched]).obstacle


def test_a_block_for_each_tile_does_not_clear_a_smaller_grid_of_a_race():
    count = 2**30
    arguments = new(count, "float32"), new(count, "float32", FloatRange(0, 1)), count // 256, 0
    assert not launch("reverse_tiles", count, *arguments).findings
    assert [finding.kind for finding in launch("reverse_tiles", 1024, *arguments).findings] == ["race"]
