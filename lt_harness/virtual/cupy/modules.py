"""Stands in for CuPy's compiler. What it makes never reaches CuPy's own cache of kernels."""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import cupy
import numpy as np
from cupy.cuda import compiler, function

from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.frames import caller, is_users_frame
from lt_harness.model.places import Place
from lt_harness.sim import CompiledKernel, Program
from lt_harness.toolchain.nvrtc import has_nvrtc
from lt_harness.verdicts.records import Launched
from lt_harness.virtual import patches
from lt_harness.virtual.cuda.device_code import DeviceCode
from lt_harness.virtual.cuda.kernel_calls import LoadedFile, LoadedKernel
from lt_harness.virtual.cuda.registers import RegisterCheck
from lt_harness.virtual.cupy import arguments, literals, users_kernels
from lt_harness.virtual.cupy.compiling import CupySource, compile_source, mangled_names
from lt_harness.virtual.cupy.driver import PythonLaunch, python_launch
from lt_harness.virtual.cupy.generators import fused_at
from lt_harness.virtual.cupy.own_kernels import OwnKernel
from lt_harness.virtual.cupy.runtime import refusal, the_runtime
from lt_harness.virtual.cupy.source_lines import LineMap, has_marks
from lt_harness.virtual.cupy.views import ArrayView, note_types
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import Allocation

# The kernels of CuPy's compiled modules, which leave no frame on the stack.
_CUPYS_NAMES = re.compile(r"_?cupyx?_|_tensordot_core_|(arg)?partition_\w*kernel$|feistel_bijection_choice$")
_RUN_USERS_CODE = re.compile(r"cupyx\.(jit|profiler)|cupy\.(testing|_functional|_core\._?fusion)")
_GENERATED = re.compile(r"\bCUPY_FOR\(i, _ind|\b_type_reduce\b")
# sim can skip through a reduction's long loop only if its bound is not read from memory at each turn.
_SKIPPABLE_LOOP = (
    "for (ptrdiff_t _j = _i + _j_offset; _j < _in_ind.size();",
    "const ptrdiff_t _j_end = _in_ind.size(); for (ptrdiff_t _j = _i + _j_offset; _j < _j_end;",
)
_REGISTERS_THAT_FIT = 64  # any block
_RUNS_ON_NVRTC = compiler._compile_using_nvrtc_no_warning


class _SourceModule:
    """One source. CuPy's own is compiled only if sim has to run it."""

    def __init__(self, source: CupySource) -> None:
        self.name, self.fused_at = source.stem, fused_at.get()
        self._cupys_files = _cupys_running_files()
        # CuPy names the kernel of `vectorize`, but makes it from the user's Python.
        is_cupys = bool(self._cupys_files or (_CUPYS_NAMES.match(self.name) and not has_marks(source.text)))
        files = literals.users_files()
        self.is_cupys = is_cupys and not (users_kernels.is_users(self.name) or literals.has_string(files, self.name))
        self.line_map = None if self.is_cupys else self._users_lines(source.text, files)
        self.source = replace(source, text=self.line_map.with_silencers(source.text)) if self.line_map else source
        self.file = LoadedFile(self._compile)

    def kernel(self, mangled_name: str) -> "_SourceKernel | None":
        defined = rf'^define [^@]*\bptx_kernel [^@]*@"?{re.escape(mangled_name)}"?\('
        exists = self.is_cupys or re.search(defined, self.file.code.text, re.MULTILINE)
        return _SourceKernel(self, mangled_name) if exists else None

    def relocated(self, program: Program) -> Program:
        """CuPy's own lines are looked for only when it matters."""
        line_map = self.line_map or self._lines_in(self.source.text, self._cupys_files)
        return line_map.relocated(program, self.file.code.source) if line_map else program

    def _users_lines(self, text: str, files: list[str]) -> LineMap:
        if marked := LineMap.of_marks(text, self.fused_at or caller()):
            return marked
        return (None if self.fused_at else self._lines_in(text, files)) or LineMap({}, self.fused_at or caller())

    def _lines_in(self, text: str, files: list[str]) -> LineMap | None:
        return LineMap.by_text(text, self.name, literals.fragments_like(text, self.name, files)) if files else None

    def _compile(self) -> DeviceCode:
        try:
            return compile_source(self.source)
        except CompileError as error:
            raise NotSupported(self._first_error(str(error))) from error

    def _first_error(self, diagnostics: str) -> str:
        found = re.search(r"^(.*?):(\d+):\d+: (?:fatal )?error: (.*)", diagnostics, re.MULTILINE)
        if found is None:
            return diagnostics.partition("\n")[0]
        place = Place(found[1], int(found[2]))
        if self.line_map and Path(found[1]).stem == self.name:
            place = self.line_map.relocated(place, Path(found[1]))
        return f"{place}: {found[3]}"


