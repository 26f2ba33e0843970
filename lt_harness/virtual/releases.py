"""The releases of PyTorch and Triton that the virtual GPU has been tried with."""

import sys
from dataclasses import dataclass

from lt_harness.errors import UsageError


@dataclass(frozen=True)
class Tried:
    title: str
    oldest: tuple[int, int]
    newest: tuple[int, int]


TRIED = {"torch": Tried("PyTorch", (2, 11), (2, 14)), "triton": Tried("Triton", (3, 6), (3, 9))}


class ReleaseDiffers(UsageError):
    """The installed release is not one that the virtual GPU can serve."""

    def __init__(self, package: str, reason: str) -> None:
        tried = TRIED[package]
        oldest, newest = (f"{major}.{minor}" for major, minor in (tried.oldest, tried.newest))
        super().__init__(
            f"the virtual GPU cannot use the {tried.title} {installed_version(package)} of {sys.executable}: {reason}\n"
            f"It works with {tried.title} {oldest} to {newest}; run: pip install '{package}=={newest}.*'"
        )


def installed_version(package: str) -> str:
    """Works while the package is still being imported."""
    return str(sys.modules["torch.version" if package == "torch" else package].__version__)
