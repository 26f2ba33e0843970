"""Compiles a kernel for sim: clang makes LLVM IR with every call inlined, and that is translated."""

import functools
import pickle
from pathlib import Path

import numpy as np

from lt_harness.devices.cache import cached, kernel_ingredients
from lt_harness.devices.native import toolchain
from lt_harness.devices.signature import Parameter
from lt_harness.devices.sim.ir import Function, Module
from lt_harness.devices.sim.ir_values import Address
from lt_harness.devices.sim.program import Program
from lt_harness.devices.sim.translate import translate
from lt_harness.errors import CompileError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel

# What is left of -O1 inlines and puts variables in registers. The rest would rewrite the arithmetic under test.
_PASSES_LEFT_OUT = (
    "adce alignment-from-assumptions bdce called-value-propagation constmerge deadargelim div-rem-pairs early-cse "
    "float2int function-attrs globalopt indvars infer-alignment inferattrs instcombine instsimplify ipsccp "
    "libcalls-shrinkwrap licm loop-deletion loop-distribute loop-idiom loop-instsimplify loop-load-elim loop-rotate "
    "loop-simplifycfg loop-sink loop-unroll loop-unroll-full loop-vectorize memcpyopt reassociate rpo-function-attrs "
    "sccp simple-loop-unswitch simplifycfg tailcallelim vector-combine"
)
_FLAGS = (
    *("-xcuda", "--cuda-device-only", "-nogpuinc", "-nogpulib", "--cuda-path=/nonexistent", toolchain.HOST_TARGET),
    *("--cuda-gpu-arch=sm_80", "--cuda-feature=+ptx80", "-DLT_SIM", "-Dnoinline=", "-S", "-emit-llvm", "-o-"),
    *("-O1", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-finite-loops", "-fno-discard-value-names"),
    *("-g", "--cuda-noopt-device-debug", "-fdebug-compilation-dir=/"),
    *("-Xclang", "-fexperimental-assignment-tracking=disabled", "-Xclang", "-disable-lifetime-markers"),
    *("-mllvm", "-inline-all-viable-calls", "-mllvm", f"-opt-disable={_PASSES_LEFT_OUT.replace(' ', ',')}"),
)
_ENDING = """
template <int Count> struct lt_List { unsigned long long codes[Count]; };
template <unsigned long long... V> constexpr lt_List<sizeof...(V) + 1> lt_list(lt::Codes<V...>) { return {{1, V...}}; }
__device__ auto lt_signature = lt_list(lt::Signature<decltype(+lt_kernel)>::codes());
__device__ auto lt_entry = lt_kernel;
"""


@functools.cache
def load_program(kernel: Kernel, index_type: IndexType) -> Program:
    def build(folder: Path) -> None:
        (folder / "program.pickle").write_bytes(pickle.dumps(_compile(kernel, index_type)))

    ingredients = [*toolchain.toolchain_ingredients(), _own_ingredients(), *kernel_ingredients(kernel), index_type]
    program: Program = pickle.loads((cached(ingredients, build) / "program.pickle").read_bytes())
    return program


@functools.cache
def _own_ingredients() -> str:
    return toolchain.files_digest((Path(__file__).parent, "*.py")) + np.__version__


def _compile(kernel: Kernel, index_type: IndexType) -> Program:
    module = Module(toolchain.compile_kernel(kernel, index_type, _FLAGS, _ENDING), toolchain.library_folders())
    entry, codes = (module.variable(name).contents for name in ("@lt_entry", "@lt_signature"))
    if not isinstance(entry, Address) or not isinstance(codes, list) or not module.is_kernel(entry.variable):
        raise CompileError(f"{kernel.name} is not a __global__ function with a body")
    signature = [Parameter.decode(code) for code in codes[1:] if isinstance(code, int)]
    return translate(Function(module, entry.variable), signature)
