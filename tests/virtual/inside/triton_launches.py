"""Triton's launcher, autotuner, benchmarks and compile cache. test_triton.py runs this file on the virtual GPU."""

import runpy
import types

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

from lt_harness.verdicts.judge import Judge
from lt_harness.virtual import cache_guard
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort
from lt_harness.virtual.triton import front_end, translations


@pytest.fixture
def judge():
    """Judges what the test has made the GPU record. The pytest plugin does not hear it, and so lets the test pass."""
    kept, listeners = [], the_gpu().listeners
    the_gpu().listeners = [kept.append]
    yield lambda: Judge(kept)
    the_gpu().listeners = listeners


def kinds(judge):
    return [judged.finding.kind for judged in judge().findings]


def gpu(values):
    return torch.tensor(values, device="cuda", dtype=torch.float32)


@triton.jit
def mark(out):
    tl.store(out + tl.arange(0, 8), 1.0, mask=(tl.program_id(0) == 0) & (tl.program_id(1) == 0))


@triton.jit
def other_mark(out):
    tl.store(out, 2.0)


@pytest.mark.parametrize(
    ("grid", "warps", "headline"),
    [
        ((65536, 32768), 4, "65,536 * 32,768 is -2,147,483,648"),
        ((2**17, 2**15), 4, "131,072 * 32,768 is 0"),
        ((65535, 32768), 4, None),
        ((2**17 + 1, 2**15), 4, None),  # the product wraps to a positive number, so all of it runs
        ((1,), 64, "2,048 threads"),
        ((1,), 32, None),
        ((-1, -1), 4, "grid.x is -1"),
        ((-1,), 4, None),
    ],
)
def test_what_the_launcher_refuses(judge, grid, warps, headline):
    mark[grid](gpu([0] * 8), num_warps=warps)
    assert kinds(judge) == (["launch-limit"] if headline else [])
    assert all(headline in judged.finding.headline for judged in judge().findings)


class Entry(triton.KernelInterface):
    """Like the wrapper through which a library launches all its kernels."""

    def __init__(self, fn):
        self.fn = fn

    def run(self, *arguments, **keywords):
        return self.fn.run(*arguments, **keywords)


def launch_over_rows(kernel, out):
    kernel[(1, 70_000)](out)


def test_a_grid_is_blamed_where_its_kernel_is_named(judge):
    out, entries = gpu([0] * 8), [Entry(mark)]
    Entry(mark)[(1, 70_000)](out)  # here
    Entry(other_mark)[(1, 70_000)](out)  # here
    launch_over_rows(mark, out)  # here
    launch_over_rows(other_mark, out)  # here
    (lambda *tensors: mark[(1, 70_000)](*tensors))(out)  # here
    assert [judged.finding.place.text.endswith("# here") for judged in judge().findings] == [True] * 5
    entries[0][(1, 70_000)](out)
    assert len(judge().findings) == 6


def test_pinned_memory_is_read_and_written(judge):
    host = torch.zeros(12).pin_memory()
    assert host[4:].is_pinned() and not torch.zeros(12).is_pinned()
    mark[(1,)](host[4:])
    assert host.tolist() == [0] * 4 + [1] * 8 and not kinds(judge)
    mark[(1,)](host[5:])
    assert kinds(judge) == ["out-of-bounds"]


@triton.jit
def shifted(out, BASE: tl.constexpr):
    tl.store(out + tl.arange(0, 8), BASE + tl.arange(0, 8))


def test_a_negative_constant_that_stops_the_compiler(judge):
    shifted[(1,)](gpu([0] * 8), -(2**31))
    assert not kinds(judge)
    with pytest.raises(triton.CompilationError):
        shifted[(1,)](gpu([0] * 8), -(2**31) - 1)
    assert kinds(judge) == ["does-not-compile"]


@triton.jit
def describe(x):
    return tl.make_tensor_descriptor(x, [8, 4], [4, 1], [8, 4])


@triton.jit
def copy_by_descriptors(x, out):
    describe(out).store([0, 0], describe(x).load([0, 0]))


def test_a_helper_returns_a_descriptor():
    x, out = torch.randn(8, 4, device="cuda"), torch.empty(8, 4, device="cuda")
    copy_by_descriptors[(1,)](x, out)
    assert out.equal(x)


