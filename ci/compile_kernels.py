"""Compiles the kernels of some suites on all cores: python ci/compile_kernels.py DEVICE SUITE...

A run compiles a case's kernels when it comes to them, while the GPU waits.
"""

import sys
from contextlib import suppress

from lt_harness.devices.catalogue import open_backend
from lt_harness.errors import Refused, UsageError
from lt_harness.model.builds import BUILDS, DEFAULT_BUILDS
from lt_harness.model.launches import Launch
from lt_harness.run.discovery.suites import collect
from lt_harness.run.workers.calls import plan_case


def main(device: str, *suites: str) -> None:
    launches: list[Launch] = []
    for entry in collect(suites):
        if op := entry.operator():
            for build in DEFAULT_BUILDS:
                with suppress(Refused):
                    launches += plan_case(op, entry.case, BUILDS[build]).launches
    open_backend(device).prepare(launches)
    print(f"{len({(launch.kernel, launch.index_type) for launch in launches})} kernels are compiled for {device}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except UsageError as error:
        sys.exit(f"error: {error}")
