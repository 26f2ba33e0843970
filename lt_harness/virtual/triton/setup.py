"""Hooks the virtual GPU into Triton as the program imports it."""

import os
import sys

from lt_harness.errors import UsageError

OLDEST, NEWEST = (3, 6), (3, 9)


def set_environment() -> None:
    # Projects with no GPU set this, and Triton's interpreter would then run their kernels unchecked.
    os.environ.pop("TRITON_INTERPRET", None)
    # sim fuses nothing either way, and Triton 3.9 warns if this is unset.
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


def require_supported(version: str) -> None:
    if not OLDEST <= tuple(map(int, version.split(".")[:2])) <= NEWEST:
        oldest, newest = (".".join(map(str, end)) for end in (OLDEST, NEWEST))
        raise UsageError(
            f"the virtual GPU supports Triton {oldest} to {newest}, and this program has {version}. "
            f"Install one of those: pip install 'triton=={newest}.*'"
        )


def install() -> None:
    require_supported(sys.modules["triton"].__version__)
    # Another version may lack what these import.
    from lt_harness.virtual.triton import autotuning, benchmarking, compiling, driver, front_end

    driver.install()
    front_end.install()
    compiling.install()
    benchmarking.install()
    autotuning.install()
