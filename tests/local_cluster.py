"""A real Dask scheduler and workers, each a process of its own, on loopback only."""

import json
import os
import subprocess
import sys
from pathlib import Path

from distributed import Client
from processes import wait_until

# Dask serves a few HTTP routes even without its dashboard, and by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LocalCluster:
    def __init__(self, folder):
        self.folder, self.workers = Path(folder), {}
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        try:
            self.address = json.loads(wait_until(lambda: file.exists() and _whole(file.read_text())))["address"]
            self._client = Client(self.address, set_as_default=False)
        except BaseException:
            self.scheduler.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.close()
        for process in (*self.workers.values(), self.scheduler):
            process.kill()
            process.wait()

    def add_worker(self, name, resources="", threads=1, cwd=None, env=None):
        options = ["--no-nanny", "--name", name, "--nthreads", threads, "--local-directory", self.folder]
        options += ["--death-timeout", 60]  # so that none outlives a test run that was killed
        options += ["--resources", resources] if resources else []
        self.workers[name] = self._start(name, "worker", self.address, *options, cwd=cwd, env=env)

    def kill(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def settle(self):
        """Until the scheduler knows of just the workers that are alive."""
        wait_until(lambda: self._names() == set(self.workers))

    def _names(self):
        return {worker["name"] for worker in self._client.scheduler_info(n_workers=-1)["workers"].values()}

    def _start(self, name, role, *arguments, cwd=None, env=None):
        with (self.folder / f"{name}.log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-Pm", f"distributed.cli.dask_{role}", *map(str, arguments), *LOOPBACK],
                cwd=cwd or self.folder,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=log,
            )


def _whole(text):
    return text.rstrip().endswith("\n}") and text
