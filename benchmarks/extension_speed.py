"""How long `lt-harness check` takes on a PyTorch extension, that of examples/topk_extension.

Targets: 90 s with an empty compile cache, 20 s for a new file, and 3 s more than the imports once it is cached.
Usage: python benchmarks/extension_speed.py
"""

import statistics
import sys
import tempfile
from pathlib import Path

from check_speed import measure

PROGRAM = Path(__file__).resolve().parents[1] / "examples/topk_extension/topk.py"
IMPORTS = [sys.executable, "-c", "import torch, torch.utils.cpp_extension"]


def check(index_type: str, cache: str) -> float:
    command = [sys.executable, "-m", "lt_harness", "check", "--", sys.executable, str(PROGRAM), index_type]
    seconds, _ = measure(command, expected_status=index_type == "int64", LT_HARNESS_CACHE=cache)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        print(f"with an empty cache: {check('int32', cache):.0f} s")
        # Another index type compiles the file again, but not PyTorch's headers.
        print(f"a new file: {check('int64', cache):.1f} s")
        extra = [check("int32", cache) - measure(IMPORTS)[0] for _ in range(5)]
    print(f"cached: {statistics.median(extra):.1f} s more than the imports")


if __name__ == "__main__":
    main()
