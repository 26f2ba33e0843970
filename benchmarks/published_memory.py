"""Holds the modelled card against figures that were measured on real ones: see published/README.md.

Targets: 95% of Liger-Kernel's rows within 2%, and a median error of at most 1.6% on xMem's.
Usage: python benchmarks/published_memory.py [--liger CLONE] [WORD]...
Only rows that have one of the words run. Liger-Kernel's need a clone of it, and transformers.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

FOLDER = Path(__file__).with_name("published")
CARDS = {"A100 40GB": "a100-40gb", "A100": "a100-80gb", "H100": "h100", "B200": "b200", "4090": "rtx-4090"}
OTHER_CARD = "rtx-3090"  # of the same architecture as the RTX 3060
CONTEXTS = {"GPUMemNet": 1429 * 2**20}
LIGER_FOLDERS = ["src", "benchmark/scripts", ":(glob)test/**/*.py"]
CLOSE_PERCENT = 2


def chosen_rows(words: list[str], clone: Path | None, trees: Path) -> dict[str, list[dict]]:
    by_card = defaultdict(list)
    for row in csv.DictReader((FOLDER / "measurements.csv").open()):
        if words and not any(word in f"{row['source']} {row['configuration']}" for word in words):
            continue
        if row["source"] == "Liger-Kernel":
            if clone is None:
                continue
            row["tree"] = str(tree := trees / row["url"].split("/")[6])
            if not tree.exists():
                tree.mkdir()
                archive = subprocess.run(
                    ["git", "-C", clone, "archive", tree.name, *LIGER_FOLDERS], capture_output=True, check=True
                )
                subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
        card = next((card for word, card in CARDS.items() if word in row["card"]), OTHER_CARD)
        by_card[card].append(row | {"context": CONTEXTS.get(row["source"], 0)})
    return by_card


def modelled(card: str, rows: list[dict], out: Path) -> list[dict]:
    command = [
        sys.executable,
        "-m",
        "lt_harness",
        "profile",
        "--virtual",
        "--out",
        out,
        "--",
        sys.executable,
        "rows.py",
    ]
    environment = os.environ | {"LT_HARNESS_CARD": card, "OMP_NUM_THREADS": "1"}  # threads do not survive a fork
    done = subprocess.run(command, cwd=FOLDER, env=environment, input=json.dumps(rows), capture_output=True, text=True)
    results = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    if len(results) != len(rows):
        sys.exit(f"only {len(results)} of {len(rows)} rows on {card} came to an end:\n{done.stderr[-3000:]}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--liger", type=Path)
    parser.add_argument("words", nargs="*")
    options, errors = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for card, rows in chosen_rows(options.words, options.liger, Path(scratch)).items():
            for row in modelled(card, rows, Path(scratch, card)):
                error = 100 * (row.get("modelled_bytes", float("inf")) / int(row["published_bytes"]) - 1)
                errors[row["source"]].append(abs(error))
                print(f"{error:+8.2f}%  {row['source']} {row['configuration'][:80]} {row.get('error', '')}", flush=True)
    for source, found in errors.items():
        close = sum(error <= CLOSE_PERCENT for error in found)
        spread = f"median error {statistics.median(found):.2f}%, worst {max(found):.2f}%"
        print(f"{source}: {close} of {len(found)} within {CLOSE_PERCENT}%; {spread}")


if __name__ == "__main__":
    main()
