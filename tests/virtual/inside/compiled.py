"""Runs on the virtual GPU, in one process: test_compiled.py starts it."""

import inspect
import os

import pytest
import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention

from lt_harness.model.generated import is_generated
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.verdicts.judge import Judge, Word
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.gpu import python_call, the_gpu
from lt_harness.virtual.launching import Effort


def judged(function, *inputs):
    with the_gpu().recording() as records:
        result = function(*inputs)
    return result, Judge(records)


def floats(*shape, **options):
    return torch.randn(shape, device="cuda", **options)


def allocations_by_line(function, *inputs):
    """Returns the text of the user's line that makes each allocation, with its bytes."""
    memory, made = the_gpu().memory, []

    def note(allocation):
        made.append((python_call(skipping=1).text.strip(), allocation.nbytes))

    before, memory.on_allocate = memory.on_allocate, note
    try:
        function(*inputs)
    finally:
        memory.on_allocate = before
    return made


def step(x, weight):
    hidden = functional.gelu(x @ weight)
    torch._dynamo.graph_break()
    heads = hidden.view(1, 2, 16, 32)
    return functional.scaled_dot_product_attention(heads, heads, heads).softmax(-1).square().sum()


def test_a_step_has_the_loss_and_gradient_of_the_eager_one():
    x, weight = floats(32, 32, requires_grad=True), floats(32, 32) / 4

    def both(function):
        loss = function(x, weight)
        return loss, *torch.autograd.grad(loss, x)

    results, judge = judged(both, torch.compile(step))
    torch.testing.assert_close(results, both(step), rtol=1e-4, atol=1e-5)
    assert judge.word is Word.CLEAN and not judge.doubts
    assert {(each.library, each.place.file) for each in judge.launches} == {("torch.compile", __file__)}


@triton.jit
def start_of_row(stride, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    return row * stride


@triton.autotune([triton.Config({"WIDE": True}), triton.Config({"WIDE": False})], key=[])
@triton.jit
def double(x, out, stride, WIDE: tl.constexpr):
    at = start_of_row(stride, WIDE) + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at) * 2)


@torch.compile(fullgraph=True, dynamic=True)
def doubled(x):
    out = torch.empty_like(x)
    double[(x.shape[0],)](x, out, 1024)
    return out + torch.cuda.get_device_properties(x.device).warp_size // 32


def test_a_users_kernel_keeps_its_lines_and_all_its_configurations_at_every_call():
    x = floats(4, 1024)
    result, small = judged(doubled, x)
    assert small.word is Word.CLEAN and torch.equal(result, 2 * x + 1)
    assert judged(doubled, floats(2**20, 1024))[1].word is Word.CLEAN
    [found] = judged(doubled, floats(2**21 + 8, 1024))[1].findings
    assert (found.kernel, found.finding.place.text.strip()) == ("double", "return row * stride")
    assert found.record.call.text.strip() == "double[(x.shape[0],)](x, out, 1024)"
    assert any("WIDE=False" in note for note in found.finding.notes)


def test_a_fault_in_inductors_own_kernel_names_the_users_line():
    @torch.compile
    def look_up(table, indices):
        return table[indices] * 2

    table = floats(8)
    assert judged(look_up, table, torch.tensor([0, 7], device="cuda"))[1].word is Word.CLEAN
    [found] = judged(look_up, table, torch.tensor([0, 8], device="cuda"))[1].findings
    assert found.finding.place.text.strip() == "return table[indices] * 2"


def test_an_overflow_of_inductors_is_found(monkeypatch):
    features = "torch._inductor.codegen.simd_kernel_features.SIMDKernelFeatures"
    monkeypatch.setattr(f"{features}.select_index_dtype", lambda _: torch.int32)
    with torch._inductor.config.patch(fx_graph_cache=False), torch._functorch.config.patch(enable_autograd_cache=False):
        [found] = judged(torch.compile(lambda x: x[:, :2].cos()), floats(2**21 + 8, 1024))[1].findings
    assert found.finding.kind is FindingKind.SIGNED_OVERFLOW and found.finding.place.file == __file__
    assert not any(map(is_generated, found.finding.notes))


