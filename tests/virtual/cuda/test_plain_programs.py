"""`check --run`: CUDA programs that have a main. Each source holds many cases, since each takes seconds to build."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from marked import CUDA_SOURCES, check, found, line_with, marked
from running import REPO, lt_harness

from lt_harness.toolchain.nvrtc import has_nvrtc
from lt_harness.virtual.cuda.flags import Flags, shell_words

ARITHMETIC = CUDA_SOURCES / "host_arithmetic.cu"
RUNTIME = CUDA_SOURCES / "runtime_calls.cu"


def run_part(part):
    return check("--run", RUNTIME, "--run", "helper.cpp", "-D", "STEP=1.5f", "--", part)


def test_wrong_integers_are_found_where_they_matter_and_nowhere_else():
    verdict = check("--run", ARITHMETIC, "--", 100_000, 50_000)
    assert found(verdict) == marked(ARITHMETIC)
    assert {finding["kernel"] for finding in verdict["findings"]} == {""}
    (product,) = [each for each in verdict["findings"] if each["line"] == line_with(ARITHMETIC, "product = r * c")]
    assert "100,000 * 50,000 is 5,000,000,000" in product["message"] and "`n` of take_long" in product["message"]
    assert {excused["rule"] for excused in verdict["excused"]} == {
        "hash",
        "table-index",
        "checksum",
        "bit-idiom",
        "ignore-comment",
    }


def test_small_sizes_leave_only_the_faults_among_constants():
    lines = {line for _, line, _ in found(check("--run", ARITHMETIC, "--", 50, 100))}
    assert lines == {line_with(ARITHMETIC, text) for text in ("kCapacity =", "folded =", "long(kRows)")}


def test_strict_reports_what_a_rule_excused_but_not_what_a_comment_did():
    lines = {line for _, line, _ in found(check("--strict", "--run", ARITHMETIC, "--", 100_000, 50_000))}
    assert line_with(ARITHMETIC, "take_seed<<<") in lines and line_with(ARITHMETIC, "lt-harness: ignore") not in lines


def test_small_launches_have_real_values():
    verdict = run_part("values")
    assert (verdict["verdict"], verdict["coverage"], verdict["notes"]) == ("clean", "full", []), verdict
    assert {"weigh<float>", "weigh<__nv_bfloat16>", "fill_shared"} < {kernel["name"] for kernel in verdict["kernels"]}


def test_refused_calls_are_findings_and_give_cudas_errors():
    verdict = run_part("mistakes")
    assert found(verdict) == marked(RUNTIME)
    assert verdict["notes"] == []  # so the program's own assertions held


@pytest.mark.skipif(not has_nvrtc(), reason="needs NVRTC")
def test_a_block_must_fit_the_registers():
    verdict = run_part("registers")
    assert found(verdict) == {(RUNTIME.name, line_with(RUNTIME, "hungry<<<1, 1024"), "launch-limit")}
    (note,) = verdict["notes"]
    assert "at most 128 registers. That was not checked for apply" in note


def test_a_made_up_value_forbids_clean_only_where_it_decides_a_size_or_a_launch():
    source = CUDA_SOURCES / "made_up_values.cu"
    verdict = check("--run", source)
    harmless = ("made-up-read", "taken-as-right", "not-checked")
    deciding = [doubt for doubt in verdict["doubts"] if doubt["kind"] not in harmless]
    assert {(source.name, doubt["line"], doubt["kind"]) for doubt in deciding} == marked(source, mark="doubts")
    assert found(verdict) == marked(source)
    assert check("--run", source, "--", "only verify")["verdict"] == "clean"


MEASURE_SITES = """
import ctypes, json, sys
from pathlib import Path
from lt_harness.verdicts.records import HostFinding, HostSites
from lt_harness.virtual.cuda.programs import command_for
from lt_harness.virtual.cuda.runtime import connect
from lt_harness.virtual.gpu import Effort, the_gpu

connect()
program, gpu, runs = ctypes.CDLL(command_for([Path(sys.argv[1])], [], [])[-2]), the_gpu(), []
for measures, rows in ((False, 9), (True, 1000), (True, 10)):
    gpu.set_effort(Effort.MODEST if measures else Effort.FULL)
    with gpu.recording() as records:
        program.sites(ctypes.c_int64(rows))
    runs.append([
        sorted((site.place.text.split("// ")[-1], site.operation, site.limit, site.peak) for site in record.sites)
        if isinstance(record, HostSites) else type(record).__name__
        for record in records if not isinstance(record, HostFinding)
    ])