class _SourceKernel(LoadedKernel):
    def __init__(self, module: _SourceModule, mangled_name: str) -> None:
        super().__init__(module.file, mangled_name)
        self.module = module
        self.own = OwnKernel(module.name, module.source.text, self._placed) if module.is_cupys else None

    @functools.cached_property
    def compiled(self) -> CompiledKernel:
        compiled = super().compiled
        if self.own:
            return compiled
        program = self.module.relocated(compiled.program)
        # CuPy indexes its arrays in 32 bits only while they are small enough, and then compiles the kernel anew.
        is_indexed_by_cupy = "CArray<" in self.module.source.text
        return compiled._replace(program=program.without_sites_in_libraries() if is_indexed_by_cupy else program)

    @functools.cached_property
    def registers(self) -> RegisterCheck:
        """Where CuPy chooses the block, it is not worth asking NVRTC."""
        if self.own or _GENERATED.search(self.module.source.text):
            kernel = self.file.code.kernel(self.module.name, "")
            return RegisterCheck(kernel, self.compiled.program, "int64", _REGISTERS_THAT_FIT)
        return super().registers

    def _placed(self) -> Program:
        return self.module.relocated(self.compiled.program)

    @functools.cached_property
    def _as_numpy_wraps(self) -> Program:
        return self.compiled.program.ignoring_wraps()

    def start(self, given: Sequence[Any], grid: Any, through_cupy: Callable[[], None]) -> None:
        def launch(known: PythonLaunch) -> None:
            token = python_launch.set(known)
            try:
                through_cupy()
            finally:
                python_launch.reset(token)

        views = [ArrayView.of(each) if isinstance(each, cupy.ndarray) else each for each in given]
        note_types(views)
        if self.own:
            self.own.start(views, lambda: self.compiled, lambda runner: launch(PythonLaunch((), grid, runner)))
        elif self.module.fused_at and all(each.is_in_small_allocation for each in views if isinstance(each, ArrayView)):
            launch(PythonLaunch((), grid, functools.partial(self._run_fused, _overlapping(views))))
        elif not self._lacks_arguments(len(given)):
            launch(PythonLaunch(given, grid))

    def _run_fused(
        self, overlapping: list[Allocation], kernel: CompiledKernel, launch: Callable[..., Launched]
    ) -> Launched:
        """What `x += x.T` gives depends on the order in which a card's threads run."""
        launched = launch(self._as_numpy_wraps)
        for allocation in overlapping:
            allocation.made_up |= allocation.serial in launched.written
        return launched

    def _lacks_arguments(self, count: int) -> bool:
        try:
            finding = arguments.shortfall(self.compiled, count)
        except NotSupported:  # the launch reports it
            return False
        if finding:
            the_gpu().host_finding(finding)
        return bool(finding)


class _CupyFunction(function.Function):  # type: ignore[misc]
    """Sees the arguments while they are still Python's."""

    def __call__(self, grid: Any, block: Any, args: Any, *more: Any, **options: Any) -> None:
        whole_grid = tuple(max(1, int(extent)) for extent in (*grid, 1, 1)[:3]) if type(grid) is tuple else None
        self._start(args, whole_grid, functools.partial(super().__call__, grid, block, args, *more, **options))

    def linear_launch(self, size: int, args: Any, *more: Any, **options: Any) -> None:
        self._start(args, None, functools.partial(super().linear_launch, size, args, *more, **options))

    def _start(self, args: Any, grid: Any, through_cupy: Callable[[], None]) -> None:
        kernel = the_runtime().driver.kernel_at(self.ptr)
        assert isinstance(kernel, _SourceKernel)
        kernel.start(args, grid, through_cupy)


