"""Has Triton's own front end make a kernel's TTIR, and sim translate that."""

import ast
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import ir, passes
from triton.compiler import ASTSource, make_backend

from lt_harness.errors import CompileError
from lt_harness.sim import UNSIGNED_MARK, Program, Unsupported, read_triton_kernel
from lt_harness.virtual import patches
from lt_harness.virtual.triton import unrolling
from lt_harness.virtual.triton.driver import TARGET

LIBRARY = Path(triton.__file__).parent
# These options only say how a card is to run a kernel. The TTIR depends on one only if the kernel asks for its value.
SCHEDULING_OPTIONS = frozenset({"num_warps", "num_stages", "num_ctas", "maxnreg"})
_SIGNLESS_OPERATIONS = ("add", "sub", "mul", "cast", "atomic_add")
_GENERATOR = "triton.compiler.code_generator.CodeGenerator"
_RETURNS_A_DESCRIPTOR = re.compile(r"^\s*tt\.return .*!tt\.tensordesc<", re.MULTILINE)


class Translation(NamedTuple):
    program: Program | str  # or else what the kernel uses that sim lacks
    digest: str  # the same for two that have the same program
    reads_scheduling: bool
    unrolled_turns: int = 0
    lifted_arguments: tuple[int, ...] = ()  # see lifting.py


class _WatchedOptions:
    """Stands for the compiler's options, and notes which of them are read."""

    def __init__(self, options: Any) -> None:
        self._options = options
        self.read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        self.read.add(name)
        return getattr(self._options, name)


def install() -> None:
    for name in _SIGNLESS_OPERATIONS:
        patches.wrap(f"triton.language.semantic.TritonSemantic.{name}", _mark_if_unsigned)
    unrolling.install()
    if not patches.exists("triton.runtime.jit.get_def_col_number"):
        patches.wrap(f"{_GENERATOR}.visit", _visit_with_exact_places)


def _visit_with_exact_places(visit: Callable[..., Any], generator: Any, node: ast.AST | None) -> Any:
    """Older releases put an operation at its last operand, and count columns from 0 in the dedented function."""
    builder = generator.builder
    if isinstance(node, ast.Module):
        first_line = generator.jit_fn.raw_src[0]
        shift, create = len(first_line) - len(first_line.lstrip()) + 1, builder.create_loc
        builder.create_loc = lambda file, line, column: create(file, line, column + shift)
    outer = builder.get_loc()
    result = visit(generator, node)
    builder.set_loc(outer)
    return result


def _mark_if_unsigned(operation: Callable[..., Any], semantic: Any, *arguments: Any, **keywords: Any) -> Any:
    """Only the front end knows whether an integer has a sign, so it is made to leave a mark in the TTIR."""
    result = operation(semantic, *arguments, **keywords)
    if isinstance(result.handle, ir.value) and result.dtype.is_int_unsigned():
        result.handle.set_attr(UNSIGNED_MARK, semantic.builder.get_bool_attr(True))
    return result


def translate(source: Any, options: Any) -> Translation:
    """Raises Triton's CompilationError."""
    watched = _WatchedOptions(options)
    text = make_ttir(source.fn, source.signature, source.constants, watched)
    unsigned = tuple(name for name, of in source.signature.items() if str(of).lstrip("*k").startswith("u"))
    digest = hashlib.sha256(repr((text, unsigned)).encode()).hexdigest()
    return Translation(_read(text, unsigned), digest, not SCHEDULING_OPTIONS.isdisjoint(watched.read))


def make_ttir(function: Any, signature: dict[str, Any], constants: dict[Any, Any], options: Any) -> str:
    backend, context = make_backend(TARGET), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    code_generators = backend.get_codegen_implementation(options)
    source = ASTSource(function, signature, constants)
    module = source.make_ir(TARGET, options, code_generators, backend.get_module_map(), context)
    text: str = module.str()
    has_block_pointers, has_descriptors = "!tt.ptr<tensor<" in text, "!tt.tensordesc<" in text
    if not has_block_pointers and not has_descriptors:
        return text
    rewriting = ir.pass_manager(context)
    # The inliner folds constants, and with them their overflows, so it runs only where a pass cannot follow a call.
    if has_block_pointers or _RETURNS_A_DESCRIPTOR.search(text):
        passes.common.add_inliner(rewriting)
        passes.common.add_symbol_dce(rewriting)
    if has_block_pointers:
        passes.ttir.add_rewrite_tensor_pointer(rewriting)
    if has_descriptors:
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(rewriting)
    rewriting.run(module, "lt_harness")
    return str(module.str())


@functools.lru_cache(maxsize=64)  # the configurations of one kernel often have the same text
def _read(text: str, unsigned: tuple[str, ...]) -> Program | str:
    try:
        return read_triton_kernel(text, LIBRARY, unsigned)
    except (Unsupported, CompileError) as what:
        return str(what)
