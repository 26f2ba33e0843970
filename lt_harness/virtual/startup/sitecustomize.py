"""Python runs this as it starts, because `lt-harness check` puts this folder first on PYTHONPATH."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path


def _run_the_hidden_sitecustomize() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _boot() -> None:
    if importlib.util.find_spec("lt_harness") is None:
        print(f"lt-harness is not installed for {sys.executable}, so this process is not checked.", file=sys.stderr)
        return
    from lt_harness.virtual import boot, journal

    if journal.FOLDER:
        boot.boot()


sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
_boot()
_run_the_hidden_sitecustomize()
