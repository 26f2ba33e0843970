"""Runs of a copy of gated_project, which can be held at a case and disturbed there."""

import shutil
import subprocess
from contextlib import contextmanager

from processes import wait_until
from running import COMMAND, REPO, read_rows

CASES = ["first", "large", "huge", "middle", "last"]


def copy_project(folder):
    return shutil.copytree(REPO / "tests/gated_project", folder)


@contextmanager
def started(project, *arguments, closed):
    for name in closed:
        (project / f"{name}.closed").touch()
    command = [*COMMAND, "run", "unit", "--build=int64", "--out=run", *map(str, arguments)]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as client:
        try:
            yield client
        finally:
            client.kill()
            open_gates(project)


def supervisor_at(project, name):
    """The PID of the client or Dask worker that is running this case, once one is."""
    file = project / f"{name}.reached"
    return int(wait_until(lambda: file.exists() and file.read_text()))


def open_gates(project):
    for gate in project.glob("*.closed"):
        gate.unlink()


def outcomes(folder):
    """A list, so that a repeated result shows."""
    return sorted((row["case"], row["device"], row["status"]) for row in read_rows(folder))


def all_passed(device):
    return sorted((case, device, "passed") for case in CASES)
