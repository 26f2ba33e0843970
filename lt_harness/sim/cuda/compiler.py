"""Compiles a kernel for sim: clang makes LLVM IR with every call inlined, and that is translated."""

import functools
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.model.signatures import Parameter
from lt_harness.sim.cuda.constants import sanitizer, syntax_tree
from lt_harness.sim.cuda.constants.unfolding import has_computed_constants, unfolded
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.cuda.llvm_module import Module
from lt_harness.sim.cuda.reader import read_function
from lt_harness.sim.ir import Address, KernelFunction
from lt_harness.sim.program import Program
from lt_harness.sim.translate import translate
from lt_harness.toolchain import clang, support
from lt_harness.toolchain.cache import cached, kernel_key
from lt_harness.toolchain.extraction.excerpt import LEFT_OUT, Excerpt
from lt_harness.toolchain.extraction.preprocessing import library_paths, lines_by_place

# What is left of -O1 inlines and puts variables in registers. The rest would rewrite the arithmetic under test.
_PASSES_LEFT_OUT = (
    "adce alignment-from-assumptions bdce called-value-propagation constmerge deadargelim div-rem-pairs early-cse "
    "float2int function-attrs globalopt indvars infer-alignment inferattrs instcombine instsimplify ipsccp "
    "libcalls-shrinkwrap licm loop-deletion loop-distribute loop-idiom loop-instsimplify loop-load-elim loop-rotate "
    "loop-simplifycfg loop-sink loop-unroll loop-unroll-full loop-vectorize memcpyopt reassociate rpo-function-attrs "
    "sccp simple-loop-unswitch simplifycfg tailcallelim vector-combine"
)
_PASSES = ("-O1", "-mllvm", "-inline-all-viable-calls", "-mllvm", f"-opt-disable={_PASSES_LEFT_OUT.replace(' ', ',')}")
NO_PASSES = ("-Xclang", "-disable-llvm-passes")
_FLAGS_FOR_IR = ("-xir", "--target=nvptx64-nvidia-cuda", "-march=sm_80", "-w", "-S", "-emit-llvm", "-o-", *_PASSES)
FLAGS = (
    *("-xcuda", "--cuda-device-only", "-nogpuinc", "-nogpulib", "--cuda-path=/nonexistent", clang.HOST_TARGET),
    *("--cuda-gpu-arch=sm_80", "--cuda-feature=+ptx80", "-DLT_SIM", "-Dnoinline=", "-S", "-emit-llvm", "-o-"),
    *("-fno-strict-aliasing", "-ffp-contract=off", "-fno-finite-loops", "-fno-discard-value-names"),
    *("-g", "-fstandalone-debug", "--cuda-noopt-device-debug", "-fdebug-compilation-dir=/"),
    *("-Xclang", "-fexperimental-assignment-tracking=disabled", "-Xclang", "-disable-lifetime-markers"),
    *_PASSES,
    *sanitizer.FLAGS,
)
_ENDING = """
template <int Count> struct lt_List { unsigned long long codes[Count]; };
template <unsigned long long... V> constexpr lt_List<sizeof...(V) + 1> lt_list(lt::Codes<V...>) { return {{1, V...}}; }
__device__ auto lt_signature = lt_list(lt::Signature<decltype(+lt_kernel)>::codes());
__device__ void* lt_entry = (void*)lt_kernel;  // in its own type, it could be private to the file and dropped
"""


def load_program(kernel: Kernel, index_type: IndexType, *, whole_file: bool = False) -> Program:
    """Unless `whole_file` must compile, the kernel may stand among host code and includes that are missing."""
    return _load(kernel, index_type, whole_file, *kernel_key(kernel))


@functools.cache
def _load(kernel: Kernel, index_type: IndexType, whole_file: bool, *source_key: str) -> Program:
    def build(folder: Path) -> None:
        (folder / "program.pickle").write_bytes(pickle.dumps(_compile(kernel, index_type, whole_file)))

    key_parts = [*clang.toolchain_key(), front_end_key(), *source_key, index_type]
    program: Program = pickle.loads((cached([*key_parts, f"{whole_file=}"], build) / "program.pickle").read_bytes())
    return program


