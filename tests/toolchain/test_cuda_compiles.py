"""With no GPU: NVRTC builds every shipped kernel, and the arguments are packed as the compiled code reads them."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from elftools.elf.elffile import ELFFile
from running import REPO

import lt_harness as lt
from lt_harness.devices.counting import CountingBackend, placeholder
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.devices.device import Device
from lt_harness.errors import CompileError, Refused
from lt_harness.model.builds import BUILDS
from lt_harness.model.signatures import pack_arguments
from lt_harness.run.discovery.suites import collect
from lt_harness.run.workers.calls import call
from lt_harness.toolchain.nvrtc import compile_cubin

PARAMETER_RECORD = 0x17


def parameter_sizes(cubin):
    """From the cubin's own records, which owe nothing to the signature trait."""
    with cubin.path.open("rb") as file:
        records = ELFFile(file).get_section_by_name(f".nv.info.{cubin.symbol}").data()
    sizes, at = {}, 0
    while at < len(records):
        form, attribute, length = struct.unpack_from("<BBH", records, at)
        if attribute == PARAMETER_RECORD:
            _, ordinal, _, flags = struct.unpack_from("<IHHI", records, at + 4)
            sizes[ordinal] = flags >> 18
        at += 4 + (length if form == 4 else 0)
    return [sizes[ordinal] for ordinal in sorted(sizes)]


class Recorder(CountingBackend):
    def __init__(self):
        super().__init__()
        self.first_launches = {}

    def launch(self, launch):
        self.first_launches.setdefault(launch.kernel, launch)
        return 0


@pytest.mark.parametrize("build", ["int32", "int64"])
def test_every_shipped_kernel_compiles_and_gets_the_bytes_it_expects(build):
    recorder = Recorder()
    for entry in collect([str(REPO / "suites")]):
        inputs = [placeholder(item.shape, item.dtype) for item in entry.case.inputs]
        with suppress(Refused):
            call(entry.operator(), Device(recorder, BUILDS[build]), inputs, entry.case.params)
    launches = list(recorder.first_launches.values())
    assert {launch.kernel.source for launch in launches} == set((REPO / "ops").glob("*.cu"))
    with ThreadPoolExecutor(2) as pool:
        cubins = list(pool.map(lambda launch: compile_cubin(launch.kernel, launch.index_type), launches))
    for launch, cubin in zip(launches, cubins, strict=True):
        assert [len(raw) for raw in pack_arguments(launch, cubin.parameters)] == parameter_sizes(cubin), launch.kernel
        assert cubin.use.static_shared_bytes + launch.shared_bytes <= lt.SHARED_LIMIT


def test_nvrtc_and_clang_agree_on_a_signature(tmp_path):
    (tmp_path / "k.cu").write_text(
        "#include <cstdint>\n#include <cuda_fp16.h>\nstruct S { int a; index_t b; };\n"
        "__global__ void k(const __half* h, float4* v, void* p, int64_t n, index_t i, S s, bool b, double d) {\n"
        "  __shared__ float t[10]; t[n] = d; __syncthreads(); v->x = t[i]; }"
    )
    kernel = lt.Source(tmp_path / "k.cu").kernel("k")
    cubin, native = compile_cubin(kernel, "int64"), load_cpu_kernel(kernel, "int64", False)
    assert cubin.parameters == native.parameters
    assert [str(parameter) for parameter in cubin.parameters[:1] + cubin.parameters[3:]] == [
        *("a pointer to float16", "int64", "int64", "a struct of 16 bytes", "bool", "float64")
    ]
    assert cubin.use.static_shared_bytes == native.static_shared_bytes == 40


def test_an_edited_header_is_seen_and_errors_name_its_line(tmp_path):
    (tmp_path / "k.cu").write_text('#include "t.h"\n__global__ void k(T x) {}')
    kernel = lt.Source(tmp_path / "k.cu").kernel("k")
    for declared, size in (("typedef int T;", 4), ("typedef double T;", 8)):
        (tmp_path / "t.h").write_text(declared)
        assert parameter_sizes(compile_cubin(kernel, "int32")) == [size]
    (tmp_path / "t.h").write_text("\ntypedef nonsense T;")
    with pytest.raises(CompileError, match=r"t\.h\(2\)"):
        compile_cubin(kernel, "int32")
