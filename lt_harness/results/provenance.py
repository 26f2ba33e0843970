"""Records where a run was made: the commit, the machine and the library versions."""

import os
import platform
import re
import shutil
import subprocess
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from lt_harness.version import __version__

COMMIT_FILE = ".lt-harness-commit"  # marks a copy of a revision, which has no repository of its own
_PACKAGES = ("numpy", "scipy", "ziglang", "torch", "triton", "nvidia-ml-py", "cupy-cuda12x", "cupy-cuda13x")


def commit_of(root: Path) -> tuple[str | None, bool]:
    """Return the commit checked out at `root`, if any, and whether the working tree differs from it."""
    if (root / COMMIT_FILE).exists():
        return (root / COMMIT_FILE).read_text(), False
    if shutil.which("git") is None:
        return None, False
    # Without optional locks, `status` leaves the user's index alone.
    query = ["git", "-C", str(root), "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    status = subprocess.run(query, capture_output=True, text=True, errors="replace").stdout
    commit = re.search(r"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    if commit is None:
        return None, False
    return commit[1], any(not line.startswith("#") for line in status.splitlines())


def project_name(root: Path) -> str:
    """Return the name in the project's pyproject.toml, or else that of its folder."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]["name"])
    return root.name


def describe_machine() -> dict[str, str]:
    return {
        "system": f"{platform.system()} {platform.release()}",
        "arch": platform.machine(),
        "cpu": _find(r"^(?:model name|CPU part)\s*:\s*(.+)$", Path("/proc/cpuinfo")),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "transparent_hugepages": _find(r"\[(\w+)\]", Path("/sys/kernel/mm/transparent_hugepage/enabled")),
    }


def machine_label(hardware: str, machine: Mapping[str, str]) -> str:
    """Return what sampled memory and time depend on. Identical throw-away runners count as one machine."""
    cpu, cores, pages = (machine.get(name) for name in ("cpu", "cores", "transparent_hugepages"))
    return f"{hardware} on {cpu}, {cores} cores, huge pages {pages}" if machine else ""


def installed_versions() -> dict[str, str]:
    versions = {"lt-harness": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _find(pattern: str, path: Path) -> str:
    match = re.search(pattern, path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1] if match else "unknown"
