"""Every command that uses the virtual GPU takes the same options, and they reach the program."""

import json
import shlex
import shutil
import sys

import pytest
from made_up import invoke
from running import REPO, lt_harness, read_rows

from lt_harness.model.cards import CARDS
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.units import GIB

SHARED = ("--card", "--arch", "--memory", "--context", "--setup", "--prepare", "--seed")
SHOW = "from lt_harness.virtual.gpu import *; print(CARD.arch, CARD.memory_bytes, CARD.context_bytes, the_gpu().seed)"
TAKE = "from lt_harness.virtual.profiling import *; the_profiler(); the_gpu().memory.allocate(30 << 30)"
HASHING = """#include <cstdint>
__global__ void count_up(int64_t* out, int64_t n) {
  int64_t at = int64_t(blockIdx.x) * 256 + threadIdx.x;
  if (at < n) out[at] = at;
  if (at < n) out[(unsigned(at) * 2654435761u) % 8u] = (unsigned(at) * 2654435761u) % 8u;
}
"""
TEST = """import launcher
from lt_harness.virtual.gpu import CARD, the_gpu
def test_hash():
    assert (CARD.arch, the_gpu().seed, open("prepared").read()) == ("sm_89", 5, "once\\n")
    launcher.count_up(512)
"""


@pytest.mark.parametrize("command", ["check", "audit", "profile", "ab", "baseline", "nightly"])
def test_each_command_declares_each_option_once(command):
    declared = [line.split()[0] for line in invoke(command, "--help").output.splitlines() if line.startswith("  --")]
    assert [declared.count(option) for option in SHARED] == [1] * len(SHARED)
    assert ("--strict" in declared) == (command in ("check", "audit"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check --card h100 --arch sm_80 -- true", "--card h100 is sm_90"),
        ("check --memory 0B -- true", "more than 0B"),
        ("check --context 5 -- true", "not a size"),
        ("profile --card h100 -- true", "--card is for a program on the virtual GPU"),
        ("nightly history --memory 1GiB -- true", "--memory is for a program"),
        ("nightly history --prepare make", "--prepare is for a program"),
        ("ab main --context 0B", "--context is for a program"),
        ("check --prepare false -- touch ran", "--prepare failed"),
        ("audit --prepare false", "--prepare failed"),
        ("profile --prepare false -- touch ran", "--prepare failed"),
        ("profile --virtual --prepare false -- touch ran", "--prepare failed"),
    ],
)
def test_bad_choices_stop_before_the_program(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = invoke(*words.split())
    assert done.exit_code == 2 and message in done.output and not list(tmp_path.iterdir())


def test_options_are_spelled_as_they_were_given():
    options = GpuOptions(card="h100", arch="sm_90", memory=3 * GIB, context=0, prepare="make -j", strict=True)
    assert shlex.join(options.words()) == "--card h100 --memory 3GiB --context 0B --prepare 'make -j' --strict"
    assert GpuOptions().words() == [] and GpuOptions(arch="sm_90").limit_bytes is None


def test_the_program_and_its_preparation_get_the_card(tmp_path):
    show = [sys.executable, "-c", SHOW]
    options = ["--arch=sm_89", "--memory=123B", "--context=7B", "--seed=5", "--prepare", shlex.join(show)]
    done = lt_harness("check", *options, "--", *show, cwd=tmp_path, env={"LT_HARNESS_CARD": "h100"})
    assert done.stderr.startswith("sm_89 123 7 5\n") and done.stdout.startswith("sm_89 123 7 5\n")


def test_a_named_card_asks_whether_the_program_fits(tmp_path):
    assert CARDS["rtx-4090"].memory_bytes < 30 * GIB
    program = ["--", sys.executable, "-c", TAKE]
    assert lt_harness("profile", "--virtual", "--arch=sm_89", "--out=any", *program, cwd=tmp_path).returncode == 0
    assert lt_harness("profile", "--virtual", "--card=rtx-4090", "--out=card", *program, cwd=tmp_path).returncode == 1
    assert "does not fit" in read_rows(tmp_path / "card")[0]["detail"]
    done = lt_harness("baseline", "--virtual", "--card=rtx-4090", "--file=baseline.csv", *program, cwd=tmp_path)
    assert done.returncode == 2 and "status 1" in done.stderr


def test_an_audit_keeps_its_options_in_its_findings_and_when_resumed(tmp_path):
    shutil.copy(REPO / "tests/virtual/inside/launcher.py", tmp_path)
    (tmp_path / "kernels.cu").write_text(HASHING)
    (tmp_path / "test_hash.py").write_text(TEST)
    options = "--card rtx-4090 --prepare 'echo once >prepared' --seed 5 --strict"
    for words in (shlex.split(options), ["--resume"]):
        done = lt_harness("audit", "--jobs=1", "--out=out", *words, cwd=tmp_path)
        answer = json.loads((tmp_path / "out/audit.json").read_text())
        assert done.returncode == 1 and not answer["tests"][0]["problem"], done
        (finding,) = answer["findings"]
        assert finding["command"].startswith(f"lt-harness check {options} -- ") and "--strict" in finding["message"]
