"""Makes `torch.utils.cpp_extension` build for the virtual GPU. PyTorch's own build folders are left alone."""

import ctypes
import hashlib
import importlib
import importlib.util
import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from lt_harness.errors import CompileError, NotSupported
from lt_harness.toolchain.cache import cache_folder
from lt_harness.virtual import patches
from lt_harness.virtual.cuda.compiling import PROJECT_VARIABLE, PyTorch, TranslationUnit, first_error
from lt_harness.virtual.cuda.flags import Flags, shell_words, with_environments
from lt_harness.virtual.cuda.inline_sources import placed
from lt_harness.virtual.cuda.linking import build_library, lacked_by_whole_files
from lt_harness.virtual.cuda.toolkit.folder import toolkit_folder
from lt_harness.virtual.gpu import python_call, the_gpu

_BUILDER = "torch.utils.cpp_extension"

_loaded: dict[Path, ModuleType | str] = {}


def install() -> None:
    load_inline = patches.find(f"{_BUILDER}.load_inline")
    signature, inline_signature = map(inspect.signature, (patches.find(f"{_BUILDER}._jit_compile"), load_inline))

    def jit_compile(*args: Any, **kwargs: Any) -> ModuleType | str:
        return _build_and_load(**signature.bind(*args, **kwargs).arguments)

    def load_inline_elsewhere(*args: Any, **kwargs: Any) -> Any:
        """Its sources go into a folder that is named by them, where findings can still quote them later."""
        arguments = inline_signature.bind(*args, **kwargs).arguments
        call = python_call()
        for name in ("cpp_sources", "cuda_sources"):
            if given := arguments.get(name):
                arguments[name] = [placed(source, call) for source in ([given] if isinstance(given, str) else given)]
        digest = hashlib.sha256(repr(arguments).encode(errors="replace")).hexdigest()[:16]
        folder = cache_folder() / "inline" / f"{arguments['name']}-{digest}"
        folder.mkdir(parents=True, exist_ok=True)
        return load_inline(**{**arguments, "build_directory": str(folder), "use_pch": False})

    patches.replace(
        {
            f"{_BUILDER}._jit_compile": jit_compile,
            f"{_BUILDER}.load_inline": load_inline_elsewhere,
            f"{_BUILDER}._get_build_directory": _build_directory,
            f"{_BUILDER}.remove_extension_h_precompiler_headers": lambda: None,
            f"{_BUILDER}.CUDA_HOME": os.environ["CUDA_HOME"]
            if PROJECT_VARIABLE in os.environ
            else str(toolkit_folder()),
        }
    )


def _build_directory(name: str, verbose: bool) -> str:
    """Nothing is built there. It is the extension's own, since a library may empty or remove it."""
    folder = cache_folder() / "extensions" / name
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


def build_extension(
    name: str, sources: Sequence[str], cpp_flags: Sequence[str], cuda_flags: Sequence[str], link_flags: Sequence[str]
) -> Path:
    """Return the extension's shared library. `name` is that of its module, without the package."""
    pytorch = PyTorch.at(Path(torch.__file__).parent)
    naming = f"-DTORCH_EXTENSION_NAME={name}"
    of_cpp = Flags.read(with_environments([naming, *cpp_flags], is_nvcc=False))
    of_cuda = Flags.read(with_environments([naming, *cuda_flags], is_nvcc=True))
    paths = [Path(source).resolve() for source in sources]
    files = [TranslationUnit(path, of_cuda if path.suffix in (".cu", ".cuh") else of_cpp, pytorch) for path in paths]
    return build_library(files, link_flags, name)


def _build_and_load(
    name: str,
    sources: Sequence[str],
    extra_cflags: Sequence[str] | None,
    extra_cuda_cflags: Sequence[str] | None,
    extra_ldflags: Sequence[str] | None,
    extra_include_paths: Sequence[str] | None,
    is_python_module: bool,
    is_standalone: bool,
    **_: object,
) -> ModuleType | str:
    if is_standalone:
        the_gpu().unsupported("an extension that is built as a program of its own (is_standalone)")
        raise NotImplementedError("the virtual GPU cannot build an extension with is_standalone=True")
    includes = [f"-I{folder}" for folder in extra_include_paths or ()]
    cpp_flags, cuda_flags = ([*includes, *shell_words(flags)] for flags in (extra_cflags, extra_cuda_cflags))
    try:
        library = build_extension(name, sources, cpp_flags, cuda_flags, shell_words(extra_ldflags))
        if library not in _loaded:
            _loaded[library] = _import(name, library) if is_python_module else _load_operators(library)
    except CompileError as error:
        # Programs often fall back on PyTorch's own operators when a build fails, and that must not look clean.
        failure = f"the extension {name}, which does not compile here ({first_error(error)})"
        the_gpu().unsupported(str(error) if isinstance(error, NotSupported) else failure)
        raise RuntimeError(f"Error building extension '{name}': {error}") from None
    return _loaded[library]


def _import(name: str, library: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, library)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError:
        if lacking := lacked_by_whole_files(ctypes.CDLL(str(library))):
            raise NotSupported(lacking) from None
        raise
    spec.loader.exec_module(module)
    return module


def _load_operators(library: Path) -> str:
    torch.ops.load_library(str(library))
    return str(library)
