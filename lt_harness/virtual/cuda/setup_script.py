"""Runs a setup.py, in a copy of its project, only to learn its extensions, and builds those in place.

It lists the folders from which they are imported in the file `imports` of the folder that it is given.
"""

import importlib.machinery
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import setuptools

from lt_harness.errors import CompileError, Exit, NotSupported, UsageError
from lt_harness.virtual.cuda.extensions import build_extension


def main(script: str, output: Path) -> None:
    declared = _declaration(script)
    extensions = [each for each in declared.get("ext_modules") or () if "c10" in each.libraries]
    if not any(str(source).endswith(".cu") for extension in extensions for source in extension.sources):
        raise UsageError(
            f"{script} gives setup() no CUDAExtension with a .cu source. If a variable such as FORCE_CUDA turns "
            "its CUDA parts on, set it. Give any other kind of build to --prepare"
        )
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(_build, extension) for extension in extensions]
    if len(errors := [error for build in builds if isinstance(error := build.exception(), CompileError)]) > 1:
        raise CompileError("\n".join(map(str, errors)))
    package_dir, imports = declared.get("package_dir") or {}, [output, Path.cwd()]
    for extension, build in zip(extensions, builds, strict=True):
        *packages, module = filter(None, [*declared.get("ext_package", "").split("."), *extension.name.split(".")])
        (folder := _package_folder(packages, package_dir)).mkdir(parents=True, exist_ok=True)
        for earlier in (*folder.glob(f"{module}.so"), *folder.glob(f"{module}.*.so")):
            earlier.unlink()
        shutil.copy(build.result(), folder / f"{module}{importlib.machinery.EXTENSION_SUFFIXES[0]}")
        outermost = _package_folder(packages[:1], package_dir).resolve()
        if not packages or outermost.name == packages[0]:
            imports.insert(0, outermost.parent if packages else outermost)
        elif not (output / packages[0]).exists():  # its folder has another name
            (output / packages[0]).symlink_to(outermost)
    (output / "imports").write_text("\n".join(map(str, imports)))


def _declaration(script: str) -> dict[str, Any]:
    """The keywords that the script gives `setup`."""
    declared: dict[str, Any] = {}
    setuptools.setup = declared.update
    sys.argv = [script, "build_ext"]
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_path(str(Path(script).resolve()), run_name="__main__")
    return declared


def _build(extension: Any) -> Path:
    given = extension.extra_compile_args
    by_compiler = given if isinstance(given, dict) else {"cxx": given, "nvcc": given}
    common = [
        *(f"-I{folder}" for folder in extension.include_dirs),
        *(f"-D{name}" if value is None else f"-D{name}={value}" for name, value in extension.define_macros),
        *(f"-U{name}" for name in extension.undef_macros),
    ]
    linking = [
        *extension.extra_objects,
        *(f"-L{folder}" for folder in extension.library_dirs),
        *(f"-l{name}" for name in extension.libraries),
        *extension.extra_link_args,
    ]
    cpp_flags, cuda_flags = ([*common, *by_compiler.get(compiler, ())] for compiler in ("cxx", "nvcc"))
    return build_extension(extension.name.rpartition(".")[2], extension.sources, cpp_flags, cuda_flags, linking)


def _package_folder(packages: list[str], package_dir: dict[str, str]) -> Path:
    for depth in range(len(packages), -1, -1):
        if (root := package_dir.get(".".join(packages[:depth]))) is not None:
            return Path(root, *packages[depth:])
    is_in_src = packages and Path("src", packages[0]).is_dir() and not Path(packages[0]).is_dir()
    return Path("src", *packages) if is_in_src else Path(*packages)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except (UsageError, CompileError) as error:
        prefix = "the virtual GPU does not support " if isinstance(error, NotSupported) else ""
        print(f"lt-harness: {prefix}{error}", file=sys.stderr)
        sys.exit(Exit.NO_VERDICT if isinstance(error, NotSupported) else Exit.USAGE)