print(json.dumps(runs))
"""


def test_the_sites_of_host_code_are_measured_only_when_asked_and_anew_for_each_trial():
    done = subprocess.run([sys.executable, "-c", MEASURE_SITES, ARITHMETIC], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    off, *measured = json.loads(done.stdout)
    assert off == ["Launched", "Launched"]
    for rows, run in zip((1000, 10), measured, strict=True):
        before_allocation = [["bytes", "*", 2**32, rows * 200], ["count", "*", 2**31, rows * 50]]
        assert run == [
            [*before_allocation, ["narrowed", "cast", 2**31, rows]],
            [["argument", "+", 2**31, rows * 50 + 1]],
            "Launched",
            "Launched",
        ]


def test_a_gap_is_a_finding_only_if_the_grid_is_too_small():
    source = CUDA_SOURCES / "short_grids.cu"
    verdict = check("--run", source)
    assert found(verdict) == marked(source)
    assert str(verdict["notes"]).count("Check that this is meant") == 4


def test_a_large_copy_keeps_its_indices():
    assert found(run_part("large-indices")) == {(RUNTIME.name, line_with(RUNTIME, "// overflows"), "signed-overflow")}


@pytest.mark.parametrize(
    ("part", "word", "notes"),
    [
        ("large", "clean", ["Made-up values reached the host"]),
        ("product", "clean", ["Made-up values reached the host", "cuBLAS was not checked: cublasSgemm"]),
        ("made-up-grid", "inconclusive", ["the grid of weigh<float> is empty"]),
        ("missing-call", "inconclusive", ["does not support cudaIpcOpenMemHandle at runtime_calls.cu"]),
        ("fail", "inconclusive", ["ended with status 7"]),
        ("nothing", "inconclusive", ["launched no kernel"]),
    ],
)
def test_what_was_not_checked_is_named(part, word, notes):
    verdict = run_part(part)
    assert verdict["verdict"] == word
    assert [note for note in notes if note not in "\n".join(verdict["notes"])] == []


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("__global__ void kernel() {}", 2, "has no main()"),
        ("int main() { return missing; }", 2, "main.cu:1:21: error: use of undeclared identifier"),
        ("void launch(); int main() { launch(); }", 2, "undefined reference to `launch()'"),
        ("#include <cudnn.h>", 3, "does not support the header cudnn.h"),
        (
            '__global__ void k() { asm("wgmma.fence;"); }\nint main() { k<<<1, 1>>>(); }',
            3,
            "wgmma.fence, which the kernel",
        ),
    ],
)
def test_a_program_that_cannot_be_checked(tmp_path, source, status, message):
    (tmp_path / "main.cu").write_text(source)
    done = lt_harness("check", "--run", "main.cu", cwd=tmp_path)
    assert done.returncode == status and message in done.stdout + done.stderr, done


def test_the_next_kernel_is_not_blamed_for_one_that_sim_cannot_read(tmp_path):
    (tmp_path / "main.cu").write_text(
        """template <int> __global__ void fill(float* x) { *x = 1; }
        __global__ void copy(const float* x, float* y) { *y = *x; }
        int main() {
          float *x, *y;
          cudaMalloc(&x, 4), cudaMalloc(&y, 4);
        #ifndef __CUDA_ARCH__
          fill<0><<<1, 1>>>(x);
        #endif
          copy<<<1, 1>>>(x, y);
        }"""
    )
    verdict = check("--run", tmp_path / "main.cu")
    assert (verdict["verdict"], verdict["findings"]) == ("inconclusive", []) and "no device code" in str(verdict)


def test_an_edited_header_is_seen_in_a_folder_with_an_awkward_name(tmp_path):
    headers = tmp_path / "größe (neu)"
    headers.mkdir()
    (tmp_path / "main.cu").write_text(
        '#include "size.h"\n__global__ void k() {}\nint main(int count, char**) { k<<<blocks(count), 1>>>(); }'
    )
    for product, lines in (("1L", set()), ("1", {("size.h", 1, "signed-overflow")})):
        (headers / "size.h").write_text(f"long blocks(int n) {{ return {product} * n * 70000 * 70000 >> 28; }}")
        assert found(check("--run", "main.cu", "-I", headers, cwd=tmp_path)) == lines


def test_a_missing_compiler_is_named(tmp_path):
    done = lt_harness("check", "--run", ARITHMETIC, env={"PATH": str(tmp_path)})
    assert done.returncode == 2 and "needs g++" in done.stderr


def test_only_flags_that_change_the_code_are_kept(tmp_path):
    (tmp_path / "cuda_runtime_api.h").touch()
    given = ["-O3 -DA=1", "-D", "'B=x y'", "-U__CUDA_NO_HALF_OPERATORS__", "-gencode", "arch=compute_90,code=sm_90"]
    given += ["-Xcompiler", "-fPIC,-DC", "--std=c++17", f"-I{tmp_path}", "--include-path=/opt/own", "-include", "a.h"]
    macros = ("-DA=1", "-DB=x y", "-U__CUDA_NO_HALF_OPERATORS__", "-DC")
    assert Flags.read(shell_words(given)) == Flags((Path("/opt/own"),), macros, ("a.h",), "c++17")


def test_the_manuals_program_prints_what_it_shows(tmp_path):
    page = (REPO / "docs/checking-cuda-code.md").read_text()
    source, shown = (page.partition(f"```{language}\n")[2].partition("```")[0] for language in ("cuda", "text"))
    (tmp_path / "main.cu").write_text(source)
    assert shown and shown in lt_harness("check", "--run", "main.cu", "--", 125000, cwd=tmp_path).stdout


def test_cub_curand_float8_and_complex_numbers_give_the_right_values():
    verdict = check("--run", "libraries.cu")
    assert (verdict["verdict"], verdict["coverage"], verdict["output"]) == ("clean", "full", ""), verdict
    assert "curandGenerateUniform" in str(verdict)
