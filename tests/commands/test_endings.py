"""A command that cannot finish says why, loses nothing, and never exits 0 or 1."""

import os
import resource
import subprocess
from pathlib import Path

import pytest
from made_up import invoke
from running import COMMAND, REPO

from lt_harness.results.replacing import replace_text

REVIEW = REPO / "tests/data/mxnet-pr-17462"


@pytest.mark.parametrize(
    ("output", "reports", "message"),
    [
        ("full", True, "No space left"),
        ("full", False, "No space left"),
        ("unread", True, "Broken pipe"),
        ("unread", False, "Broken pipe"),
        ("closed", True, "standard output is closed"),
    ],
)
def test_an_output_that_cannot_be_written_is_exit_2(tmp_path, output, reports, message):
    arguments = (
        ["compare", REVIEW / "before.csv", REVIEW / "after.csv", "--out", tmp_path] if reports else ["--version"]
    )
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full, os.fdopen(writer, "w") as unread:
        done = subprocess.run(
            [*COMMAND, *arguments],
            stdout=full if output == "full" else unread,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=(lambda: os.close(1)) if output == "closed" else None,
        )
    assert done.returncode == 2 and message in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("error", [KeyError, EOFError, AssertionError, MemoryError])
def test_an_internal_error_is_exit_2_and_says_how_to_get_the_traceback(monkeypatch, error):
    def broken(folder):
        raise error("planted")

    monkeypatch.setattr("lt_harness.compare.history.load_history", broken)
    done = invoke("history", ".")
    assert done.exit_code == 2 and "planted" in done.output and "Traceback" not in done.output
    assert "LT_HARNESS_TRACEBACK=1" in done.output
    monkeypatch.setenv("LT_HARNESS_TRACEBACK", "1")
    done = invoke("history", ".")
    assert done.exit_code == 2 and "in broken" in done.output


@pytest.mark.parametrize("command", [["plan", "--device=cpu"], ["baseline", "--check"], ["baseline"]])
def test_host_code_that_exits_is_named(project, monkeypatch, command):
    project.edit("ops/scale.py", "import tuning", "import sys")
    project.edit("ops/scale.py", "tuning.WORKSPACE", "sys.exit(0)")
    monkeypatch.chdir(project.root)
    done = invoke(*command, "unit")
    assert done.exit_code == 2 and "ops/scale.py:12: the host code of scale-100 calls sys.exit(0)" in done.output


def test_a_failed_write_leaves_the_baseline_as_it_was(project):
    project.write("reports/baseline.csv", old := "case,build,peak_bytes\nscale-100,int32,1\n")
    done = subprocess.run(
        [*COMMAND, "baseline", "unit"],
        cwd=project.root,
        env=os.environ | project.env | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60)),
    )
    assert done.returncode == 2 and "reports/baseline.csv: File too large" in done.stderr
    assert [file.read_text() for file in (project.root / "reports").iterdir()] == [old]


def test_a_replaced_file_keeps_its_link_and_its_permissions(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    replace_text(link, "new")
    assert link.is_symlink() and (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_escape_in_a_name_never_reaches_the_terminal(project):
    project.edit("suites/unit/scale.py", "scale-{size}", r"\x1b[2Jscale")
    project.edit("ops/scale.py", "tuning.WORKSPACE", "1 // 0")
    for command in (
        [*COMMAND, "run", "--device=cpu", "--build=int32"],
        [*COMMAND, "baseline", "unit"],
        [COMMAND[0], "-m", "pytest", "suites", "--lt-device=cpu", "--lt-build=int32"],
    ):
        done = project.run(*command)
        assert r"\x1b[2Jscale" in done.stdout + done.stderr and "\x1b" not in done.stdout + done.stderr
