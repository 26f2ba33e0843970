"""Of a file with many kernels, only the one that is launched goes through the compiler's passes."""

import re

from lt_harness import sim
from lt_harness.sim.cuda.compiler import run_passes
from lt_harness.sim.cuda.pruning import PrunableText
from lt_harness.toolchain import clang

SOURCE = """#define DEVICE extern "C" __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
DEVICE int inner(int x) { switch (x) { case 1: return 5; default: return x + 1; } }
DEVICE int outer(int x) { return inner(x); }
DEVICE int aside(int unwanted) { return unwanted; }
KERNEL first(int* y) { *y = outer(*y); }
KERNEL second(int* y) { *y = aside(inner(*y)); }
__attribute__((device)) void* table = (void*)second;
"""


def test_a_kernel_keeps_what_it_reaches_and_nothing_else():
    whole = clang.run_tool("clang", [*sim.MODULE_FLAGS, "-S", "-emit-llvm", "-o-", "-"], SOURCE)
    pruned = PrunableText(whole.encode()).only(["@first"])
    assert re.findall(r"^define .*@(\w+)\(", pruned, re.MULTILINE) == ["inner", "outer", "first"]
    assert "unwanted" in whole and "unwanted" not in pruned
    assert "@table" in run_passes(pruned)
