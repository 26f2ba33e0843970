"""The releases of each library that the virtual GPU serves: those tried, and newer ones that pass a test."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lt_harness.children.running import describe_exit, module_command
from lt_harness.errors import UsageError
from lt_harness.toolchain.cache import cached
from lt_harness.version import __version__

_SELF_TEST_SECONDS = 900  # it may have to build the shim
_QUOTED_LINES = 8


@dataclass(frozen=True)
class Tried:
    title: str
    oldest: tuple[int, int]
    newest: tuple[int, int]
    distribution: str = ""  # if it is not named as the package is


TRIED = {
    "torch": Tried("PyTorch", (2, 11), (2, 16)),
    "triton": Tried("Triton", (3, 6), (3, 9)),
    "cupy": Tried("CuPy", (14, 3), (14, 3), "cupy-cuda13x"),
}
_VERSION_MODULES = {"torch": "torch.version", "cupy": "cupy._version"}
under_test: set[str] = set()  # by this very process


class ReleaseDiffers(UsageError):
    """The installed release is not one that the virtual GPU can serve."""

    def __init__(self, package: str, reason: str) -> None:
        tried = TRIED[package]
        oldest, newest = (f"{major}.{minor}" for major, minor in (tried.oldest, tried.newest))
        super().__init__(
            f"the virtual GPU cannot use the {tried.title} {installed_version(package)} of {sys.executable}: {reason}\n"
            f"It works with {tried.title} {oldest} to {newest}; "
            f"run: pip install '{tried.distribution or package}=={newest}.*'"
        )


def installed_version(package: str) -> str:
    """Works while the package is still being imported."""
    return str(sys.modules[_VERSION_MODULES.get(package, package)].__version__)


def installed_release(package: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", installed_version(package))[:2]))


def admit(package: str) -> None:
    """Raises ReleaseDiffers unless the virtual GPU can serve the release that is being imported."""
    tried, version = TRIED[package], installed_version(package)
    release = installed_release(package)
    if release < tried.oldest:
        raise ReleaseDiffers(package, "it is too old")
    if release > tried.newest and package not in under_test:
        folder = str(Path(str(sys.modules[package].__file__)).parent)
        cached(["self-test", __version__, version, folder], lambda _: _run_self_test(package, folder))


def _run_self_test(package: str, folder: str) -> None:
    """Only a pass is cached, since a failure may be the machine's."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("LT_HARNESS_") or name == "LT_HARNESS_CACHE"
    }
    command = module_command("lt_harness.virtual.self_test", package, str(Path(folder).parent))
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=_SELF_TEST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ReleaseDiffers(package, "it is newer than any that was tried, and the self-test did not end") from None
    if done.returncode:
        said = done.stderr.strip().splitlines()[-_QUOTED_LINES:] or [describe_exit(done.returncode)]
        failure = "\n  ".join(["it is newer than any that was tried, and fails the self-test:", *said])
        raise ReleaseDiffers(package, failure)
    print(
        f"lt-harness: {TRIED[package].title} {installed_version(package)} is newer than any that was tried. "
        "It passed the virtual GPU's self-test, and so will be used.",
        file=sys.stderr,
    )
