"""Lets a program import a project's extensions as built for the virtual GPU, in place of the project's real build."""

import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from lt_harness.children.running import module_command, run_child
from lt_harness.errors import Exit, NotSupported, UsageError

FOLDER_VARIABLE = "LT_HARNESS_BUILT"


def build_project(setup_script: Path, folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Build the extensions of a setup.py into `folder`, and return the variables that make a command use them.

    `environment` must boot the virtual GPU, since many a setup.py builds its CUDA parts only if it sees one.
    """
    script = setup_script / "setup.py" if setup_script.is_dir() else setup_script
    if not script.is_file():
        raise UsageError(f"{script} does not exist; --setup takes the setup.py that declares a CUDAExtension")
    command = module_command("lt_harness.virtual.cuda.setup_script", script.name, str(folder.resolve()))
    status = run_child(command, environment, script.parent, sys.stderr.fileno()).returncode
    if status == Exit.NO_VERDICT:
        raise NotSupported(f"something in the extensions of {script}, which do not compile here; see the errors above")
    if status:
        raise UsageError(f"the extensions of {script} were not built; see the error above")
    return {FOLDER_VARIABLE: str(folder.resolve())}


def original_file(file: str) -> str:
    """Return the project's own file, if this is the link to it by which Python imported it."""
    folder = os.environ.get(FOLDER_VARIABLE)
    return os.path.realpath(file) if folder and file.startswith(folder) else file


class BuiltFinder(importlib.abc.MetaPathFinder):
    """Comes before the working folder and editable installs, either of which may hold the real build."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, [os.environ[FOLDER_VARIABLE]]) if path is None else None
        if spec:
            importlib.import_module("torch")  # which loads the libraries that an extension is linked to
            importlib.import_module("lt_harness.virtual.cuda.runtime").connect()
        return spec
