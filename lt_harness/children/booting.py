"""Makes the Python processes of a command run startup/sitecustomize.py, where variables choose what starts."""

import os
from collections.abc import Mapping
from pathlib import Path

_STARTUP_FOLDER = str(Path(__file__).with_name("startup"))

# sitecustomize.py repeats these, since it must work where lt-harness is not installed.
JOURNALS_VARIABLE = "LT_HARNESS_JOURNALS"  # boots the virtual GPU, and names the folder for its records
PROFILE_VARIABLE = "LT_HARNESS_PROFILE"  # names the folder for each process's figures
REAL_GPU_VARIABLE = "LT_HARNESS_PROFILE_GPU"  # turns on the history of PyTorch's allocator
FILES_READ_VARIABLE = "LT_HARNESS_FILES_READ"  # names the list of the files that are run or read


def booting(base: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Returns `base` with `variables`, and with the start-up file first on Python's path."""
    folders = [folder for folder in base.get("PYTHONPATH", "").split(os.pathsep) if folder]
    return {**base, **variables, "PYTHONPATH": os.pathsep.join(dict.fromkeys([_STARTUP_FOLDER, *folders]))}
