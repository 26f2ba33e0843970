"""A whole run: jobs in, a run folder and its reports out."""

import signal
import sys
from pathlib import Path

from lt_harness.discovery.project import find_root
from lt_harness.errors import Exit
from lt_harness.results.record import exit_status
from lt_harness.results.store import RunWriter
from lt_harness.running.progress import RunProgress
from lt_harness.running.request import RunRequest
from lt_harness.running.runner import Runner


def run_and_report(request: RunRequest, out: Path | None) -> Exit:
    jobs = request.jobs()
    if not jobs:
        cause = f"no case matches -k {request.expression!r}" if request.expression else "these suites hold no cases"
        print(f"nothing ran: {cause}", file=sys.stderr)
        return Exit.NO_VERDICT
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job still gets its reports
    writer = None
    try:
        with Runner() as runner:
            # Every device is opened first, so that a missing one stops the run before it has begun.
            workers = {device: runner.worker(device) for device in dict.fromkeys(job.device for job in jobs)}
            hardware = {device: worker.ready.hardware for device, worker in workers.items()}
            root = request.ops_from or find_root(Path.cwd()) or Path.cwd()
            with RunWriter.create(out, root, request.flags(), hardware) as writer, RunProgress(len(jobs)) as progress:
                for worker in workers.values():
                    if worker.unmeasured:
                        progress.say(f"GPU memory will not be sampled: {worker.unmeasured}")
                for job in jobs:
                    progress.begin(job)
                    for result in runner.run(job):
                        writer.add(result)
                        progress.finish(result)
    finally:
        if writer:
            from lt_harness.reports.run_report import publish  # pandas takes a while to load

            publish(writer.folder)
    return exit_status(writer.results)
