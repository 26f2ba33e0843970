"""Runs a random sample of CuPy's own tests on the virtual GPU, and counts how they end.

    python benchmarks/sample_cupys_tests.py CUPY_SOURCE RESULTS.jsonl [COUNT]

CUPY_SOURCE has the `tests` folder and the `pyproject.toml` of the installed release. Test functions are drawn with a
fixed seed, each with one of its parameter sets. A test that RESULTS.jsonl already has is not run again.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

PARTS = [
    *(f"cupy_tests/{name}_tests" for name in ("binary", "core", "creation", "fft", "functional", "indexing", "logic")),
    *(f"cupy_tests/{name}_tests" for name in ("manipulation", "math", "random", "sorting", "statistics")),
    *("cupy_tests/linalg_tests/test_product.py", "cupy_tests/linalg_tests/test_einsum.py", "cupy_tests/test_cublas.py"),
    "cupyx_tests/jit_tests",
]
SEED, CPU_SECONDS = 0, 20
RESULTS = Path(os.environ.get("CUPY_TESTS_RESULTS", "."))


class TooSlow(BaseException):
    pass


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def pytest_collection_modifyitems(items):
    by_function = {}
    for item in items:
        if not item.get_closest_marker("slow") and not item.get_closest_marker("multi_gpu"):
            by_function.setdefault(
                item.nodeid.partition("[")[0].partition("_param_")[0] + item.originalname, []
            ).append(item)
    draw, done = random.Random(SEED), {each["test"] for each in read(RESULTS)}
    names = draw.sample(sorted(by_function), min(int(os.environ["CUPY_TESTS_COUNT"]), len(by_function)))
    drawn = [draw.choice(by_function[name]) for name in names]
    items[:] = [item for item in drawn if item.nodeid not in done]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    def give_up(*_):
        raise TooSlow

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def pytest_runtest_logreport(report):
    if report.when == "teardown" or (report.when == "setup" and report.passed):
        return
    text = str(report.longrepr or "")
    if report.passed or hasattr(report, "wasxfail"):
        ending = "passed"
    elif report.skipped:
        is_unsupported = "does not support" in text
        ending = (
            "skipped by CuPy" if "no verdict" not in text else "unsupported" if is_unsupported else "made-up values"
        )
    elif "TooSlow" in text:
        ending = "too slow"
    elif "lt-harness found this" in text:
        ending = "finding"
    else:
        ending = "failed"
    with RESULTS.open("a") as file:
        print(json.dumps({"test": report.nodeid, "ending": ending, "text": text[-2500:]}), file=file)


def main(source, results, count="500"):
    from lt_harness.virtual import boot

    variables = {"CUPY_TESTS_RESULTS": str(Path(results).resolve()), "CUPY_TESTS_COUNT": count}
    variables |= {"PYTHONPATH": str(Path(__file__).resolve().parent), "PYTEST_PLUGINS": Path(__file__).stem}
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=short", "--no-summary", "-p", "no:cacheprovider"]
    command += ["--continue-on-collection-errors", *(f"tests/{part}" for part in PARTS)]
    with tempfile.TemporaryDirectory() as journals:
        subprocess.run(command, cwd=source, env=boot.environment(os.environ | variables, Path(journals)))
    for ending, tests in Counter(each["ending"] for each in read(Path(results))).most_common():
        print(f"{tests:4} {ending}")


if __name__ == "__main__":
    main(*sys.argv[1:])
