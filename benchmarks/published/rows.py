"""Runs under `profile --virtual`. It reads rows as JSON, and runs each in a fork, which prints its bytes."""

import contextlib
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from unittest.mock import MagicMock

import networks
import torch

MIB = 2**20


def reserved_by(train, row):
    train(row["configuration"])
    return torch.cuda.max_memory_reserved() + row["context"]


def liger(row):
    """Calls the memory function of the project's own script, in the revision that `row["tree"]` has."""
    kernel, provider, size, options = row["configuration"].split(" ", 3)
    scripts = Path(row["tree"], "benchmark/scripts")
    sys.path[:0] = [str(scripts), f"{row['tree']}/src", row["tree"]]
    (script,) = (file for file in scripts.glob("benchmark_*.py") if f'"{kernel}",' in file.read_text())
    metadata = Path(row["tree"], "src/liger_kernel-0.dist-info/METADATA")  # the scripts ask for its version
    metadata.parent.mkdir(exist_ok=True)
    metadata.write_text("Name: liger-kernel\nVersion: 0\n")
    for unused in ("monkey_patch", "auto_model"):  # these need the transformers of their day
        sys.modules[f"liger_kernel.transformers.{unused}"] = MagicMock()
    import utils

    sys.argv[:], found = [str(script)], []
    utils.run_benchmarks = lambda **run: found.append(run)
    utils._test_memory.__defaults__ = (3, *utils._test_memory.__defaults__[1:])  # of ten equal steps, for their median
    with contextlib.suppress(ImportError):  # later scripts first try their kernel, to choose sizes for the card
        import benchmark_model_configs as sweeps

        if hasattr(sweeps, "build_token_length_sweep"):
            sweeps.build_token_length_sweep = lambda **sweep: {"kernel_name": sweep["kernel_name"]}
    with contextlib.redirect_stdout(sys.stderr):
        runpy.run_path(str(script), run_name="__main__")
    run = next(run for run in found if (run["metric_name"], run["kernel_name"]) == ("memory", kernel))
    options = {name: _dtype_or(value) for name, value in json.loads(options).items()}
    torch.cuda.empty_cache()
    call = utils.SingleBenchmarkRunInput(int(size.partition("=")[2]), provider, "full", options)
    return round(run["bench_test_fn"](call).y_50 * MIB)


def _dtype_or(value):
    return getattr(torch, value.removeprefix("torch.")) if str(value).startswith("torch.") else value


RUNNERS = {
    "Liger-Kernel": liger,
    "GPUMemNet": lambda row: reserved_by(networks.perceptron, row),
    "xMem": lambda row: reserved_by(networks.convolutional, row),
}

if __name__ == "__main__":
    rows = json.load(sys.stdin)
    torch.optim.SGD([torch.zeros(1)])  # these imports are slow, so the forks share them
    if any(row["source"] == "Liger-Kernel" for row in rows):
        import transformers.models.llama.modeling_llama  # noqa: F401
    for row in rows:
        if not os.fork():
            try:
                print(json.dumps(row | {"modelled_bytes": RUNNERS[row["source"]](row)}), flush=True)
            except Exception as error:
                print(
                    json.dumps(row | {"error": f"{error!r:.150} at {traceback.extract_tb(error.__traceback__)[-1]}"}),
                    flush=True,
                )
            os._exit(0)
        os.wait()