class _CupyModule(function.Module):  # type: ignore[misc]
    def get_function(self, name: str | bytes) -> _CupyFunction:
        return _CupyFunction(self, name.decode() if isinstance(name, bytes) else name)


def _overlapping(arguments: Sequence[Any]) -> list[Allocation]:
    """Returns the small allocations in which two different views share an element."""
    views = dict.fromkeys(each for each in arguments if isinstance(each, ArrayView))
    return [
        first.allocation
        for first, second in itertools.combinations(views, 2)
        if first.allocation
        and first.allocation is second.allocation
        and np.shares_memory(first.values(), second.values())
    ]


def _cupys_running_files() -> list[str]:
    """Returns the files of CuPy's that are running since the user's last line, unless they only run the user's code."""
    files = []
    frame: FrameType | None = sys._getframe()
    while frame and not is_users_frame(frame):
        module = str(frame.f_globals.get("__name__"))
        if _RUN_USERS_CODE.match(module):
            break
        if module.partition(".")[0] in ("cupy", "cupyx") and module != compiler.__name__:
            files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return list(dict.fromkeys(files))


def _image(
    text: str, options: Sequence[str], name_expressions: Sequence[str] | None, backend: str
) -> tuple[bytes, dict[str, str] | None]:
    """Returns what stands for the cubin, and the mangled name of each expression."""
    name = users_kernels.first_kernel_in(text) or "module"
    text = text.replace(*_SKIPPABLE_LOOP)
    source = CupySource(text, name, tuple(options), tuple(name_expressions or ()))
    module = _SourceModule(replace(source, is_for_nvrtc=backend == "nvrtc"))
    mapping = None
    if not module.is_cupys or name_expressions:
        try:
            mapping = mangled_names(module.source, module.file.code) or None
        except CompileError as error:
            if not module.is_cupys and backend == "nvrtc" and has_nvrtc():
                _ask_nvrtc(source)
            raise refusal(f"the source of {module.name} ({error})") from None
    return the_runtime().driver.image_of(module), mapping


def _ask_nvrtc(source: CupySource) -> None:
    """Raises what CuPy would on a card, if the mistake is the program's. There the toolkit has more headers."""
    core = cupy._core.core
    options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(source.options))
    try:
        _RUNS_ON_NVRTC(source.text, options, name_expressions=source.name_expressions, cache_in_memory=True)
    except compiler.CompileException as error:
        if not re.search(r'cannot open source file "(cu|nv)', str(error)):
            raise


def _compile_module(
    source: str,
    options: Sequence[str] = (),
    *,
    backend: str = "nvrtc",
    name_expressions: Sequence[str] | None = None,
    to_ltoir: bool = False,
    **unused: Any,
) -> _CupyModule:
    if to_ltoir:
        raise refusal("code that is compiled for link-time optimisation")
    image, mapping = _image(source, options, name_expressions, backend)
    module = _CupyModule()
    module.load(image)
    module._set_mapping(mapping)
    return module


def _compile_using_nvrtc(
    source: str,
    options: Sequence[str] = (),
    arch: Any = None,
    filename: str = "",
    name_expressions: Any = None,
    *_: Any,
) -> tuple[bytes, dict[str, str] | None]:
    return _image(source, options, name_expressions, "nvrtc")


def install() -> None:
    users_kernels.install()
    patches.replace(
        {
            "cupy.cuda.compiler._compile_module_with_cache": _compile_module,
            "cupy.cuda.compiler._compile_using_nvrtc_no_warning": _compile_using_nvrtc,
            "cupy.cuda.Module": _CupyModule,
        }
    )
