"""Python runs this as it starts under `ab`. It lists the files that the process runs or reads, for the guards."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

_seen: set[str | bytes] = set()


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        file = getattr(arguments[0], "co_filename", None)
    elif event == "import":  # only a compiled module has its file here
        file = arguments[1]
    elif event == "ctypes.dlopen" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        file = arguments[0]
    else:
        return
    if isinstance(file, str | bytes | os.PathLike) and (name := os.fspath(file)) not in _seen:
        _seen.update((name, _LIST))
        try:
            with Path(_LIST).open("ab") as files:  # at once, since the process may leave by os._exit
                files.write(os.fsencode(Path(os.fsdecode(name)).absolute()) + b"\0")
        except (OSError, ValueError):  # an error here would be raised in the program's own call
            return


_LIST = os.environ.get("LT_HARNESS_FILES_READ", "")
if _LIST and sys.orig_argv[1:4] != ["-P", "-m", "lt_harness"]:
    sys.addaudithook(_note)

# This file hides the environment's own sitecustomize, if it has one.
sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
if (_spec := importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path)) and _spec.loader:
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
