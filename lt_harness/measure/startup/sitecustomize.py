"""Python runs this as it starts, because `lt-harness profile` puts this folder on PYTHONPATH.

The program may have an old Python and no lt-harness, and its memory is being measured, so this imports next to nothing.
"""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.environ.get("LT_HARNESS_PROFILE", "")


def _note_resident_bytes() -> None:
    try:
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)  # what glibc only keeps for reuse is not held
        with open("/proc/self/statm") as pages, open(f"{_FOLDER}/{os.getpid()}.resident", "w") as note:  # noqa: PTH123
            note.write(str(int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")))
    except (ImportError, AttributeError, OSError):
        pass  # another libc, or a process that has outlived the profile: the figure stays empty


class _TorchWatcher:
    """This finder lets the others import PyTorch, and then turns on its allocator's history."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name != "torch":
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec and spec.loader:
            run_module = spec.loader.exec_module

            def run_and_follow(module: "Any") -> None:
                run_module(module)
                try:
                    from lt_harness.measure.allocator_history import follow
                except (ImportError, SyntaxError):
                    print(f"lt-harness is not installed for {sys.executable}, so no lines are named.", file=sys.stderr)
                else:
                    follow(module)

            spec.loader.exec_module = run_and_follow
        return spec


def _run_the_next_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


if _FOLDER:
    atexit.register(_note_resident_bytes)
    if os.environ.get("LT_HARNESS_PROFILE_GPU"):
        sys.meta_path.insert(0, _TorchWatcher())
_run_the_next_sitecustomize()
