"""Does what --prepare and --setup ask for: builds a copy of the project for the virtual GPU, and goes there."""

import contextlib
import importlib.machinery
import io
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path, PurePath
from typing import Any, TypeVar

from lt_harness.children.running import module_command, run_child, run_prepare
from lt_harness.errors import Exit, NotSupported, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.pipelines.processes import variable
from lt_harness.pipelines.project_copy import BuildCopy, held_copy, top_of
from lt_harness.virtual import boot, journal
from lt_harness.virtual.cuda.compiling import HERE, PROJECT_VARIABLE, compiler_key
from lt_harness.virtual.cuda.toolkit.compiled_files import LOG_VARIABLE
from lt_harness.virtual.cuda.toolkit.compiler import FAILED_VARIABLE
from lt_harness.virtual.cuda.toolkit.folder import toolkit_variables

Value = TypeVar("Value")

_PASSING_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST")
_REST_OF_A_PATH = r"""(?:/[^\s"':;,&|()]*)?(?![^\s"':;,&|()])"""


@dataclass(frozen=True)
class Prepared:
    copy: BuildCopy | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # which the environment has gained

    def moved(self, text: str) -> str:
        """Spells each absolute path into the project so that it leads into the copy."""
        if not (copy := self.copy):
            return text
        pattern = rf"(?:(?<![\w./])|(?<=-[A-Za-z])){re.escape(str(copy.original))}{_REST_OF_A_PATH}"
        return re.sub(pattern, lambda found: str(copy.moved(Path(found[0]))), text)

    def restored(self, value: Value) -> Value:
        """Returns the value with the user's own files in place of the copy's, but for those that the build made."""
        if not (copy := self.copy):
            return value
        pattern = re.compile(rf"{re.escape(str(copy.top))}({_REST_OF_A_PATH})")

        def original(found: re.Match[str]) -> str:
            own = f"{copy.original}{found[1]}"
            return own if os.path.lexists(own) or not os.path.lexists(found[0]) else found[0]

        class Writer(pickle.Pickler):
            def persistent_id(self, part: Any) -> tuple[type, bytes] | None:
                if isinstance(part, str | PurePath) and pattern.search(str(part)):
                    return type(part), os.fsencode(pattern.sub(original, str(part)))
                return None

        class Reader(pickle.Unpickler):
            def persistent_load(self, saved: tuple[type, bytes]) -> Any:
                return saved[0](os.fsdecode(saved[1]))

        Writer(stream := io.BytesIO()).dump(value)
        stream.seek(0)
        result: Value = Reader(stream).load()
        return result


@contextlib.contextmanager
def prepared(gpu: GpuOptions, home: Path | None = None, edited: Mapping[Path, str] | None = None) -> Iterator[Prepared]:
    """Within this, the working folder and the imports are those of the built copy, if there is anything to build.

    The working folder may be another revision of the project at `home`, whose build then serves both.
    Raises NotSupported if the extensions of --setup cannot do without something unsupported.
    """
    if not (gpu.prepare or gpu.setup):
        yield Prepared()
        return
    script = _setup_script(gpu.setup) if gpu.setup else None
    given = os.environ.get(PROJECT_VARIABLE)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lt-harness-")))
        if given and Path.cwd().is_relative_to(given):  # `ab` has made a copy already
            top, place = Path(given), Prepared()
            variables = building_variables(top, gpu)
            _build(gpu, script, os.environ | variables, scratch)
        else:
            top = top_of(Path.cwd())
            top = top_of(script.parent) if script and not script.is_relative_to(top) else top
            place = Prepared(copy := stack.enter_context(held_copy(top, home or top)))
            variables = _build_copy(copy, gpu, script, edited or {}, scratch)
            stack.enter_context(contextlib.chdir(copy.moved(Path.cwd())))
            top = copy.top
        listed = (scratch / "imports").read_text().splitlines() if script else []
        folders = [*listed, *map(str, import_folders(top)), *variables.get("PYTHONPATH", "").split(os.pathsep)]
        folders += [] if place.copy else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
        for name, value in variables.items():
            stack.enter_context(variable(name, value))
        yield Prepared(place.copy, variables)


def building_variables(top: Path, gpu: GpuOptions) -> dict[str, str]:
    """Returns those with which the copy at `top` is built, and with which it may go on building as it runs."""
    return {**gpu.variables(), **toolkit_variables(os.environ), PROJECT_VARIABLE: str(top)}


