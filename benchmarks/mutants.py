"""Whether verifying catches wrong answers: python benchmarks/mutants.py [--device D] [-k EXPR]

Each unit case of each shipped operator runs with one fault planted after its kernels. A mutant counts if it moves a
float by more than rounding, or changes an integer or an input at all. Chains are left out, since their steps are
these operators. The exit status is 1 if a mutant that counts passes.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import lt_harness as lt
from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import Fault
from lt_harness.model.builds import BUILDS
from lt_harness.run.request import RunRequest
from lt_harness.run.workers.calls import plan_case
from lt_harness.run.workers.passes import CaseRun, verify

TILE = 256
ROUNDING_ULPS = 4
CAUGHT, SURVIVED, HARMLESS = "caught", "survived", "within rounding"


def drop_last_tile(values: lt.Array) -> lt.Array:
    """Leaves zeros, as in fresh memory. Leaving the poison would be too easy to catch."""
    return np.where(np.arange(values.size) < (values.size - 1) // TILE * TILE, values, 0)


def flip_last_bit(values: lt.Array) -> lt.Array:
    changed = values.copy()
    changed.view(np.uint8)[-values.itemsize] ^= 1
    return changed


@dataclass(frozen=True)
class Mutation:
    name: str
    change: Callable[[lt.Array], lt.Array]
    on_input: bool = False


MUTATIONS = [
    Mutation("zero the output", np.zeros_like),
    Mutation("scale it by 1.01", lambda values: values.astype(np.float64) * 1.01),
    Mutation("drop the last tile", drop_last_tile),
    Mutation("touch an input", flip_last_bit, on_input=True),
]


def is_beyond_rounding(before: lt.Array, after: lt.Array) -> bool:
    """Decided from the honest output alone, so that it shares nothing with the verifier."""
    if not lt.is_float(before.dtype):
        return bool((before != after).any())
    is_same = (before == after) | (np.isnan(before) & np.isnan(after))
    is_near = np.abs(after.astype(np.float64) - before) <= ROUNDING_ULPS * np.spacing(np.abs(before))
    return not (is_same | is_near).all()


def try_mutant(trial: CaseRun, backend: PhysicalBackend, mutation: Mutation, number: int) -> str:
    """Plants the fault in the input or output with this number."""
    counts = False

    def host(dev: lt.Device, *inputs: lt.Tensor, **params: Any) -> Any:
        nonlocal counts
        returned = trial.op.host(dev, *inputs, **params)
        outputs = returned if isinstance(returned, tuple | list) else [returned]
        target = (inputs if mutation.on_input else outputs)[number]
        if target.size:
            before = backend.download(target.address, target.size, target.dtype)
            with np.errstate(all="ignore"):
                after = mutation.change(before).astype(target.dtype)
                counts = mutation.on_input or is_beyond_rounding(before, after)
            backend.upload(target.address, after)
        return returned

    host.__kwdefaults__ = getattr(trial.op.host, "__kwdefaults__", None)
    try:
        verify(replace(trial, op=replace(trial.op, host=host)), backend)
    except Fault:
        return CAUGHT if counts else HARMLESS
    return SURVIVED if counts else HARMLESS


def outcomes(device: str, expression: str = "") -> Iterator[tuple[lt.Case, Mutation, str]]:
    backend, build = open_backend(device), BUILDS["int64"]
    assert isinstance(backend, PhysicalBackend)
    for entry in RunRequest(["unit"], expression, shipped=True).entries():
        case, op = entry.case, entry.operator()
        if not op or not op.reference:
            continue
        trial = CaseRun(op, case, build, 0, plan_case(op, case, build))
        _, dtypes = verify(trial, backend)  # a failure here would make every mutant look caught
        for mutation in MUTATIONS:
            for number in range(len(case.inputs if mutation.on_input else dtypes.split(","))):
                yield case, mutation, try_mutant(trial, backend, mutation, number)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("-k", default="", metavar="EXPR", help="only the cases that match, as in `run`")
    options = parser.parse_args()
    results = list(outcomes(options.device, options.k))
    tally = Counter((mutation.name, outcome) for _, mutation, outcome in results)
    cases, operators = {case.name for case, _, _ in results}, {case.op for case, _, _ in results}
    print(f"{len(results):,} mutants of {len(cases)} cases of {len(operators)} operators, on {options.device}")
    for mutation in MUTATIONS:
        counts = (f"{tally[mutation.name, outcome]} {outcome}" for outcome in (CAUGHT, SURVIVED, HARMLESS))
        print(f"{mutation.name}: {', '.join(counts)}")
    survivors = [f"{case.name}: {mutation.name}" for case, mutation, outcome in results if outcome == SURVIVED]
    for survivor in survivors:
        print(f"survived: {survivor}")
    return 1 if survivors or not results else 0


if __name__ == "__main__":
    sys.exit(main())
