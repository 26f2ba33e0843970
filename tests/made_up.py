"""Made-up runs, and the command line in this process, which spares each test the import of pandas."""

import csv
import json

from click.testing import CliRunner

from lt_harness.commands import main
from lt_harness.results.record import Result, Status
from lt_harness.results.store import RunWriter

MIB = 2**20
LAUNCH = """
source = "{source}"
kernel = "scale"
grid = [{grid}]
block = [128]
args = [
  {{ dtype = "float32", shape = [{size}], role = "out" }},
  {{ dtype = "float32", shape = [{size}] }},
  {{ value = {size} }},
]
"""
HOSTILE_NAMES = [
    "</script><img src=x onerror=document.title='owned'>",
    "=cmd|' /C calc'!A0",
    "a|b `c` **d** [e](http://f.example) @everyone #1",
    "[red]\x1b[2Jclear\r=1+1",
]


def result(case="topk", build="int32", status="passed", device="cpu", seed=0, **changes):
    figures = {
        "coverage": "full",
        "peak_bytes": 100 * MIB,
        "shared_bytes": 10_240,
        "avg_mib": 150.0,
        "max_mib": 200.0,
        "baseline_mib": 50.0,
        "memory_source": "rss",
        "time_ms": 10.0,
        "times_ms": [9.9, 10.0, 10.1],
        "timeline": [(0.0, 100.0), (5.0, 200.0)],
    }
    fields = (figures if status == "passed" else {"detail": f"because it {status}"}) | changes
    return Result(case, fields.pop("op", "topk"), build, device, seed, Status(status), **fields)


def write_run(folder, results, **info):
    with RunWriter.create(folder, folder.parent, {}, {"cpu": "a CPU"}) as writer:
        for each in results:
            writer.add(each)
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | info))
    return folder


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def words(text):
    """The text as it reads, however the terminal wrapped it."""
    return " ".join(text.split())
