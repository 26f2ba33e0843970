"""Names every package or tool that ci/gpu.sh lacks, and how to bring it. It exits 2 if no step can run without one.

It needs only the standard library.
"""

import re
import shlex
import shutil
import sys
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
EVERY_STEP = "every step"
FOR_SIM_ALONE = ("ziglang", "nvidia-cuda-cccl-cu12", "nvidia-cuda-runtime-cu12")
# These come under many names, or with a toolkit, so they are known by their modules.
MODULES = {"torch": "torch", "triton": "triton", "cupy-cuda13x": "cupy"}
CUDA_PARTS = {"nvidia-cuda-nvrtc": "nvrtc", "nvidia-cuda-runtime": "cudart", "nvidia-cublas": "cublas"}


class Lack(NamedTuple):
    requirement: str
    needed_by: str
    found: str  # the version that is there, if it is too old


def name_of(requirement: str) -> str:
    return re.split(r"[<>=!~\[ ;]", requirement)[0]


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def installed_version(name: str) -> str | None:
    """Returns "" for a package that is there, but whose version is not known."""
    if name in MODULES:
        return "" if util.find_spec(MODULES[name]) else None
    if name in CUDA_PARTS:
        return "" if has_cuda_library(CUDA_PARTS[name]) else None
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def has_cuda_library(name: str) -> bool:
    try:
        from cuda import pathfinder  # it comes with CuPy

        if name == "cudart":
            return bool(pathfinder.find_nvidia_header_directory(name))
        pathfinder.load_nvidia_dynamic_lib(name)
    except (ImportError, RuntimeError):
        return False
    return True


def lacks(project: dict) -> list[Lack]:
    extras = project["optional-dependencies"]
    needs = {
        each: "programs-on-sim" if name_of(each) in FOR_SIM_ALONE else EVERY_STEP for each in project["dependencies"]
    }
    needs |= dict.fromkeys(extras["cuda13"], "the steps on the cuda device")
    needs |= dict.fromkeys(extras["triton"], "peaks, programs-on-sim and programs")
    found = []
    for requirement, needed_by in needs.items():
        version, least = installed_version(name_of(requirement)), re.search(r"[>=]=([\d.]+)", requirement)
        if version is None or (version and least and numbers(version) < numbers(least[1])):
            found.append(Lack(requirement, needed_by, version or ""))
    return found


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this is the one script that an older Python must get through
        print(f"{sys.executable} is Python {sys.version.split()[0]}; bring 3.11 or later, and name it in $PYTHON.")
        return 2
    import tomllib

    lacking = lacks(tomllib.loads(PYPROJECT.read_text())["project"])
    if not shutil.which("g++"):
        print("lacks g++, for peaks and programs-on-sim; bring one that has C++20, for example with: apt install g++")
    if not lacking:
        print("Every Python package is there.")
        return 0
    for lack in lacking:
        print(f"lacks {lack.requirement}{lack.found and f' (it has {lack.found})'}, for {lack.needed_by}")
    python = f"--python-version {sys.version_info.major}.{sys.version_info.minor} --only-binary=:all:"
    print("To bring them, run this where there is a network, and put the folder on PYTHONPATH here:")
    print(f"pip install --target packages {python} {shlex.join(lack.requirement for lack in lacking)}")
    if any(name_of(lack.requirement) in ("cupy-cuda13x", *CUDA_PARTS) for lack in lacking):
        print("For a driver that is too old for CUDA 13, take those of the extra cuda12 in pyproject.toml.")
    return 2 if any(lack.needed_by == EVERY_STEP for lack in lacking) else 0


if __name__ == "__main__":
    sys.exit(main())
