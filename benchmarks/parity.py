"""Whether every labelled CUDA case gets its launch file's answer from a program, an extension and an audit too.

Target: no disagreement. A case that a route cannot express is counted as that.
Usage: python benchmarks/parity.py [--keep FOLDER] [PATTERN...]
"""

import argparse
import contextlib
import fnmatch
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from parity_routes.cases import labelled_cases
from parity_routes.routes import ROUTES, compare_routes

BATCH = 50  # cases that share a program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'sgd-*/good'")
    parser.add_argument("--keep", type=Path, help="a new folder, in which to leave the generated code and the verdicts")
    options = parser.parse_args()
    names = [name for name in labelled_cases() if any(fnmatch.fnmatch(name, each) for each in options.patterns)]
    if not names:
        parser.error("no case has such a name")
    comparisons = []
    for start in range(0, len(names), BATCH):
        with contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as scratch:
            batch = compare_routes(names[start : start + BATCH], Path(scratch, f"batch-{start}").resolve())
        print(*(f"{each}\n" for each in batch if not each.agrees), sep="", end="", flush=True)
        comparisons += batch
    print(f"\n{len(names)} cases, in {sum(os.times()[:4]) / 60:.1f} CPU minutes")
    for route in ROUTES:
        own = [each for each in comparisons if each.route == route]
        agreeing, left_out = sum(each.agrees for each in own), sum(bool(each.not_expressed) for each in own)
        print(f"{route}: {agreeing} agree, {len(own) - agreeing - left_out} disagree, {left_out} cannot be expressed")
    return int(any(not each.agrees and not each.not_expressed for each in comparisons))


if __name__ == "__main__":
    sys.exit(main())
