"""Tries the virtual GPU on a release of PyTorch or Triton: `python -m lt_harness.virtual.self_test PACKAGE [FOLDER]`.

It says on standard error what failed. `FOLDER` is where the package is installed, if that is not on Python's path.
"""

import faulthandler
import importlib
import os
import sys
import traceback

from lt_harness.virtual import boot, releases

_CHECKS = {"torch": "lt_harness.virtual.pytorch.self_test", "triton": "lt_harness.virtual.triton.self_test"}


def failures(package: str) -> list[str]:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    releases.under_test.add(package)
    refusals = boot.attach_to_later_imports()
    try:
        importlib.import_module(package)
        if package in refusals:
            return refusals[package].splitlines()[:1]
        checks = importlib.import_module(_CHECKS[package]).CHECKS
    except Exception as error:
        return [f"attaching to it: {_in_brief(error)}"]
    found = []
    for check in checks:
        try:
            if not check():
                found.append(f"{check.__name__}: the result is wrong")
        except Exception as error:
            found.append(f"{check.__name__}: {_in_brief(error)}")
    return found


def _in_brief(error: Exception) -> str:
    return " ".join(traceback.format_exception_only(error)[-1].split())[:300]


if __name__ == "__main__":
    faulthandler.enable()
    sys.path[:0] = [folder for folder in sys.argv[2:] if folder not in sys.path]
    sys.exit("\n".join(failures(sys.argv[1])) or 0)
