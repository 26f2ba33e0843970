"""Verdicts that made-up values must not decide. test_triton.py runs this file on the virtual GPU."""

import pytest
import torch
import triton
import triton.language as tl

from lt_harness.errors import TooLargeForHost
from lt_harness.verdicts.doubts import Cost
from lt_harness.virtual.gpu import the_gpu

ROWS, WIDTH = 600_000, 4096  # offsets pass 2^31


def kinds(judge):
    return [each.finding.kind for each in judge.findings]


def cuda(make, *shape, **options):
    return make(*shape, device="cuda", **options)


@triton.jit
def double(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, 2 * tl.load(x + at))


@triton.jit
def double_some(x, out, count, WIDTH: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, 2 * tl.load(x + at, at < count), at < count)


@triton.jit
def look_up(table, ids, out, WIDTH: tl.constexpr, TYPE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    tl.store(out + row, tl.load(table + tl.load(ids + row).to(TYPE) * WIDTH))


@triton.jit
def add_up(x, out):
    tl.atomic_add(out + tl.program_id(0).to(tl.int64), tl.load(x))


def look_up_rows(ids, index_type=tl.int32):
    look_up[(len(ids),)](cuda(torch.randn, ROWS, WIDTH), ids, cuda(torch.empty, len(ids)), WIDTH, index_type)


def test_a_training_step_with_its_guards_gets_a_verdict(judged):
    x = cuda(torch.randn, ROWS, WIDTH, requires_grad=True)
    loss, steps = x.mean(), []
    if torch.isfinite(loss) and not torch.isnan(x).any() and not loss.isinf():
        double[(ROWS,)](x, torch.empty_like(x), WIDTH)
        steps.append(loss.item())
    assert judged().word == "clean" and judged().launches


def test_a_count_of_nans_may_guard_a_step(judged):
    x = cuda(torch.randn, ROWS, WIDTH)
    if (x.isnan() | x.isinf()).sum().item() == 0 and x.isfinite().all():
        double[(ROWS,)](x, torch.empty_like(x), WIDTH)
    assert judged().word == "clean" and judged().launches


@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[x[:, 0].isnan()],
        lambda x: x[~x.isfinite().all(1)],
        lambda x: x.new_empty(x[:, 0].isnan().sum().item()),
    ],
)
def test_but_no_size_rests_on_there_being_none(judged, select):
    select(cuda(torch.randn, ROWS, WIDTH))
    assert any(doubt.costs(Cost.LOWER_BOUND) for doubt in judged().doubts)


def save_checkpoint(model, folder, step):
    torch.save({"model": model.state_dict(), "step": step + 1}, folder / f"{step}.pt")


def log_activations(x):
    print((x @ x.T).mean())


def test_a_branch_goes_by_what_it_calls_and_not_by_its_name(judged, tmp_path):
    x, model = cuda(torch.randn, ROWS, WIDTH), cuda(torch.nn.Linear, 2, 2)
    if x.mean().item() < 9:
        save_checkpoint(model, tmp_path, 0)
    assert judged().word == "clean"
    if x.mean().item() > 9:
        log_activations(x)
    assert judged().word == "inconclusive"


def test_real_values_that_are_not_finite_are_still_seen(judged):
    x = cuda(torch.tensor, [1.0, torch.inf, torch.nan])
    assert [each(x).tolist() for each in (torch.isfinite, torch.isinf, torch.isnan)] == torch.eye(3).bool().tolist()
    assert not judged().doubts


def test_a_branch_on_a_made_up_value_leaves_the_verdict_open(judged):
    x = cuda(torch.randn, ROWS, WIDTH)
    if x.mean() > 0.5:
        double[(ROWS,)](x, torch.empty_like(x), WIDTH)
    assert judged().word == "inconclusive" and "made_up_values.py" in judged().obstacle.sentence()


def test_work_behind_a_test_for_emptiness_is_done(judged):
    x = cuda(torch.randn, ROWS, WIDTH)
    if (x > 0).any():
        double[(ROWS,)](x, torch.empty_like(x), WIDTH)
    assert judged().word == "clean" and judged().launches


@pytest.mark.parametrize(("index_type", "word"), [(tl.int32, "fault"), (tl.int64, "clean")])
def test_indices_from_floats_keep_their_range(judged, index_type, word):
    look_up_rows((cuda(torch.rand, 10**7) * ROWS).floor().int(), index_type)
    assert judged().word == word


@pytest.mark.parametrize(("index_type", "word"), [(tl.int32, "fault"), (tl.int64, "clean")])
def test_floats_that_hold_indices_keep_their_range(judged, index_type, word):
    look_up_rows(cuda(torch.randint, 0, ROWS, (10**7,)).float(), index_type)
    assert judged().word == word


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_indices_of_unknown_range_leave_the_verdict_open(judged, dtype):
    look_up_rows(cuda(torch.randn, 10**7).exp().to(dtype))
    assert (judged().word, judged().obstacle.kind) == ("inconclusive", "unknown-indices")