@contextlib.contextmanager
def building_environment(base: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Gives an environment in which a build sees the virtual GPU. What it launches there is no part of a verdict."""
    with tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True) as journals:
        try:
            yield boot.environment(base, Path(journals))
        finally:
            journal.read(Path(journals))  # raises if the virtual GPU could not start


def import_folders(top: Path) -> list[Path]:
    """Returns the folders from which Python gets the packages and modules that have a built library."""
    folders = []
    for name, inner, files in os.walk(top):
        folder = Path(name)
        # What setuptools gathers in build/lib.* is on its way to another place.
        inner[:] = sorted(each for each in inner if not each.startswith((".", "lib.", "bdist.", "CMakeFiles")))
        packages = [each for each in (folder, *folder.parents) if each.is_relative_to(top) and _is_package(each)]
        if packages and packages[-1] != top and any(file.endswith(".so") for file in files):
            folders.append(packages[-1].parent)
        elif any(file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES[:-1])) for file in files):
            folders.append(folder)
    return folders


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _setup_script(given: str) -> Path:
    script = Path(given, "setup.py") if Path(given).is_dir() else Path(given)
    if not script.is_file():
        raise UsageError(f"{script} does not exist; --setup takes the setup.py that declares a CUDAExtension")
    return script.parent.resolve() / script.name


def _build_copy(
    copy: BuildCopy, gpu: GpuOptions, script: Path | None, edited: Mapping[Path, str], scratch: Path
) -> dict[str, str]:
    """Returns the variables with which it was built."""
    variables, folder = building_variables(copy.top, gpu), Path.cwd()
    variables[LOG_VARIABLE] = str(copy.compilers_log)
    place = folder.relative_to(copy.original) if folder.is_relative_to(copy.original) else folder
    recipe = (gpu.prepare, gpu.setup, place, gpu.chosen_card.arch, variables["CUDA_HOME"], _compiler_key())
    lasting = sorted(item for item in os.environ.items() if item[0] not in _PASSING_VARIABLES)
    while True:
        copy.update(repr(recipe), sha256(repr(lasting).encode(errors="replace")).hexdigest(), edited)
        copy.moved(folder).mkdir(parents=True, exist_ok=True)
        variables |= {"PWD": str(copy.moved(folder)), "PYTHONPATH": os.pathsep.join(_import_path(copy))}
        moved = GpuOptions(prepare=gpu.prepare and Prepared(copy).moved(gpu.prepare))
        try:
            with contextlib.chdir(copy.moved(folder)):
                _build(moved, script and copy.moved(script), os.environ | variables, scratch)
        except UsageError as error:
            if not copy.has_earlier_build or (scratch / "failed").exists():
                raise UsageError(f"{error}. It ran in a copy of the project, {copy.top}") from None
            # A command such as `mkdir build && ...` works only once.
            print("lt-harness: building again, without what the last build left", file=sys.stderr)
            copy.forget_earlier_build()
        else:
            copy.link_data()
            return variables


def _compiler_key() -> str:
    with contextlib.suppress(UsageError):  # a build that compiles nothing needs no compiler
        return compiler_key()
    return ""


def _import_path(copy: BuildCopy) -> Iterable[str]:
    """Has the copy's folders ahead of the original's, which PYTHONPATH or an editable install may name."""
    given = [Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    added = [Path(each) for each in sys.path[1:] if copy.moved(Path(each)) != Path(each)]
    harness = HERE.parents[2]
    return (str(each if each == harness else copy.moved(each)) for each in dict.fromkeys([*given, *added]))


def _build(gpu: GpuOptions, script: Path | None, base: Mapping[str, str], scratch: Path) -> None:
    with building_environment({**base, FAILED_VARIABLE: str(scratch / "failed")}) as environment:
        if gpu.prepare:
            run_prepare(gpu.prepare, environment)
        if script is None:
            return
        # It gets the virtual GPU, since many a setup.py builds its CUDA parts only if it sees one.
        command = module_command("lt_harness.virtual.cuda.setup_script", script.name, str(scratch))
        status = run_child(command, environment, script.parent, sys.stderr.fileno()).returncode
    if status == Exit.NO_VERDICT:
        raise NotSupported(f"something in the extensions of {script.name}; see the errors above")
    if status:
        (scratch / "failed").touch()
        raise UsageError(f"the extensions of {script.name} were not built; see the errors above")
