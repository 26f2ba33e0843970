"""The shipped operators in three builds, beside PyTorch and NumPy or CuPy: python benchmarks/operators.py --help

All contenders read the same input memory, take turns, use the same number of threads, and get their outputs from
memory that is already mapped: our pool, the frameworks' pools on cuda, and on cpu a heap that is never trimmed.
"""

import ctypes
import os
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages for PyTorch, as NumPy and the cpu device ask for

import click
import numpy as np
import pandas as pd
import scipy.special
import torch
from workloads import Workload, workloads

from lt_harness.devices.allocators import Pool
from lt_harness.devices.catalogue import cpu_threads, open_backend
from lt_harness.devices.device import Device
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.model.builds import BUILDS
from lt_harness.run.discovery.name_filter import parse_name_filter
from lt_harness.run.discovery.project import SHIPPED_ROOT, operators_in
from lt_harness.run.workers.calls import call, plan_case

SIZES = {"cpu": 2**25, "cuda": 2**28}
CALLS_PER_TURN = {"cpu": 1, "cuda": 5}  # back to back on a GPU, so that Python's share is hidden for all alike
SECONDS_PER_CONTENDER = {"cpu": 2.5, "cuda": 0.15}
ORDER = random.Random(0)  # of the turns, since a contender's time depends on which ran before it
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def race(contenders: dict[str, Callable[[], object]], backend: PhysicalBackend, rounds: int) -> pd.DataFrame:
    """Milliseconds by round. A quick contender warms up before each turn, and a slow one sits out the later rounds."""
    calls, seconds = CALLS_PER_TURN[backend.name], {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in ORDER.sample(list(contenders.items()), len(contenders)):
            if len(seconds[name]) >= 3 and sum(seconds[name]) * calls > SECONDS_PER_CONTENDER[backend.name]:
                continue
            if not seconds[name] or seconds[name][-1] < 0.1:
                contender()
            backend.synchronize()
            started = time.perf_counter()
            for _ in range(calls):
                contender()
            backend.synchronize()
            seconds[name].append((time.perf_counter() - started) / calls)
    return 1000 * pd.DataFrame({name: pd.Series(times) for name, times in seconds.items()})


def measure(workload: Workload, backend: PhysicalBackend, rounds: int) -> dict[str, Any]:
    case, op = workload.case, operators_in(SHIPPED_ROOT)[workload.case.op]
    inputs = [backend.load(item.values(0, position)) for position, item in enumerate(case.inputs)]
    arrays = [backend.as_array(tensor) for tensor in inputs]
    tensors = [torch.from_dlpack(array) for array in arrays]
    pool = Pool(backend, backend.free_bytes() // 3)
    devices = {name: Device(backend, build, pool) for name, build in BUILDS.items()}
    contenders = {name: lambda on=on: call(op, on, inputs, case.params) for name, on in devices.items()}
    if workload.in_torch:
        contenders["PyTorch"] = lambda: workload.in_torch(*tensors)
    if workload.in_arrays:
        contenders["CuPy" if backend.gpu else "NumPy"] = lambda: workload.in_arrays(*arrays)
    if backend.gpu and workload.streams:
        contenders["copy"] = tensors[0].clone
    by_round = race(contenders, backend, rounds)
    times = by_round.median().to_dict()
    pool.drain()
    plans = {name: plan_case(op, case, build) for name, build in BUILDS.items()}
    fastest_other = min(ms for name, ms in times.items() if name not in (*BUILDS, "copy"))
    row = {"operator": case.name, **{name: ms for name, ms in times.items() if name != "copy"}}
    # Within each round, so that a drift in the machine's speed cancels.
    row |= {f"{name}/int32": (by_round[name] / by_round["int32"]).median() for name in ("int64", "auto")}
    row |= {"bytes int64/int32": plans["int64"].total_bytes / plans["int32"].total_bytes}
    row["speed-up"] = fastest_other / times["int64"]
    if "copy" in times:
        row["% of copy"] = 100 * (plans["int64"].total_bytes / times["int64"]) / (2 * inputs[0].nbytes / times["copy"])
    return row


def summarise(table: pd.DataFrame) -> None:
    def spread(label: str, ratios: pd.Series, worst: str) -> None:
        name = getattr(ratios, worst)()
        print(f"{label}: geometric mean {statistics.geometric_mean(ratios):.3f}; worst {ratios[name]:.2f} ({name})")

    spread("int64 / int32", table["int64/int32"], "idxmax")
    spread("the same, per byte moved", table["int64/int32"] / table["bytes int64/int32"], "idxmax")
    spread("auto / int32", table["auto/int32"], "idxmax")
    spread("speed-up of int64 over the faster library", table["speed-up"], "idxmin")


@click.command(help=__doc__)
@click.option("--device", type=click.Choice(list(SIZES)), default="cpu")
@click.option("-k", "expression", default="", help="Only operators whose names match.")
@click.option("--rounds", default=41)
@click.option("--out", type=Path, help="Also write the table as CSV.")
def main(device: str, expression: str, rounds: int, out: Path | None) -> None:
    backend = open_backend(device)
    torch.set_num_threads(cpu_threads())
    torch.backends.cudnn.allow_tf32 = False  # everyone computes in float32
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    xp, special = np, scipy.special
    if backend.gpu:
        import cupy as xp
        import cupyx.scipy.special as special
    matches = parse_name_filter(expression)
    rows = [measure(each, backend, rounds) for each in workloads(xp, special, SIZES[device]) if matches(each.case.name)]
    table = pd.DataFrame(rows).set_index("operator")
    print(f"{backend.hardware}; PyTorch {torch.__version__}, {xp.__name__} {xp.__version__}; times in ms")
    print(table.to_string(float_format="{:.3f}".format if backend.gpu else "{:.2f}".format, na_rep=""))
    summarise(table)
    if out:
        table.to_csv(out)


if __name__ == "__main__":
    main()
