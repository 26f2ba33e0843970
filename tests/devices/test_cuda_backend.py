"""The cuda device's own logic, with CuPy's device calls replaced: memory is the host's, and kernels run on the CPU."""

import ctypes
import dataclasses
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from cupy.cuda import function, runtime
from running import FAULTY_PROJECT, REPO

import lt_harness as lt
from lt_harness.devices.cpu.backend import host_array
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.devices.cuda import backend, blas
from lt_harness.errors import Fault, UsageError
from lt_harness.model.launches import Launch
from lt_harness.run.discovery.entries import CaseEntry
from lt_harness.run.discovery.project import OperatorHome
from lt_harness.run.workers.execution import Execution
from lt_harness.run.workers.protocol import Job, Reading

OUT_OF_MEMORY, ILLEGAL_ADDRESS = 2, 700
FUNCTION_HANDLE = 0x1234


class CublasError(RuntimeError):
    def __init__(self, status):
        self.status = status


class PretendGpu:
    def __init__(self):
        self.live, self.compiled, self.gemms = {}, {}, []
        self.free_bytes, self.most_bytes, self.lost = 2**33, 2**33, False
        self.faults_on_launch = False

    def check(self):
        if self.lost:
            raise runtime.CUDARuntimeError(ILLEGAL_ADDRESS)

    def malloc(self, nbytes):
        self.check()
        if nbytes > self.most_bytes:
            raise runtime.CUDARuntimeError(OUT_OF_MEMORY)
        block = np.empty(nbytes + 256, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.live[address] = block
        return address

    def free(self, address):
        self.check()
        if address:
            del self.live[address]

    def memcpy(self, to, source, nbytes, kind):
        self.check()
        ctypes.memmove(to, source, nbytes)

    def entry_point(self, symbol):
        kernel = load_cpu_kernel(*self.compiled[symbol], False)

        def launch(grid, block, arguments, shared_mem):
            assert all(argument.size == 1 for argument in arguments)  # or CuPy would refuse it
            kernel.run(grid, block, shared_mem, [argument.tobytes() for argument in arguments], 1)
            self.lost = self.faults_on_launch

        launch.ptr = FUNCTION_HANDLE
        return launch

    def gemm(self, handle, a_op, b_op, m, n, k, alpha, *rest):
        """Column-major, like cuBLAS's, and as strict about sizes."""
        a, b, beta, c = rest[0:3], rest[3:6], rest[6], rest[7:10]
        self.gemms.append(max(a[2] * (k - 1) + m, b[2] * (n - 1) + k, c[2] * (n - 1) + m, a[2], b[2], c[2]))

        def matrix(address, code, stride, rows, cols):
            assert stride >= rows
            flat = host_array(address, (stride * (cols - 1) + rows,), np.dtype(("f4", "f8", "f2")[code]))
            return np.lib.stride_tricks.as_strided(flat, (rows, cols), (flat.itemsize, stride * flat.itemsize))

        out = matrix(*c, m, n)
        keeps = host_array(beta, (), np.dtype("f8" if c[1] == 1 else "f4"))
        out[...] = matrix(*a, m, k).astype("f8") @ matrix(*b, k, n) + (out if keeps else 0)


@pytest.fixture
def gpu(monkeypatch):
    gpu, real_compile = PretendGpu(), backend.compile_cubin

    def compile_cubin(kernel, index_type, arch):
        cubin = real_compile(kernel, index_type, arch=arch)
        gpu.compiled[str(cubin.path)] = kernel, index_type
        return dataclasses.replace(cubin, symbol=str(cubin.path))

    properties = {"name": b"Pretend", "uuid": b"cut", "major": 9, "minor": 0, "sharedMemPerBlockOptin": 232448}
    replaced = {"malloc": gpu.malloc, "free": gpu.free, "memcpy": gpu.memcpy, "memset": ctypes.memset}
    replaced |= {"deviceSynchronize": gpu.check, "memGetInfo": lambda: (gpu.free_bytes, 2**34)}
    replaced |= {"getDeviceProperties": lambda _: properties, "deviceGetPCIBusId": lambda _: "0000:3B:00.0"}
    for name, stand_in in replaced.items():
        assert callable(getattr(runtime, name))
        monkeypatch.setattr(runtime, name, stand_in)
    monkeypatch.setattr(function, "Module", lambda: SimpleNamespace(load=len, get_function=gpu.entry_point))
    monkeypatch.setattr(backend, "compile_cubin", compile_cubin)
    gpu.cublas = SimpleNamespace(create=int, setMathMode=max, gemmEx=gpu.gemm, CUBLASError=CublasError)
    monkeypatch.setitem(vars(cupy.cuda), "cublas", gpu.cublas)
    return gpu


def execute(case, root=REPO, build="int64"):
    runner = SimpleNamespace(send=lambda message: None, recv=lambda: Reading(None, 0))
    job = Job(CaseEntry(case, "suite", root / "suite.py", OperatorHome(root), ()), build, "cuda", 0)
    return Execution(job, backend.CudaBackend(), runner).run()


@pytest.mark.parametrize(
    ("case", "peak_bytes"),
    [
        (lt.Case("topk", [lt.Random((30, 700))], {"k": 5, "ret_typ": "both"}), 30 * 5 * 12),
        (lt.Case("transpose", [lt.Random((1100, 1030), "int8", plant={-1: 120})]), 1100 * 1030),
        (lt.Case("reshape_and_search", [lt.Random((4, 6, 5)), lt.Random(30, "int64")]), 30 * 4 + 8),
    ],
)
def test_cases_pass_and_give_all_memory_back(gpu, case, peak_bytes):
    result = execute(case).result
    assert (result.status, result.detail, result.peak_bytes) == ("passed", "", peak_bytes)
    assert not gpu.live


@pytest.mark.parametrize(("fault", "words"), [("wrong-value", "element 37"), ("write-past-end", "wrote element 302")])
def test_faults_show(gpu, fault, words):
    result = execute(lt.Case("twice", [lt.Random(300)], {"fault": fault}), FAULTY_PROJECT).result
    assert result.status == "failed"
    assert words in result.detail


def test_a_cuda_fault_names_the_kernel_and_spoils_the_worker(gpu):
    gpu.faults_on_launch = True
    done = execute(lt.Case("twice", [lt.Random(300)]), FAULTY_PROJECT)
    assert (done.result.status, done.needs_new_worker) == ("crashed", True)
    assert "twice faulted: cudaErrorIllegalAddress" in done.result.detail


@pytest.mark.parametrize(("limit", "words"), [("free_bytes", "of GPU memory"), ("most_bytes", "ran out of memory")])
def test_too_little_gpu_memory_is_a_skip(gpu, limit, words):
    setattr(gpu, limit, 1000)
    result = execute(lt.Case("twice", [lt.Random(300)]), FAULTY_PROJECT).result
    assert result.status == "skipped"
    assert words in result.detail


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("sides", [(5, 6, 7), (20, 3, 4), (3, 30, 4), (3, 4, 20), (9, 10, 11), (7, 3, 3), (5, 4, 4)])
def test_no_span_or_stride_past_the_interface_reaches_cublas(gpu, monkeypatch, sides, dtype):
    monkeypatch.setattr(blas, "LONGEST_SPAN", 8)
    monkeypatch.setattr(blas, "_SCRATCH_ELEMENTS", 8)
    m, k, n = sides
    result = execute(lt.Case("matmul", [lt.Random((m, k), dtype), lt.Random((k, n), dtype)])).result
    assert (result.status, result.detail) == ("passed", "")
    assert max(gpu.gemms) <= 8


@pytest.mark.parametrize(
    ("status", "state", "outcome"),
    [(3, {}, "skipped"), (1, {"free_bytes": 2**20}, "skipped"), (1, {"lost": True}, "crashed"), (1, {}, None)],
    ids=["alloc-failed", "full-card", "earlier-fault", "unsuitable-driver"],
)
def test_a_cublas_that_does_not_start_is_given_its_true_cause(gpu, status, state, outcome):
    def create():
        vars(gpu).update(state)
        raise CublasError(status)

    gpu.cublas.create = create
    case = lt.Case("matmul", [lt.Random((2, 3)), lt.Random((3, 4))])
    if outcome:
        assert execute(case).result.status == outcome
    else:
        with pytest.raises(UsageError, match="loads but does not start"):
            execute(case)


def test_a_prepared_launch_sees_an_edit(gpu, tmp_path):
    device = backend.CudaBackend()
    for value in (1, 2):
        (tmp_path / "k.cu").write_text(f"__global__ void k(int* y) {{ *y = {value}; }}")
        y = device.scratch((1,), np.dtype("int32"))
        launch = Launch(lt.Source(tmp_path / "k.cu").kernel("k"), "int64", (1, 1, 1), (1, 1, 1), (y,))
        device.prepare([launch])
        device.launch(launch)
        assert device.download(y.address, 1, y.dtype) == [value]


def test_a_launch_opts_in_to_shared_memory_up_to_the_cards_limit(gpu, tmp_path, monkeypatch):
    attributes = []
    monkeypatch.setattr(backend.driver, "funcSetAttribute", lambda *arguments: attributes.append(arguments))
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    launch = Launch(lt.Source(tmp_path / "k.cu").kernel("k"), "int64", (1, 1, 1), (1, 1, 1), (), 200_000)
    device = backend.CudaBackend()
    assert device.launch(dataclasses.replace(launch, max_shared_bytes=232_448)) == 200_000
    assert attributes == [(FUNCTION_HANDLE, backend.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232_448)]
    for opt_in in (None, 232_449):
        with pytest.raises(Fault, match="shared memory"):
            device.launch(dataclasses.replace(launch, max_shared_bytes=opt_in))


@pytest.mark.parametrize(("extra", "words"), [(0, ""), (1, "wrote outside the view")])
def test_a_view_is_read_and_its_gaps_are_watched(gpu, extra, words):
    case = lt.Case("triple", [lt.Random((6, 50))[1:, 5:45]], {"extra": extra})
    result = execute(case, REPO / "tests/views_project").result
    assert result.status == ("failed" if words else "passed")
    assert words in result.detail
