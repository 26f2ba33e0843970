"""Writes a kernel and its launch file from a few words, and checks them."""

import json
import re

from lt_harness.check.launch_check import check_build, check_file
from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.launch_verdict import LaunchFileVerdict
from lt_harness.sim.cuda.compiler import load_program

HEADER = """#include <cstdint>
#include <cuda_fp16.h>
#define TID (int64_t(blockIdx.x) * blockDim.x + threadIdx.x)
#define STRIDE (int64_t(gridDim.x) * blockDim.x)
"""
DTYPES = {"f": "float", "i": "int", "u": "uint"}


def argument(text):
    """`f32[rows, cols] out`, `i32[m] range=[0, "rows - 1"]`, or a scalar's expression."""
    tensor = re.fullmatch(r"([fiu])(\d+)\[(.*?)\] *(out|inout)? *(.*)", text)
    if not tensor:
        return f"{{ value = {text if re.fullmatch(r'[0-9]+[.][0-9e-]+', text) else json.dumps(text)} }}"
    kind, bits, shape, role, rest = tensor.groups()
    keys = [f'dtype = "{DTYPES[kind]}{bits}"', f"shape = {json.dumps(re.split(r', (?![^(]*[)])', shape))}"]
    return f"{{ {', '.join(filter(None, [*keys, role and f'role = {role!r}', rest]))} }}"


def write_launch(folder, source, grid, block, args, sizes, shared=0):
    """`sizes` maps each name to its small and its large value."""
    (folder / "k.cu").write_text(HEADER + source)
    lines = ['source = "k.cu"', 'kernel = "k"', f"shared_bytes = {json.dumps(shared)}"]
    lines += [f"{key} = {json.dumps(str(value).split('; '))}" for key, value in (("grid", grid), ("block", block))]
    lines += ["args = [", *(f"  {argument(text)}," for text in args.split("; ") if text), "]"]
    for size, values in zip(("small", "large"), zip(*sizes.values(), strict=True), strict=False):
        lines += [f"[sizes.{size}]", *(f"{name} = {value}" for name, value in zip(sizes, values, strict=True))]
    (folder / "launch.toml").write_text("\n".join(lines) + "\n")
    return folder / "launch.toml"


def int64_verdict_of(path):
    """Compiles half as much."""
    file = LaunchFile(path)
    return LaunchFileVerdict(file, [check_build(file, load_program(file.kernel, "int64"), "int64", seed=0)])


def verdict_of(path):
    file = LaunchFile(path)
    return LaunchFileVerdict(file, check_file(file, seed=0))
