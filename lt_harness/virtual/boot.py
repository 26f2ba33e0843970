"""Starts the virtual GPU in a Python process. Nothing heavy loads until the program imports PyTorch or Triton."""

import functools
import importlib.abc
import importlib.util
import json
import os
import pkgutil
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from lt_harness.children.booting import JOURNALS_VARIABLE, booting
from lt_harness.errors import Exit, UsageError
from lt_harness.text import printable
from lt_harness.virtual import journal

PYTEST_PLUGIN = "lt_harness.virtual.pytest_hooks"
_VISIBLE_CARDS = "CUDA_VISIBLE_DEVICES"
_EXTRAS = {"torch": "torch", "triton": "triton", "cupy": "cupy-cuda13x"}  # with their names for pip
# The children of these are compilers and queries about the machine, which the verdict has no reason to name.
_TOOL_USERS = ("lt_harness.", "triton.", "torch._dynamo.", "torch._inductor.", "ctypes.", "platform.", "uuid.")
# The modules of languages whose kernels the virtual GPU cannot run. Gluon's are refused when they are compiled.
_FOREIGN = {"numba.cuda": "Numba's CUDA kernels", "cutlass": "CuTe DSL", "warp": "Warp"}
_CUPYS_LATER_PARTS = (
    *(f"cupy_backends.cuda.libs.{library}" for library in ("cublas", "curand", "cusolver", "cusparse")),
    *("cupy.testing._array", "cupyx.jit._compile"),
)

# For each module, the functions to call, with no arguments, just before and just after its code runs.
BEFORE_IMPORT = {
    "torch._C": "lt_harness.virtual.pytorch.shim:install_hooks",
    "torch._meta_registrations": "lt_harness.virtual.pytorch.operators:keep_native_meta_kernels",
    "triton": "lt_harness.virtual.triton.setup:set_environment",
    "cupy_backends": "lt_harness.virtual.cupy.setup:divert_calls",
}
AFTER_IMPORT = {
    "torch": "lt_harness.virtual.pytorch.device:install",
    "triton": "lt_harness.virtual.triton.setup:install",
    "warp": "lt_harness.virtual.foreign:refuse_warp",
    "numba.cuda": "lt_harness.virtual.foreign:refuse_numba",
    "pynvml": "lt_harness.virtual.nvml_api:install",
    "torch.distributed.launcher.api": "lt_harness.virtual.launchers:install",
    "torch.distributed.tensor._random": "lt_harness.virtual.pytorch.ranks:draw_shards_plainly",
    "torch.utils.cpp_extension": "lt_harness.virtual.cuda.extensions:install",
    "torch._dynamo.convert_frame": "lt_harness.virtual.inductor.tracing:install",
    "torch._dynamo.eval_frame": "lt_harness.virtual.inductor.tracing:allow_eager_runs_of_whole_graphs",
    "torch._inductor.async_compile": "lt_harness.virtual.inductor.graphs:compile_in_this_process",
    "torch._inductor.codegen.wrapper": "lt_harness.virtual.inductor.marks:install_in_wrapper",
    "torch._inductor.compile_fx": "lt_harness.virtual.inductor.graphs:install",
    "torch._inductor.remote_cache": "lt_harness.virtual.inductor.caches:use_no_remote_cache",
    "torch._inductor.runtime.cache_dir_utils": "lt_harness.virtual.inductor.caches:use_own_folder",
    "torch._inductor.runtime.triton_heuristics": "lt_harness.virtual.inductor.launchers:install",
    "torch._inductor.scheduler": "lt_harness.virtual.inductor.marks:install",
    "torch._inductor.select_algorithm": "lt_harness.virtual.inductor.graphs:choose_without_timing",
    "cupy._core": "lt_harness.virtual.cupy.setup:install_pools",
    "cupy": "lt_harness.virtual.cupy.setup:install",
    **dict.fromkeys(_CUPYS_LATER_PARTS, "lt_harness.virtual.cupy.setup:install_part"),
}


