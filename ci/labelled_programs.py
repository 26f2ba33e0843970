"""Runs labelled programs on sim or on a card, and says whether the two agree: labelled_programs.py sim|card DIR OUT_DIR

A program is CASE/bad/program.py or CASE/good/program.py, anywhere under DIR. Each outcome is kept in OUT_DIR, so a
later call goes on where this one stopped. It exits 1 if the card and sim disagree, and 3 if a program has no outcome.
"""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

PROGRAM_SECONDS = 120
MOST_CHECKS_AT_ONCE = 4  # each holds a PyTorch of its own
FAULT, CLEAN, DOES_NOT_FIT, DID_NOT_RUN = "fault", "clean", "does not fit", "did not run"
AGREES, DISAGREES, NOT_SHOWN, NOT_COMPARED = "agrees", "DISAGREES", "not shown by the card", "not compared"

ENDED = "The program's kernels have all ended."
# A fault in the last kernel shows only to a program that waits for it.
RUNNER = f"""import runpy, sys
try:
    runpy.run_path("program.py", run_name="__main__")
except SystemExit as stop:
    if stop.code: raise
if "torch" in sys.modules: sys.modules["torch"].cuda.synchronize()
if "cupy" in sys.modules: sys.modules["cupy"].cuda.runtime.deviceSynchronize()
print({ENDED!r})
"""
PROBE = "import torch; torch.ones(1, device='cuda')"
# PyTorch's pool would put an overrun inside memory that CUDA counts as allocated.
ON_CARD = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "CUDA_LAUNCH_BLOCKING": "1"}
CUDA_FAULT = re.compile(
    r"^=+ (?:Invalid|Misaligned|Out-of-range|Illegal).*"  # the sanitizer's words, and then CUDA's own
    r"|^.*(?:illegal memory access|misaligned address|illegal instruction|launch failure|device-side assert"
    r"|invalid configuration|(?:\[CUDA\]|CUDA error): invalid argument).*",
    re.MULTILINE,
)
NO_MEMORY = re.compile(r"^.*(?:out of memory|OutOfMemoryError).*", re.MULTILINE)


class Outcome(NamedTuple):
    word: str
    detail: str = ""

    @property
    def is_verdict(self) -> bool:
        return self.word in (FAULT, CLEAN)