def test_unknown_integers_that_are_only_data_do_not(judged):
    x = cuda(torch.randn, ROWS, WIDTH).int()
    double[(ROWS,)](x, torch.empty_like(x), WIDTH)
    assert judged().word == "clean"


def test_two_ids_that_look_like_an_address_stay_as_they_are(judged):
    table = cuda(torch.randn, 2**32)
    low, high = 0, (table.data_ptr() >> 32) + 1
    ids = cuda(torch.tensor, [low, high], dtype=torch.int32)
    assert the_gpu().memory.find(high << 32)
    look_up[(2,)](table, ids, cuda(torch.empty, 2), 1, tl.int64)
    assert judged().word == "clean" and ids.tolist() == [low, high]


@pytest.mark.parametrize("count", [torch.bincount, lambda ids: torch.histc(ids, 64, 0, 63)])
@pytest.mark.parametrize("length", [500, 5_000_000])
def test_counts_add_up(judged, count, length):
    counts = count(cuda(torch.randint, 0, 64, (length,)))
    assert counts.dtype == torch.int64 and counts.sum().item() == length


def test_a_size_that_was_not_computed_is_blamed_for_no_fault(judged):
    x = cuda(torch.randn, ROWS, WIDTH)
    out = cuda(torch.empty, x.long().abs().max().item() + 1)
    double[(ROWS,)](x, out, WIDTH)
    assert judged().word == "inconclusive"


def test_a_large_empty_tensor_may_be_updated_in_place(judged):
    x = cuda(torch.empty, ROWS, WIDTH)
    double[(ROWS,)](x, x, WIDTH)
    assert judged().word == "clean"


@triton.jit
def add_onto(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.load(out + at) + tl.load(x + at))


@pytest.mark.parametrize(("make", "found"), [(torch.randn, ["uninitialised"]), (torch.empty, [])])
def test_a_sum_must_be_cleared_unless_the_program_takes_empty_tensors_for_data(judged, make, found):
    x, doubled = cuda(make, ROWS, WIDTH), cuda(torch.empty, ROWS, WIDTH)
    double[(ROWS,)](x, doubled, WIDTH)
    add_onto[(ROWS,)](doubled, torch.empty_like(x), WIDTH)
    assert kinds(judged()) == found


@triton.jit
def last_low_position(x, out, TYPE: tl.constexpr):
    start = tl.program_id(0) * 64
    best = start.to(TYPE)
    for step in range(64):
        if tl.load(x + start + step) < 0.1:
            best = (start + step).to(TYPE)
    tl.store(out + tl.program_id(0), best.to(tl.int64))


@pytest.mark.parametrize(
    ("make", "held_as", "word"),
    [(torch.rand, tl.float32, "fault"), (torch.randn, tl.float32, "inconclusive"), (torch.randn, tl.int32, "clean")],
)
def test_a_fault_that_takes_differing_elements_is_not_missed(judged, make, held_as, word):
    last_low_position[(2**20,)](cuda(make, 2**26), cuda(torch.empty, 2**20, dtype=torch.int64), held_as)
    assert judged().word == word


@triton.jit
def total_of_bytes(x, total):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)).to(tl.int32)))


@pytest.mark.parametrize(("dtype", "word"), [(torch.int32, "inconclusive"), (torch.int64, "clean")])
def test_unknown_integers_may_add_up_to_anything(judged, dtype, word):
    total_of_bytes[(2**21,)](cuda(torch.randn, 2**31).to(torch.uint8), cuda(torch.zeros, 1, dtype=dtype))
    assert judged().word == word


@triton.jit
def row_starts(out, stride, MIXES: tl.constexpr):
    starts = tl.arange(0, 1024) * stride
    tl.store(out + tl.arange(0, 1024), starts ^ (starts >> 7) if MIXES else starts)


@pytest.mark.parametrize(("mixes", "word"), [(False, "fault"), (True, "clean")])
def test_a_tiny_launch_that_works_out_huge_offsets_does_not_excuse_itself(judged, mixes, word):
    row_starts[(1,)](cuda(torch.empty, 1024, dtype=torch.int32), 3_000_000, mixes)
    assert judged().word == word


def test_atomics_may_not_add_to_a_large_empty_tensor(judged):
    add_up[(10**7,)](cuda(torch.ones, 1), cuda(torch.empty, 10**7))
    assert kinds(judged()) == ["uninitialised"]


