"""Takes the place of Triton's compiler."""

from collections.abc import Iterator
from typing import Any

from triton.compiler import ASTSource, CompilationError, make_backend

from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.triton.driver import TARGET
from lt_harness.virtual.triton.front_end import make_ttir
from lt_harness.virtual.triton.kernels import VirtualKernel
from lt_harness.virtual.triton.translations import translation_of

_OPTIONS = {
    "debug": True,  # keeps `tl.device_assert`
    "sanitize_overflow": False,  # Triton's own check would also stop at wraps that do no harm
    "supported_fp8_dtypes": ("fp8e4b15", "fp8e4nv", "fp8e5"),  # more than the card has, so that more can be checked
}
_SMALLER_CONSTANT = 2**30


def install() -> None:
    modules = ("triton", "triton.compiler", "triton.compiler.compiler")
    patches.replace({f"{module}.compile": _compile for module in modules})


def settings_for(options: dict[str, Any]) -> Any:
    return make_backend(TARGET).parse_options({**options, **_OPTIONS})


def _compile(source: Any, target: object = None, options: dict[str, Any] | None = None, **_: object) -> VirtualKernel:
    settings = settings_for(options or {})
    if type(source) is not ASTSource:
        what = "Gluon kernels" if isinstance(source, ASTSource) else "Triton kernels that are given as IR"
        the_gpu().unsupported(what)
        raise NotImplementedError(f"the virtual GPU does not support {what}")
    try:
        return VirtualKernel(source, settings, translation_of(source, settings, may_lift=True), options or {})
    except CompilationError as error:
        _report_if_size_is_the_cause(source, settings, error)
        raise


def _report_if_size_is_the_cause(source: Any, settings: Any, error: CompilationError) -> None:
    """Triton types an integer by its value, so a kernel may compile only while its arguments fit 32 bits."""
    function = source.fn
    untyped = {parameter.name for parameter in function.params if not parameter.annotation_type}
    wide = [name for name, of in source.signature.items() if of in ("i64", "u64") and name in untyped]
    smaller = {
        path: _SMALLER_CONSTANT if value > 0 else -_SMALLER_CONSTANT
        for path, value in source.constants.items()
        if isinstance(value, int) and not -(2**31) <= value < 2**31
    }
    if not wide and not smaller:
        return
    try:
        make_ttir(function, source.signature | dict.fromkeys(wide, "i32"), source.constants | smaller, settings)
    except CompilationError:
        return
    names = ", ".join(f"`{name}`" for name in [*wide, *(function.arg_names[path[0]] for path in smaller)])
    limit = "-2^31" if not wide and max(smaller.values()) < 0 else "2^31"
    *_, cause = _causes(error)
    reason = " ".join(str(getattr(cause, "error_message", None) or cause).split())
    finding = Finding(
        FindingKind.DOES_NOT_COMPILE,
        _place_of(error, function),
        f"the kernel `{function.__name__}` stops compiling once {names} passes {limit}, and so is no longer an int32",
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
