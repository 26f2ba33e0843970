"""Holds the model's figures for the programs of examples/training against a real card's: compare_peaks.py OUT_DIR"""

import json
import subprocess
import sys
from pathlib import Path

from lt_harness.model.cards import CARDS, DEFAULT_CARD
from lt_harness.results.record import Result, Status
from lt_harness.results.store import load_run

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/training"
TOLERANCES = {"allocated_bytes": 0.02, "reserved_bytes": 0.05, "max_mib": 0.05}


def judge(name: str, modelled: Result | None, real: Result | None) -> tuple[bool, str]:
    if real is None or real.status is not Status.PASSED or any(getattr(real, each) is None for each in TOLERANCES):
        return False, f"{name}: no figures on a GPU; it needs PyTorch, Triton and a card of 32 GiB that has bfloat16"
    if modelled is None or modelled.max_mib is None:
        return False, f"{name}: no figures from the model; the virtual GPU needs g++"
    if not any(share.file for share in real.allocations):
        return False, f"{name}: the peak has no lines. {real.detail}"
    errors = {each: getattr(modelled, each) / getattr(real, each) - 1 for each in TOLERANCES}
    told = [f"{each} {getattr(modelled, each):,} for {getattr(real, each):,} ({errors[each]:+.2%})" for each in errors]
    return all(abs(errors[each]) <= most for each, most in TOLERANCES.items()), f"{name}: {'; '.join(told)}"


def nearest_card(driver_name: str) -> str:
    """Return the card of the table that has most words of this name, such as `A100` and `40GB`."""
    words = set(driver_name.replace("-", " ").split())
    shared = {key: len(words.intersection(card.name.replace("-", " ").split())) for key, card in CARDS.items()}
    return max(shared, key=lambda key: (shared[key], key == DEFAULT_CARD))


def main(out: Path) -> int:
    names = list(json.loads((EXAMPLES / "virtual_peaks.json").read_text()))

    def profile_all(*options: str) -> None:
        for name in names:
            command = [sys.executable, "-m", "lt_harness", "profile", *options, "--case", name, "--out", str(out)]
            subprocess.run([*command, "--", sys.executable, *name.split()], cwd=EXAMPLES)

    profile_all()
    driver_name = load_run(out).info.devices.get("cuda", "")
    print(f"The card is {driver_name or 'missing'}, and the model's is {nearest_card(driver_name)}.")
    if driver_name:
        profile_all("--virtual", "--card", nearest_card(driver_name))
    results = {(result.case, result.device): result for result in load_run(out).results}
    verdicts = [judge(name, results.get((name, "virtual")), results.get((name, "cuda"))) for name in names]
    for agrees, text in verdicts:
        print("agrees" if agrees else "FAILS ", text)
    return 0 if all(agrees for agrees, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