def size_of(type_name: str, kernel: Kernel, index_type: IndexType) -> int:
    """Of a type as it is in the kernel's source."""
    return load_program(replace(kernel, name=f"lt_measure<sizeof({type_name})>"), index_type).parameters[0].type.size


@functools.cache
def front_end_key() -> str:
    package = Path(__file__).parents[2]
    folders = (package / "sim", "**/*.py"), (package / "toolchain/extraction", "*.*"), (package / "model", "*.py")
    return clang.files_digest(*folders) + np.__version__


def _compile(kernel: Kernel, index_type: IndexType, whole_file: bool) -> Program:
    def compile_with(flags: Sequence[str]) -> str:
        return clang.compile_kernel(kernel, index_type, [*FLAGS, *flags], _ENDING)

    try:
        text = compile_with(())
    except CompileError as error:
        if whole_file:
            raise support.judged_by_nvrtc(error, "sim", kernel, index_type) from None
        return _compile_excerpt(kernel, index_type)
    function = _read(kernel, text, {}, compile_with)
    with as_limits_of_sim():
        return translate(function)


def _compile_excerpt(kernel: Kernel, index_type: IndexType) -> Program:
    excerpt = Excerpt(kernel, index_type, FLAGS, _ENDING)

    def judged(error: CompileError) -> CompileError:
        error = support.judged_by_name(error, "sim", kernel)
        if isinstance(error, NotSupported) or excerpt.source.replaced_headers:  # NVRTC would miss those too
            return error
        return support.judged_by_nvrtc(error, "sim", kernel, index_type)

    try:
        text = excerpt.compile()
    except CompileError as error:
        raise judged(error) from None
    function = _read(kernel, text, lines_by_place(excerpt.text), excerpt.compile_with)
    for instruction in function.instructions:
        if instruction.callee == LEFT_OUT and isinstance(block := instruction.operands[0], int):
            reason = judged(excerpt.why_left_out(block))
            if not isinstance(reason, NotSupported):
                raise reason
            diagnostic = str(reason).partition("error: ")[2].partition("\n")[0]
            instruction.message = f"a part of CUDA that this code uses ({diagnostic})"
    with as_limits_of_sim():
        return replace(translate(function), replaced_headers=excerpt.source.replaced_headers)


def run_passes(ir: str) -> str:
    """Returns what clang's front end made, with every call inlined, also of a function that is marked noinline."""
    flags = [*_FLAGS_FOR_IR, "-fno-discard-value-names", "-mllvm", "-force-remove-attribute=noinline"]
    return clang.run_tool("clang", [*flags, "-"], ir)


def _read(
    kernel: Kernel, text: str, preprocessed: Mapping[tuple[str, int], str], compile_with: Callable[[Sequence[str]], str]
) -> KernelFunction:
    def parse(ir: str) -> Module:
        return Module(ir, DebugInfo(ir, library_paths(), preprocessed))

    module = parse(text)
    (entry,), codes = ([value for *_, value in module.initial_values(name)] for name in ("@lt_entry", "@lt_signature"))
    if not isinstance(entry, Address) or not module.is_kernel(entry.symbol):
        raise CompileError(f"{kernel.name} is not a __global__ function with a body")
    with as_limits_of_sim():
        body = module.kernel_text(entry.symbol)[1]
        tree = compile_with(syntax_tree.FLAGS) if has_computed_constants(module, body) else ""
        uses = list(syntax_tree.overflowed_uses(tree, module.debug))
        module = unfolded(module, body, uses, lambda: compile_with(NO_PASSES), parse, run_passes)
        signature = [Parameter.decode(code) for code in codes[1:] if isinstance(code, int)]
        return read_function(module, entry.symbol, signature)


@contextmanager
def as_limits_of_sim() -> Iterator[None]:
    """Once clang has accepted a kernel, whatever stops its translation is no mistake of the user's."""
    try:
        yield
    except CompileError as error:
        raise NotSupported(str(error)) from None
