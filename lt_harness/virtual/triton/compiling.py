"""Takes the place of Triton's compiler. Triton's own front end makes the TTIR, and sim translates that."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir, passes
from triton.compiler import ASTSource, CompilationError, make_backend

from lt_harness.errors import CompileError
from lt_harness.model.places import Place
from lt_harness.sim import UNSIGNED_MARK, Program, Unsupported, read_triton_kernel
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.triton.driver import TARGET
from lt_harness.virtual.triton.kernels import VirtualKernel

_LIBRARY = Path(triton.__file__).parent
_OPTIONS = {
    "debug": True,  # keeps `tl.device_assert`
    "sanitize_overflow": False,  # Triton's own check would also stop at wraps that do no harm
    "supported_fp8_dtypes": ("fp8e4b15", "fp8e4nv", "fp8e5"),  # more than the card has, so that more can be checked
}
_SIGNLESS_OPERATIONS = ("add", "sub", "mul", "cast", "atomic_add")
_SMALLER_CONSTANT = 2**30
_programs: dict[tuple[object, ...], Program | str] = {}


def install() -> None:
    modules = ("triton", "triton.compiler", "triton.compiler.compiler")
    patches.replace({f"{module}.compile": _compile for module in modules})
    for name in _SIGNLESS_OPERATIONS:
        patches.wrap(f"triton.language.semantic.TritonSemantic.{name}", _mark_if_unsigned)


def _mark_if_unsigned(operation: Callable[..., Any], semantic: Any, *arguments: Any, **keywords: Any) -> Any:
    """Only the front end knows whether an integer has a sign, so it is made to leave a mark in the TTIR."""
    result = operation(semantic, *arguments, **keywords)
    if isinstance(result.handle, ir.value) and result.dtype.is_int_unsigned():
        result.handle.set_attr(UNSIGNED_MARK, semantic.builder.get_bool_attr(True))
    return result


def _compile(source: Any, target: object = None, options: dict[str, Any] | None = None, **_: object) -> VirtualKernel:
    settings = make_backend(TARGET).parse_options({**(options or {}), **_OPTIONS})
    if type(source) is not ASTSource:
        what = "Gluon kernels" if isinstance(source, ASTSource) else "Triton kernels that are given as IR"
        the_gpu().unsupported(what)
        raise NotImplementedError(f"the virtual GPU does not support {what}")
    # Triton compiles again when an argument's alignment or the number of stages changes, which sim has no use for.
    key = source.fn, repr(source.signature), tuple(map(_identity, source.constants.items())), settings.num_warps
    if key not in _programs:
        try:
            text = _ttir(source.fn, source.signature, source.constants, settings)
        except CompilationError as error:
            _report_if_size_is_the_cause(source, settings, error)
            raise
        unsigned = (name for name, of in source.signature.items() if str(of).lstrip("*k").startswith("u"))
        _programs[key] = _translated(text, frozenset(unsigned))
    return VirtualKernel(source, settings, _programs[key])


def _identity(constant: tuple[object, Any]) -> tuple[object, ...]:
    path, value = constant
    return path, value if callable(value) else repr(value)


def _ttir(function: Any, signature: dict[str, Any], constants: dict[Any, Any], settings: Any) -> str:
    backend, context = make_backend(TARGET), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    code_generators = backend.get_codegen_implementation(settings)
    source = ASTSource(function, signature, constants)
    module = source.make_ir(TARGET, settings, code_generators, backend.get_module_map(), context)
    text: str = module.str()
    has_block_pointers, has_descriptors = "!tt.ptr<tensor<" in text, "!tt.tensordesc<" in text
    if not has_block_pointers and not has_descriptors:
        return text
    rewriting = ir.pass_manager(context)
    if has_block_pointers:  # their pass does not follow calls
        passes.common.add_inliner(rewriting)
        passes.common.add_symbol_dce(rewriting)
        passes.ttir.add_rewrite_tensor_pointer(rewriting)
    if has_descriptors:
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(rewriting)
    rewriting.run(module, "lt_harness")
    return str(module.str())


@functools.cache
def _translated(text: str, unsigned: frozenset[str]) -> Program | str:
    """Returns the program, or else says what it uses that sim lacks."""
    try:
        return read_triton_kernel(text, _LIBRARY, unsigned)
    except (Unsupported, CompileError) as what:
        return str(what)


def _report_if_size_is_the_cause(source: Any, settings: Any, error: CompilationError) -> None:
    """Triton types an integer by its value, so a kernel may compile only while its arguments fit 32 bits."""
    function = source.fn
    untyped = {parameter.name for parameter in function.params if not parameter.annotation_type}
    wide = [name for name, of in source.signature.items() if of in ("i64", "u64") and name in untyped]
    large = [path for path, value in source.constants.items() if isinstance(value, int) and value >= 2**31]
    if not wide and not large:
        return
    try:
        signature = source.signature | dict.fromkeys(wide, "i32")
        _ttir(function, signature, source.constants | dict.fromkeys(large, _SMALLER_CONSTANT), settings)
    except CompilationError:
        return
    names = ", ".join(f"`{name}`" for name in [*wide, *(function.arg_names[path[0]] for path in large)])
    *_, cause = _causes(error)
    reason = " ".join(str(getattr(cause, "error_message", None) or cause).split())
    finding = Finding(
        FindingKind.DOES_NOT_COMPILE,
        _place_of(error, function),
        f"the kernel `{function.__name__}` stops compiling once {names} passes 2^31, and so is no longer an int32",
        (f"Triton says: {reason}",),
        "make the values that it is combined with tl.int64 from the start, with `tl.cast(..., tl.int64)`",
    )
    the_gpu().host_finding(finding)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _place_of(error: CompilationError, function: Any) -> Place:
    """Triton counts an error's line from the kernel's `def`."""
    lines_before = next(number for number, line in enumerate(function.raw_src) if line.lstrip().startswith("def "))
    line = function.starting_line_number + lines_before + getattr(error.node, "lineno", 1) - 1
    return Place(function.fn.__code__.co_filename, line)