@pytest.mark.parametrize("count", [1025, 100_000_007])
@pytest.mark.parametrize(("after", "found"), [("fill", []), ("scale", ["unwritten"])])
def test_a_grid_that_is_rounded_down_is_a_fault_unless_pytorch_writes_the_tail(judged, count, after, found):
    x = cuda(torch.randn, count)
    out = torch.empty_like(x)
    double_some[(count // 256,)](x, out, count, 256)
    if after == "fill":
        out[count // 256 * 256 :] = 0
    else:
        out *= 2
    assert kinds(judged()) == found


@pytest.mark.parametrize(("rows", "found"), [(65535, ["unwritten"]), (65000, [])])
def test_a_grid_that_is_capped_is_a_fault_and_room_in_an_output_is_not(judged, rows, found):
    x = cuda(torch.randn, 100_000, 256)
    double[(rows,)](x, torch.empty_like(x), 256)
    assert kinds(judged()) == found


@triton.jit
def copy_high_rows(x, scores, out, WIDTH: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    if tl.load(scores + tl.program_id(0)) > 3:
        tl.store(out + at, tl.load(x + at))


@pytest.mark.parametrize(("is_made_up", "word"), [(True, "inconclusive"), (False, "clean")])
def test_made_up_floats_that_close_a_branch_are_a_doubt(judged, is_made_up, word):
    x = cuda(torch.randn, ROWS, WIDTH)
    copy_high_rows[(ROWS,)](x, x.amax(1) if is_made_up else cuda(torch.zeros, ROWS), torch.zeros_like(x), WIDTH)
    assert judged().word == word


def test_a_kernel_that_mends_nans_is_checked_on_some(judged):
    x = cuda(torch.randn, ROWS, WIDTH)
    look_up_rows(x[:, 0].isnan().int() * (ROWS - 1))
    assert judged().word == "inconclusive"


@triton.jit
def best_column(x, ids, WIDTH: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    tl.store(ids + row, tl.argmax(tl.load(x + row * WIDTH + tl.arange(0, WIDTH)), 0))


@pytest.mark.parametrize(("width", "word"), [(2**24, "inconclusive"), (2**16, "clean")])
def test_indices_that_a_kernel_chose_by_made_up_floats_prove_nothing_of_a_huge_table(judged, width, word):
    ids = cuda(torch.empty, ROWS, dtype=torch.int32)
    best_column[(ROWS,)](cuda(torch.randn, ROWS, 256), ids, 256)
    look_up[(ROWS,)](cuda(torch.randn, 256, width), ids, cuda(torch.empty, ROWS), width, tl.int32)
    assert judged().word == word


@triton.jit
def count_bins(x, bins, CLAMPS: tl.constexpr):
    at = tl.load(x + tl.program_id(0)).to(tl.int32)
    at = tl.minimum(tl.maximum(at, 0), 255) if CLAMPS else tl.maximum(at, 0)
    tl.atomic_add(bins + at, 1)


@pytest.mark.parametrize(("clamps", "word"), [(True, "clean"), (False, "inconclusive")])
def test_a_kernel_may_clamp_its_own_indices(judged, clamps, word):
    count_bins[(2**26,)](cuda(torch.randn, 2**26), cuda(torch.zeros, 256, dtype=torch.int64), clamps)
    assert judged().word == word


@triton.jit
def scaled_positions(out, n, FACTOR: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.where(at * FACTOR > 0, 1.0, 0.0), at < n)


@pytest.mark.parametrize(
    ("n", "factor", "word"),
    [
        (2**26, 10_000, "fault"),  # too large to be a position, and yet no hash
        (2**26, 1_664_525, "clean"),
        (2**16, 88_200, "fault"),  # small enough for real values, and too large to show what is deliberate
        (2**12, 1_664_525, "clean"),
    ],
)
def test_a_plain_product_is_no_hash_at_any_size(judged, n, factor, word):
    scaled_positions[(n // 1024,)](cuda(torch.empty, n), n, factor)
    assert judged().word == word


def test_a_grown_run_does_not_unroll_without_end(monkeypatch):
    @triton.jit
    def unrolled(x, TURNS: tl.constexpr):
        for turn in tl.static_range(TURNS):
            tl.store(x + turn, 0)

    unrolled[(1,)](cuda(torch.zeros, 64), 8)
    monkeypatch.setattr(the_gpu(), "is_grown", True)
    unrolled[(1,)](cuda(torch.zeros, 64), 40)
    with pytest.raises(TooLargeForHost):
        unrolled[(1,)](cuda(torch.zeros, 64), 41)


@triton.jit
def look_up_best(table, scores, out, width):
    best = tl.argmax(tl.load(scores + tl.program_id(0) * 256 + tl.arange(0, 256)), 0)
    tl.store(out + tl.program_id(0), tl.load(table + best * width))


@pytest.mark.parametrize(("width", "word"), [(2**24, "inconclusive"), (2**16, "clean")])
def test_made_up_floats_that_choose_an_address_prove_nothing_of_a_huge_table(judged, width, word):
    look_up_best[(ROWS,)](cuda(torch.randn, 256, width), cuda(torch.randn, ROWS, 256), cuda(torch.empty, ROWS), width)
    assert judged().word == word


@pytest.mark.parametrize(("sequences", "word"), [(2, "inconclusive"), (2**24, "fault")])
def test_a_column_is_not_given_the_values_of_its_neighbour(judged, sequences, word):
    @triton.jit
    def starts_of(pairs, starts, out):
        row = tl.program_id(0).to(tl.int64)
        tl.store(out + row, tl.load(starts + tl.load(pairs + 2 * row)))

    pairs = torch.stack([cuda(torch.randint, high, (2**24,)) for high in (sequences, 2**24)], dim=1)
    starts_of[(len(pairs),)](pairs, cuda(torch.zeros, 2), cuda(torch.empty, len(pairs)))
    assert judged().word == word