def test_integers_that_wrap_as_they_do_eagerly_are_no_fault():
    def hashed(keys):
        return keys * 1_000_003 + 12_345

    keys = torch.arange(10_000, 10_064, device="cuda", dtype=torch.int32)
    result, judge = judged(torch.compile(hashed), keys)
    assert judge.word is Word.CLEAN and torch.equal(result, hashed(keys))
    assert {each.finding.place.text.strip() for each in judge.excused} == {"return keys * 1_000_003 + 12_345"}


def test_a_generated_kernel_that_cannot_be_judged_is_not_clean():
    gather = torch.compile(lambda table, at: table[at])
    assert judged(gather, floats(8), floats(2**24).exp().long())[1].obstacle.kind is DoubtKind.UNJUDGED


def test_memory_is_put_down_to_its_line_though_another_function_has_the_same_graph():
    def first(x):
        return x.sin().cos().exp()  # the first

    def second(x):
        return x.sin().cos().exp()  # the second

    x = floats(2**26)
    for function in (first, second):
        line = inspect.getsource(function).splitlines()[1].strip()
        assert [each for each in allocations_by_line(torch.compile(function), x) if each[1] > 64] == [(line, x.nbytes)]


def test_flex_attention_is_fused():
    def causal(score, batch, head, query, key):
        return torch.where(query >= key, score, -torch.inf)

    q, results = floats(1, 1, 256, 16), []
    made = allocations_by_line(lambda: results.append(torch.compile(flex_attention)(q, q, q, causal)))
    assert max(nbytes for _, nbytes in made) < 4 * 256 * 256
    expected = functional.scaled_dot_product_attention(q, q, q, is_causal=True)
    torch.testing.assert_close(results[0], expected, rtol=1e-3, atol=1e-3)


def test_max_autotune_times_nothing_and_says_what_a_card_would_do():
    x = floats(64, 64)
    tuned = torch.compile(lambda x: (x @ x).relu(), mode="max-autotune")
    for _ in range(2):
        result, judge = judged(tuned, x)
        assert judge.word is Word.CLEAN and {doubt.kind for doubt in judge.doubts} == {DoubtKind.NOT_TUNED}
        assert all(any(word in doubt.what for doubt in judge.doubts) for word in ("CUDA graphs", "cuBLAS"))
    torch.testing.assert_close(result, (x @ x).relu())


@pytest.mark.parametrize("is_suppressed", [False, True])
def test_what_does_not_compile_runs_eagerly_with_a_doubt_at_every_call(is_suppressed):
    def refuse(graph, inputs):
        raise RuntimeError("no compiler")

    function, x = torch.compile((lambda x: x + 1) if is_suppressed else (lambda x: 1 + x), backend=refuse), floats(4)
    for _ in range(2):
        with torch._dynamo.config.patch(suppress_errors=is_suppressed):
            result, judge = judged(function, x)
        [doubt] = judge.doubts
        assert judge.word is Word.INCONCLUSIVE
        assert doubt.kind is DoubtKind.RAN_EAGERLY and "no compiler" in doubt.what and torch.equal(result, x + 1)


def test_an_audit_launches_the_users_kernels_itself():
    torch._dynamo.reset()
    the_gpu().set_effort(Effort.MODEST)
    try:
        with the_gpu().recording() as records:
            doubled(floats(4, 1024))
    finally:
        the_gpu().set_effort(Effort.FULL)
    assert {each.kernel for each in Judge(records).launches} == {"double"}
    assert {doubt.kind for doubt in Judge(records).doubts} == {DoubtKind.NOT_COMPILED}


def test_the_cache_is_the_harnesss_own():
    assert is_generated(torch._inductor.runtime.runtime_utils.cache_dir() + "/")
    assert not any(files for _, _, files in os.walk(os.environ["TORCHINDUCTOR_CACHE_DIR"]))
