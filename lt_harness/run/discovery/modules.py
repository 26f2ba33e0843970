"""Imports users' files by path, so that two projects' `ops` never stand in for each other."""

import hashlib
import importlib.util
import sys
import traceback
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from lt_harness.errors import UsageError
from lt_harness.model.frames import is_project_file
from lt_harness.model.places import shown


def package_of(root: Path) -> str:
    """Return the name under which a project's files are imported."""
    return f"lt_project_{hashlib.sha256(bytes(root)).hexdigest()[:12]}"


def load_module(file: Path, root: Path) -> ModuleType:
    """Relative imports reach everything under `root`, and so do absolute ones while the file loads."""
    package = package_of(root)
    if package not in sys.modules:
        sys.modules[package] = importlib.util.module_from_spec(ModuleSpec(package, None, is_package=True))
        sys.modules[package].__path__ = [str(root)]
    name = ".".join((package, *file.relative_to(root).parent.parts, file.stem.replace(".", "_")))
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Bytecode is judged by whole seconds and size, so it would go stale under git bisect.
    was_disabled, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    is_lent = make_importable(root)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UsageError(f"cannot load {shown(file)}: {describe(error)}") from None
    finally:
        sys.dont_write_bytecode = was_disabled
        if is_lent and str(root) in sys.path:
            sys.path.remove(str(root))
    return module


def make_importable(root: Path) -> bool:
    """Put `root` last on the import path, where it can hide no installed package. Returns whether that was needed."""
    is_missing = str(root) not in sys.path
    if is_missing:
        sys.path.append(str(root))
    return is_missing


def describe(error: BaseException) -> str:
    """Describe an exception from a user's code, with the line of theirs that is nearest to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{shown(Path(error.filename))}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return f"{error_location(error)}{type(error).__name__}: {error}"


def error_location(error: BaseException) -> str:
    """Return "file:line: " of the user's code that led to an error, or nothing if none did."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_project_file(frame.filename):
            return f"{shown(Path(frame.filename))}:{frame.lineno}: "
    return ""


def is_helper(path: Path) -> bool:
    """A helper is a file or folder that holds neither operators nor cases of its own."""
    return path.name == "conftest.py" or any(part.startswith(("_", ".")) for part in path.parts)
