"""sim as a device: its values, its virtual tensors, and what it says when it could not run everything."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lt_harness as lt
from lt_harness.devices import sim
from lt_harness.devices.cpu.backend import CpuBackend
from lt_harness.devices.device import Device
from lt_harness.errors import Fault, Inconclusive
from lt_harness.model.builds import BUILDS
from lt_harness.sim import budgets

LARGE = 5_000_000_003


@pytest.fixture
def backend():
    return sim.SimBackend()


@pytest.fixture
def launch(backend, tmp_path):
    def launch(text, grid, block, *arguments):
        file = tmp_path / f"k{len(list(tmp_path.iterdir()))}.cu"
        file.write_text(text)
        Device(backend, BUILDS["int64"]).launch(lt.Source(file).kernel("k"), grid, block, *arguments)

    return launch


def empty(backend, *arguments, **options):
    return Device(backend, BUILDS["int64"]).empty(*arguments, **options)


def test_sim_computes_what_native_code_does():
    def results(backend):
        x = backend.load(lt.Random(256, "float32").values(0, 0))
        whole = backend.load(lt.Random(256, "int32", range=(-(2**31) + 1, 2**31 - 1)).values(0, 1))
        out = empty(backend, (256, 64), "float64")
        options = np.array(
            ((1, 2, 3), 4, 0.5), np.dtype([("bias", "i2", 3), ("tag", "i1"), ("scale", "f8")], align=True)
        )
        kernel = lt.Source(Path(__file__).parents[1] / "data/language.cu").kernel("language")
        Device(backend, BUILDS["int64"]).launch(kernel, 4, (16, 4), x, whole, out, options, 1.5, False, shared_bytes=64)
        return backend.read(out, (slice(0, 256), slice(0, 64))).copy()

    expected = results(CpuBackend())
    assert np.count_nonzero(expected.any(axis=0)) > 56
    np.testing.assert_array_equal(results(sim.SimBackend()), expected)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_inputs_of_any_size_have_the_elements_that_references_see(backend, dtype):
    values = lt.Random(LARGE, dtype, plant=lt.peaks(LARGE, 101)).values(3, 0)
    tensor = backend.load(values)
    for start in (0, 2**20 - 5000, 2**31 - 5000, 2**32 - 5000, LARGE - 10_000):
        window = (slice(start, start + 10_000),)
        assert np.array_equal(backend.read(tensor, window), values[window])


COUNT_UP = """__global__ void k(long long* out, index_t n) {
  const index_t i = index_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i;
}"""


def test_a_sample_has_both_ends_and_the_blocks_that_cross_the_limits(backend, launch):
    out = empty(backend, LARGE, "int64")
    launch(COUNT_UP, -(-LARGE // 256), 256, out, LARGE)
    for position in (0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, LARGE - 1):
        assert backend.read(out, (slice(position, position + 1),)) == [position]
    with pytest.raises(sim.NotKnown):
        backend.read(out, (slice(0, 2**20),))
    assert 0 < backend.records[0].blocks_run < backend.records[0].blocks / 1000


def test_workspace_that_a_sample_left_out_is_made_up_from_its_range(backend, launch):
    ids, out = empty(backend, LARGE, "int64", range=(0, LARGE - 1)), empty(backend, 64, "int8")
    data = backend.load(lt.Random(LARGE, "int8").values(0, 0))
    launch(COUNT_UP, -(-LARGE // 256), 256, ids, LARGE)
    gather = """__global__ void k(signed char* out, const signed char* data, const long long* ids) {
      const %s id = ids[5000000 + threadIdx.x];
      out[threadIdx.x] = data[id];
    }"""
    launch(gather % "index_t", 1, 64, out, data, ids)
    with pytest.raises(sim.NotKnown):
        backend.read(out, (slice(0, 64),))
    with pytest.raises(Fault, match=r"k\d.cu:2:\d+: error: narrowing"):
        launch(gather % "int", 1, 64, out, data, ids)


def test_an_operator_may_wrap_its_elements(backend, launch):
    values = lt.Random(128, "int32", range=(-(2**31), 2**31 - 1)).values(0, 0)
    out = empty(backend, 128, "int32")
    text = """__global__ void k(int2* out, const int2* x) {
      const int2 pair = x[threadIdx.x];
      const int results[2] = {int(unsigned(pair.x) * pair.x), int(unsigned(pair.x) + pair.y)};
      for (int j = 0; j < 2; ++j) memcpy(&out[threadIdx.x].x + j, results + j, 4);
    }"""
    launch(text, 1, 64, out, backend.load(values))
    x, y = values[:].reshape(-1, 2).T
    assert np.array_equal(backend.read(out, (slice(0, 128),)), np.stack([x * x, x + y], axis=1).ravel())


def test_an_element_that_no_kernel_writes_cannot_pass(backend, launch):
    out = empty(backend, 100, "int64")
    launch(COUNT_UP, 1, 99, out, 100)
    with pytest.raises(Fault, match="no kernel writes element 99"):
        backend.read(out, (slice(0, 100),))


def test_a_sample_that_does_not_finish_is_inconclusive(backend, launch, monkeypatch):
    monkeypatch.setattr(budgets, "_FOR_MANY", replace(budgets._FOR_MANY, block=10**6))
    data = backend.load(lt.Random(LARGE, "int8").values(0, 0))
    with pytest.raises(Inconclusive, match=r"still in the loop at .*k0.cu:2"):
        launch("__global__ void k(const signed char* x) {\n while (*x != 100) ++x; }", 1, 1, data)


@pytest.mark.parametrize(
    ("body", "what"),
    [
        ('asm volatile("wgmma.fence.sync.aligned;");', "the PTX instruction wgmma.fence"),
        ("*y = again(*y);", "recursive"),
        ("*y = elsewhere(*y);", "no body"),
        ('asm("ld.shared::cluster.u32 %0, [%0];" : "+r"(*y));', "ld.shared::cluster"),
        ('int sm; asm("mov.u32 %0, %%smid;" : "=r"(sm)); y[sm] = 1;', "%smid where its value decides an address"),
    ],
)
def test_what_is_not_supported_matters_only_where_it_is_reached(backend, launch, body, what):
    helpers = "__device__ int elsewhere(int); __device__ int again(int n) { return n ? n * again(n - 1) : 1; }"
    source = f"{helpers} __global__ void k(int* y) {{ *y = 5; if (threadIdx.x) {{ {body} }} }}"
    with pytest.raises(Inconclusive, match=rf"sim does not support .*{what}.* reaches at .*k0.cu:1"):
        launch(source, 1, 2, empty(backend, 1, "int32"))
    launch(source, 1, 1, empty(backend, 1, "int32"))


@pytest.mark.parametrize("text", ["mov.u32 %0, %%clock;", "add.rz.f32 %0, 1.0, 0.1;", "vadd4.u32.u32.u32 %0, 1, 2, 3;"])
def test_a_value_that_is_not_modelled_is_never_verified(backend, launch, text):
    out = empty(backend, 1, "int32")
    launch(f'__global__ void k(int* y) {{ asm volatile("{text}" : "=r"(*y)); }}', 1, 1, out)
    assert backend.sampled_launches == 1
    with pytest.raises(sim.NotKnown):
        backend.read(out, (slice(0, 1),))