def environment(base: Mapping[str, str], journals: Path) -> dict[str, str]:
    """`base`, changed so that every Python process which inherits it boots the virtual GPU and sees no real one."""
    plugins = [plugin for plugin in base.get("PYTEST_PLUGINS", "").split(",") if plugin]
    variables = {
        "PYTEST_PLUGINS": ",".join(dict.fromkeys([PYTEST_PLUGIN, *plugins])),
        _VISIBLE_CARDS: "",
        JOURNALS_VARIABLE: str(journals),
    }
    return booting(base, variables)


def boot() -> None:
    journal.append(b"")  # an empty journal says that this process was checked
    sys.meta_path.insert(0, _HookFinder(_call_hook))
    _follow_children(Path(journal.FOLDER))
    _keep_real_cards_hidden()


def attach_to_later_imports() -> dict[str, str]:
    """Gives the virtual GPU to this process alone, which may never use it, so a library that it cannot serve loads too.

    Returns a table to which each such library is added, with the reason.
    """
    refusals: dict[str, str] = {}

    def call_hook(module: str, hook: str) -> None:
        if (package := module.partition(".")[0]) not in refusals:
            try:
                pkgutil.resolve_name(hook)()
            except UsageError as error:
                refusals[package] = str(error)

    sys.meta_path.insert(0, _HookFinder(call_hook))
    return refusals


def _write(record_type: str, **fields: str | int) -> None:
    journal.append(json.dumps({"type": record_type, **fields}).encode())


def _follow_children(journals: Path) -> None:
    """Children get the virtual GPU even if they are given an environment of their own, and are recorded."""
    start, system = subprocess.Popen.__init__, os.system

    @functools.wraps(start)
    def start_child(child: Any, *args: Any, **options: Any) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if f"{frame.f_globals.get('__name__')}.".startswith(_TOOL_USERS):
            start(child, *args, **options)
            return
        given = os.environ if options.get("env") is None else options["env"]
        options["env"] = environment({os.fsdecode(name): os.fsdecode(given[name]) for name in given}, journals)
        start(child, *args, **options)
        is_one_string = isinstance(child.args, str | bytes | os.PathLike)
        command = os.fsdecode(child.args) if is_one_string else shlex.join(map(os.fsdecode, child.args))
        _write("ChildStarted", command=printable(command), pid=child.pid)

    @functools.wraps(system)
    def run_shell(command: Any) -> int:
        _write("ChildStarted", command=printable(os.fsdecode(command)))
        return system(command)

    subprocess.Popen.__init__ = start_child  # type: ignore[method-assign, assignment]
    os.system = run_shell


def _keep_real_cards_hidden() -> None:
    """Many scripts choose their card in `os.environ`. They may, but CUDA's driver never sees the choice."""
    put, unset = os.putenv, os.unsetenv
    os.putenv = lambda name, value: put(name, "" if os.fsdecode(name) == _VISIBLE_CARDS else value)
    os.unsetenv = lambda name: None if os.fsdecode(name) == _VISIBLE_CARDS else unset(name)


def _call_hook(module: str, hook: str) -> None:
    try:
        pkgutil.resolve_name(hook)()
    except UsageError as error:
        # An exception could be caught by the program, which would then go on without a GPU.
        _write("Unusable", reason=printable(str(error)))
        sys.stdout.flush()
        os._exit(Exit.USAGE)


class _HookFinder(importlib.abc.MetaPathFinder):
    def __init__(self, call_hook: Callable[[str, str], None]) -> None:
        self._call_hook = call_hook
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _FOREIGN and name not in self._searching and journal.FOLDER:
            _write("Foreign", name=_FOREIGN[name])
        if name in self._searching or (name not in BEFORE_IMPORT and name not in AFTER_IMPORT):
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is None and name in _EXTRAS and journal.FOLDER:
            _write("Missing", package=_EXTRAS[name])
        if spec and spec.loader:
            spec.loader = _HookLoader(spec.loader, self._call_hook)
        return spec


class _HookLoader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader, call_hook: Callable[[str, str], None]) -> None:
        self._loader, self._call_hook = loader, call_hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.name in BEFORE_IMPORT:
            self._call_hook(spec.name, BEFORE_IMPORT[spec.name])
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if name in AFTER_IMPORT:
            self._call_hook(name, AFTER_IMPORT[name])