@triton.jit
def add_up(x, total, BLOCK: tl.constexpr):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def tuned_sum(tuner=Autotuner, configs=({"BLOCK": 2}, {"BLOCK": 4}), reset_to_zero=None, restore_value=None):
    configs = [each if isinstance(each, triton.Config) else triton.Config(each) for each in configs]
    kernel = tuner(add_up, add_up.arg_names, configs, [], reset_to_zero, restore_value)
    return lambda total: kernel[lambda meta: (8 // meta["BLOCK"],)](gpu([1] * 8), total)


@pytest.mark.parametrize(
    ("options", "first"), [({}, 17), ({"restore_value": ["total"]}, 9), ({"reset_to_zero": ["total"]}, 8)]
)
def test_benchmarks_touch_the_arguments_only_for_a_new_key(judge, options, first):
    add, total = tuned_sum(**options), gpu([1])
    add(total)
    assert total.item() == first
    add(total)
    assert total.item() == first + 8
    assert [doubt.kind for doubt in judge().doubts] == ([] if options else ["tuned-in-place"])


@pytest.mark.parametrize(("reset", "found"), [(["total"], []), (None, ["uninitialised"])])
def test_trials_get_what_reset_to_zero_gives(judge, reset, found):
    tuned_sum(reset_to_zero=reset)(torch.empty(1, device="cuda"))
    assert kinds(judge) == found


def test_a_configuration_with_too_many_threads_is_passed_over(judge):
    configs = [triton.Config({"BLOCK": 2}, num_warps=warps) for warps in (64, 4, 64)]
    total = gpu([1])
    tuned_sum(configs=configs, reset_to_zero=["total"])(total)
    assert total.item() == 8 and not kinds(judge)


def test_a_librarys_own_tuner_times_nothing_and_has_every_configuration_checked(judge):
    saved = []

    class OwnTuner(Autotuner):
        def run(self, *arguments, **keywords):
            self.nargs = dict(zip(self.arg_names, arguments, strict=False))
            if len(self.configs) > 1:
                saved.extend(self._bench(*arguments, config=config, **keywords) for config in self.configs)
            return self.fn.run(*arguments, **keywords, **self.configs[0].all_kwargs())

    kernel = OwnTuner(add_up, add_up.arg_names, [triton.Config({"BLOCK": size}) for size in (8, 16)], [], None, None)
    kernel[(1,)](gpu([1] * 8), gpu([0]))
    (judged,) = judge().findings
    assert not saved and "BLOCK=16" in judged.finding.notes[-1]


@triton.jit
def tiles(out, M: tl.constexpr, N: tl.constexpr):
    tl.static_assert(M < 64)
    tl.store(out + M * N - 1, 0.0)


@pytest.mark.parametrize(("effort", "tried"), [(Effort.FULL, 9), (Effort.FAULTS_ONLY, 2)])
def test_an_audit_tries_the_extremes_of_each_tile(judge, effort, tried):
    sizes = [{"M": m, "N": n} for m in (2, 4, 8, 64) for n in (3, 5, 7)]
    kernel = triton.autotune([triton.Config(each, num_warps=warps) for each in sizes for warps in (2, 4)], [])(tiles)
    the_gpu().set_effort(effort)
    try:
        kernel[(1,)](torch.empty(55, device="cuda"))
    finally:
        the_gpu().set_effort(Effort.FULL)
    (judged,) = judge().findings
    assert "M=8, N=7" in judged.finding.notes[-1] and len(judge().launches) == tried
    assert any("Only 2 of the 12" in doubt.what for doubt in judge().doubts) == (effort is not Effort.FULL)


def test_a_benchmark_calls_its_function_once(judge, monkeypatch):
    calls = []
    monkeypatch.setattr(cache_guard, "start", lambda: calls.append("guard"))
    assert triton.testing.do_bench(lambda: calls.append("run")) == 1
    assert triton.testing.do_bench_cudagraph(lambda: calls.append("run"), quantiles=(0.5, 0.2)) == [1, 1]
    assert calls == ["run", "guard"] * 2 and {doubt.kind for doubt in judge().doubts} == {"made-up-read"}


KERNEL = """
@triton.jit
def helper(x):
    return rounding(x * settings.FACTOR)

@triton.jit
def kernel(out):
    tl.store(out, helper(tl.load(out)) + {term})
"""


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, and returns its result and how often Triton's front end ran."""
    make_ttir, compiles = front_end.make_ttir, []
    monkeypatch.setattr(front_end, "make_ttir", lambda *arguments: compiles.append(1) or make_ttir(*arguments))

    def run(name="kernel.py", before="", term="0", factor=1, rounding=tl.floor, **options):
        translations._known.clear()
        compiles.clear()
        settings = types.ModuleType("settings")
        settings.FACTOR = tl.constexpr(factor)
        (tmp_path / name).write_text(before + KERNEL.format(term=term))
        scope = {"triton": triton, "tl": tl, "settings": settings, "rounding": rounding}
        out = gpu([1.5])
        runpy.run_path(str(tmp_path / name), scope)["kernel"][(1,)](out, **options)
        return out.item(), len(compiles)

    return run


def test_the_compile_cache_knows_what_changes_a_kernel(run_anew):
    assert run_anew() == (1, 1)
    assert run_anew() == run_anew(num_warps=8, num_stages=1) == (1, 0)
    assert run_anew(factor=3) == (4, 1)
    assert run_anew(rounding=tl.ceil) == (2, 1)
    assert run_anew(name="elsewhere.py") == run_anew(before="# moves the lines\n") == (1, 1)


def test_a_kernel_that_reads_its_warps_is_compiled_for_each(run_anew):
    results = [run_anew(term="tl.extra.cuda.num_warps()", num_warps=warps) for warps in (2, 8, 2)]
    assert [value for value, _ in results] == [3, 9, 3] and results[-1][1] == 0


@triton.jit
def divide_and_sum(x, out, by, WIDE: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out, tl.sum(tl.load(x + (at.to(tl.int64) * tl.num_programs(0) if WIDE else at) // by)))


def test_the_real_compiler_says_what_a_kernel_takes():
    x, out = torch.ones(512, device="cuda"), torch.empty(1, device="cuda")
    one, four = (divide_and_sum[(1,)](x, out, 3, warps > 1, 512, num_warps=warps) for warps in (1, 4))
    assert (one.metadata.shared, four.metadata.shared) == (0, 16)  # a float for each warp
    assert one.n_regs > 16 and one.n_spills == 0 and ".entry divide_and_sum" in one.asm["ptx"]
    assert one.use.wide_divisions == 0 < four.use.wide_divisions
