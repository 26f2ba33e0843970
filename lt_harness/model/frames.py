"""Tells whose code a file or a frame is: the user's or a framework's, and a test's or the library's under test."""

import functools
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType, FrameType

from lt_harness.model.generated import frame_at, is_generated, provenance_of
from lt_harness.model.places import Place

PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_FRAMEWORKS = ("torch", "triton", "numpy", "cupy", "cupyx", "_pytest", "pytest", "pluggy", "xdist", "execnet")
HARNESS_FOLDER = Path(__file__).parents[1]
TEST_FOLDERS = ("test", "tests", "testing", "unittest", "_pytest")
_TEST_FILE = re.compile(r"test_.*|.*_test|conftest")


@functools.cache
def is_users_file(file: str) -> bool:
    """A library of models or kernels counts as the user's. Python, PyTorch, pytest and the harness do not."""
    path = Path(file)
    if is_generated(file):
        return False
    if path.is_relative_to(HARNESS_FOLDER):
        return path.is_relative_to(HARNESS_FOLDER / "shipped")
    for folder in path.parents:
        if folder.name in PACKAGE_FOLDERS:
            return path.relative_to(folder).parts[0] not in _FRAMEWORKS
    # A framework may also be imported from its own checkout.
    checkouts = [folder for name in _FRAMEWORKS for folder in getattr(sys.modules.get(name), "__path__", ())]
    is_launcher = file.startswith("<frozen ") or path.match("bin/pytest")
    return not (is_launcher or any(map(path.is_relative_to, [sysconfig.get_path("stdlib"), *checkouts])))


def is_project_file(file: str) -> bool:
    """Whether this file of the user's belongs to no installed package. The shipped operators are a project."""
    path = Path(file)
    is_of_a_package = not path.is_relative_to(HARNESS_FOLDER) and is_installed(path)
    return path.is_absolute() and not is_of_a_package and is_users_file(file)


def is_installed(file: str | PurePath) -> bool:
    """Whether it lies among installed packages. A virtual environment may be inside the project."""
    return any(part in PACKAGE_FOLDERS for part in PurePath(file).parts)


def is_users_frame(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file.startswith("<"):  # generated code, such as a dataclass's, belongs to the module that it was made for
        file = frame.f_globals.get("__file__") or file
    if file.startswith("<") and frame.f_globals.get("__name__") != "__main__" and frame.f_back:
        return is_users_file(file) and is_users_frame(frame.f_back)  # or else to whoever runs it
    return is_users_file(file)


def users_frames() -> Iterator[FrameType]:
    """Yields the user's frames that are running in this thread, from the innermost outward.

    A frame of compiled code gives one for each of the user's lines that its running line was made from.
    """
    frame: FrameType | None = sys._getframe()
    rewritten = None  # the compiled function, whose own frame no longer knows its line
    while frame:
        code = frame.f_code
        if is_users_frame(frame):
            if (code.co_filename, code.co_name) != rewritten:
                yield frame
            rewritten = None
        elif is_generated(code.co_filename):
            for call in provenance_of(frame).calls:
                if is_users_file(call.file):
                    rewritten = call.file, call.function
                    yield frame_at(call)
        frame = frame.f_back


def caller() -> Place:
    """Returns the innermost line of the user's code that is running."""
    frame = next(users_frames(), None)
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place("?", 0)


def is_test_file(file: str) -> bool:
    path = PurePath(file)
    return bool(_TEST_FILE.fullmatch(path.stem)) or path.parent.name in TEST_FOLDERS


def is_test_code(code: CodeType, test_file: str = "") -> bool:
    """Whether this is a test, or a helper of tests, and so not the library under test.

    `test_file` is that of the running test, which may have any name.
    """
    is_comparison = code.co_name.lstrip("_").startswith("assert")
    return is_comparison or code.co_filename == test_file or is_test_file(code.co_filename)
