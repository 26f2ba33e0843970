"""Starts the virtual GPU in a Python process. Nothing heavy loads until the program imports PyTorch or Triton."""

import importlib.abc
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from lt_harness.virtual import journal

STARTUP_FOLDER = Path(__file__).with_name("startup")

# For each module, the functions to call, with no arguments, just before and just after its code runs.
BEFORE_IMPORT = {
    "torch._C": "lt_harness.virtual.pytorch.shim:install_hooks",
    "torch._meta_registrations": "lt_harness.virtual.pytorch.operators:keep_native_meta_kernels",
}
AFTER_IMPORT = {
    "torch": "lt_harness.virtual.pytorch.device:install",
}


def environment(base: Mapping[str, str], journals: Path) -> dict[str, str]:
    """`base`, changed so that every Python process which inherits it boots the virtual GPU and sees no real one."""
    folders = [folder for folder in base.get("PYTHONPATH", "").split(os.pathsep) if folder]
    return {
        **base,
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([str(STARTUP_FOLDER), *folders])),
        "CUDA_VISIBLE_DEVICES": "",
        journal.FOLDER_VARIABLE: str(journals),
    }


def boot() -> None:
    journal.append(b"")  # an empty journal says that this process was checked
    sys.meta_path.insert(0, _HookFinder())


class _HookFinder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._searching or (name not in BEFORE_IMPORT and name not in AFTER_IMPORT):
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            spec.loader = _HookLoader(spec.loader)
        return spec


class _HookLoader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.name in BEFORE_IMPORT:
            pkgutil.resolve_name(BEFORE_IMPORT[spec.name])()
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if name in AFTER_IMPORT:
            pkgutil.resolve_name(AFTER_IMPORT[name])()