class Outcomes:
    """Those of one side. Each is kept under the digest of its program's files, so an edited program runs again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, program: Path) -> Outcome:
        file = self._file(program)
        return Outcome(*json.loads(file.read_text())) if file.exists() else Outcome(DID_NOT_RUN)

    def find(self, program: Path, run: Callable[[Path], Outcome]) -> None:
        if not self.of(program).is_verdict:
            outcome = run(program)
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(program).write_text(json.dumps(outcome))
            print(f"{name_of(program)}: {outcome.word}", flush=True)

    def _file(self, program: Path) -> Path:
        files = sorted(file for file in program.iterdir() if file.is_file())
        digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]
        return self._folder / f"{program.parent.name}-{program.name}-{digest}.json"


def name_of(program: Path) -> str:
    return f"{program.parent.name}/{program.name}"


def run_in_copy(program: Path, command: list[str], variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(program, Path(scratch, "program"))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        with subprocess.Popen(command, cwd=folder, env=os.environ | variables, process_group=0, **pipes) as child:
            try:
                stdout, stderr = child.communicate(timeout=PROGRAM_SECONDS)
            except subprocess.TimeoutExpired:
                stdout, stderr = "", f"it had not ended after {PROGRAM_SECONDS} s"
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)  # the sanitizer's own child holds the card
    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def on_sim(program: Path) -> Outcome:
    command = [sys.executable, "-m", "lt_harness", "check", "--json", "--", sys.executable, "program.py"]
    done = run_in_copy(program, command, {})
    try:
        verdict = json.loads(done.stdout)
    except ValueError:
        return Outcome(DID_NOT_RUN, last_line(done.stderr))
    return Outcome(verdict["verdict"], ", ".join(dict.fromkeys(each["kind"] for each in verdict["findings"])))


def on_card(program: Path, sanitizer: list[str]) -> Outcome:
    done = run_in_copy(program, [*sanitizer, sys.executable, "-c", RUNNER], ON_CARD)
    output = f"{done.stdout}\n{done.stderr}"
    if fault := CUDA_FAULT.search(output):
        return Outcome(FAULT, fault[0].strip("= "))
    if done.returncode == 0 and ENDED in done.stdout:
        return Outcome(CLEAN, "under compute-sanitizer" if sanitizer else "with no sanitizer")
    if full := NO_MEMORY.search(output):
        return Outcome(DOES_NOT_FIT, full[0])
    return Outcome(DID_NOT_RUN, last_line(done.stderr) or f"it left with status {done.returncode}")


def working_sanitizer() -> list[str]:
    """Returns the words that put a command under compute-sanitizer, or none if that is missing or refuses the card."""
    tool = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not tool:
        print("There is no compute-sanitizer, so only the faults that CUDA itself raises can show.")
        return []
    words = [tool, "--tool=memcheck", "--report-api-errors=no", "--print-limit=1", "--error-exitcode=1"]
    with tempfile.TemporaryDirectory() as probe:
        Path(probe, "program.py").write_text(PROBE)
        outcome = on_card(Path(probe), words)
    if outcome.word != CLEAN:
        print(f"compute-sanitizer does not work here ({outcome.detail}), so only CUDA's own faults can show.")
    return words if outcome.word == CLEAN else []


def agreement(sim: Outcome, card: Outcome) -> str:
    """A wrong value that stays within its buffer shows on no card, so a quiet card neither confirms nor refutes."""
    if not (sim.is_verdict and card.is_verdict):
        return NOT_COMPARED
    if sim.word == card.word:
        return AGREES
    return DISAGREES if card.word == FAULT else NOT_SHOWN


def tabulate(programs: list[Path], sim: Outcomes, card: Outcomes, file: Path) -> Counter[str]:
    rows, counts = ["| Program | sim | Card | Agreement |", "|---|---|---|---|"], Counter[str]()
    for program in programs:
        outcomes = sim.of(program), card.of(program)
        cells = [f"{each.word} ({each.detail[:100]})" if each.detail else each.word for each in outcomes]
        counts[word := agreement(*outcomes)] += 1
        rows.append(f"| {name_of(program)} | {' | '.join(cell.replace('|', '/') for cell in cells)} | {word} |")
    tally = ", ".join(f"{counts[word]} {word}" for word in (AGREES, DISAGREES, NOT_SHOWN, NOT_COMPARED))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([*rows, "", tally, ""]))
    print(file.read_text(), end="")
    return counts


def main(side: str, folder: Path, out: Path) -> int:
    programs = sorted(file.parent for file in folder.rglob("program.py") if file.parent.name in ("bad", "good"))
    if not programs:
        print(f"error: there is no bad/program.py or good/program.py under {folder}")
        return 2
    sim, card = Outcomes(out / "programs-on-sim"), Outcomes(out / "programs")
    if side == "sim":
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_CHECKS_AT_ONCE)) as pool:
            list(pool.map(lambda program: sim.find(program, on_sim), programs))  # Ctrl-C cancels those that wait
        undecided = [program for program in programs if not sim.of(program).is_verdict]
        for program in undecided:
            print(f"{name_of(program)} has no verdict: {' '.join(sim.of(program))}")
        return 3 if undecided else 0
    sanitizer = working_sanitizer()
    try:
        # Those that an earlier call has tried go last, so that a resumption gets further.
        for program in sorted(programs, key=lambda program: card.of(program) != Outcome(DID_NOT_RUN)):
            card.find(program, lambda each: on_card(each, sanitizer))
    finally:
        counts = tabulate(programs, sim, card, out / "programs/table.md")
    return 1 if counts[DISAGREES] else 3 if counts[NOT_COMPARED] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve()))
