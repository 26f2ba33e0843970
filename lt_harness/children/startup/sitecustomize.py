"""Python runs this as it starts, because children/booting.py puts this folder on PYTHONPATH.

The program may have an old Python and no lt-harness, and its memory may be measured, so this imports next to nothing.
"""

# ruff: noqa: PTH109, PTH118, PTH120, PTH123
import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROFILE_FOLDER = os.environ.get("LT_HARNESS_PROFILE", "")
_FILES_READ = os.environ.get("LT_HARNESS_FILES_READ", "")
_files_seen: "set[str | bytes]" = {_FILES_READ}


def _boot_the_virtual_gpu() -> None:
    import importlib.util

    if importlib.util.find_spec("lt_harness") is None:
        print(f"lt-harness is not installed for {sys.executable}, so this process is not checked.", file=sys.stderr)
        return
    from lt_harness.virtual import boot

    boot.boot()


def _note_file(event: str, arguments: "tuple[Any, ...]") -> None:
    """Lists the files that the process runs or reads, by which `ab` knows whose code it ran."""
    if event == "exec":
        file = getattr(arguments[0], "co_filename", None)
    elif event == "import":  # only a compiled module has its file here
        file = arguments[1]
    elif event == "ctypes.dlopen" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        file = arguments[0]
    else:
        return
    if isinstance(file, (str, bytes, os.PathLike)) and os.fspath(file) not in _files_seen:
        _files_seen.add(os.fspath(file))
        try:
            with open(_FILES_READ, "ab") as files:  # at once, since the process may leave by os._exit
                files.write(os.path.join(os.getcwdb(), os.fsencode(file)) + b"\0")
        except (OSError, ValueError):  # an error here would be raised in the program's own call
            return


def _note_resident_bytes() -> None:
    try:
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)  # what glibc only keeps for reuse is not held
        with open("/proc/self/statm") as pages, open(f"{_PROFILE_FOLDER}/{os.getpid()}.resident", "w") as note:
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
    """This file hides the environment's own, if it has one."""
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if os.environ.get("LT_HARNESS_SIZES"):
    from lt_harness.children.resizing import restart_in_runner

    restart_in_runner()
if os.environ.get("LT_HARNESS_JOURNALS"):
    _boot_the_virtual_gpu()
if _PROFILE_FOLDER:
    atexit.register(_note_resident_bytes)
    if os.environ.get("LT_HARNESS_PROFILE_GPU"):
        sys.meta_path.insert(0, _TorchWatcher())
if _FILES_READ and getattr(sys, "orig_argv", [])[1:4] != ["-P", "-m", "lt_harness"]:
    sys.addaudithook(_note_file)
_run_the_next_sitecustomize()
