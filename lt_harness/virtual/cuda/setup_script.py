"""Runs a setup.py only to learn its extensions, and builds those for the virtual GPU. Nothing is written beside it.

The output folder gets a mirror of each package that has an extension: links to the package's files, and the new
libraries in place of any that it had.
"""

import runpy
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
            "its CUDA parts on, set it. A build that is left to CMake is not supported"
        )
    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(_build, extensions))
    for extension, library in zip(extensions, libraries, strict=True):
        *packages, module = filter(None, [*declared.get("ext_package", "").split("."), *extension.name.split(".")])
        folder = output
        for depth, package in enumerate(packages, 1):
            folder /= package
            _mirror(_package_folder(packages[:depth], declared.get("package_dir") or {}), folder)
        for real_build in (*folder.glob(f"{module}.so"), *folder.glob(f"{module}.*.so")):
            real_build.unlink()
        (folder / f"{module}.so").symlink_to(library)


def _declaration(script: str) -> dict[str, Any]:
    """The keywords that the script gives `setup`."""
    declared: dict[str, Any] = {}
    setuptools.setup = declared.update
    sys.argv = [script, "build_ext"]
    sys.path.insert(0, str(Path.cwd()))
    sys.dont_write_bytecode = True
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
    return Path(*packages) if Path(packages[0]).is_dir() else Path("src", *packages)


def _mirror(package: Path, mirror: Path) -> None:
    if mirror.is_symlink():  # writing through it would change the project
        mirror.unlink()
    if not mirror.exists():
        mirror.mkdir(parents=True)
        for entry in package.glob("*"):
            if entry.name != "__pycache__":
                (mirror / entry.name).symlink_to(entry.resolve())


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except (UsageError, CompileError) as error:
        prefix = "the virtual GPU does not support " if isinstance(error, NotSupported) else ""
        print(f"lt-harness: {prefix}{error}", file=sys.stderr)
        sys.exit(Exit.USAGE if isinstance(error, UsageError) else Exit.NO_VERDICT)
