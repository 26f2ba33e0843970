"""Hooks the virtual GPU into Triton as the program imports it."""

import os

from lt_harness.virtual import releases


def set_environment() -> None:
    # Projects with no GPU set this, and Triton's interpreter would then run their kernels unchecked.
    os.environ.pop("TRITON_INTERPRET", None)
    # sim fuses nothing either way, and Triton 3.9 warns if this is unset.
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


def install() -> None:
    releases.admit("triton")
    # Another version may lack what these import.
    from lt_harness.virtual.triton import autotuning, benchmarking, compiling, driver, front_end

    driver.install()
    front_end.install()
    compiling.install()
    benchmarking.install()
    autotuning.install()
