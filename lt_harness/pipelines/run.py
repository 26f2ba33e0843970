"""Runs a request's jobs, and writes the run folder and its reports."""

import os
import shlex
import signal
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from lt_harness.errors import Exit
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.kernels import Kernel
from lt_harness.model.places import shown
from lt_harness.results.record import exit_status
from lt_harness.results.store import RUN_FILE, RunWriter, discard_empty_results, load_info
from lt_harness.run.progress import RunProgress
from lt_harness.run.request import RunRequest
from lt_harness.run.scheduling import resuming
from lt_harness.run.scheduling.cluster import connect
from lt_harness.run.scheduling.dispatch import Dispatcher
from lt_harness.run.scheduling.fleet import Fleet, Placement
from lt_harness.run.scheduling.sources import Anchors, Sources
from lt_harness.run.workers.protocol import Job
from lt_harness.run.workers.runner import StandIns


def resume_and_report(request: RunRequest, typed: Collection[str], placement: Placement, folder: Path) -> Exit:
    """`typed` names the fields of the request that the user gave this time."""
    if "targets" in typed and not (folder / RUN_FILE).exists():  # it was stopped before it began
        discard_empty_results(folder)
        return run_and_report(request, placement, folder)
    info = load_info(folder)
    request = resuming.recorded_request(folder, info, {name: getattr(request, name) for name in typed})
    return run_and_report(request, placement, folder, resuming.unchanged_sources(folder, info))


def run_and_report(request: RunRequest, placement: Placement, out: Path | None, resumed: Sources | None = None) -> Exit:
    # A cancelled CI job still gets its reports, even as a background job, which a shell makes ignore SIGINT.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    writer = None
    try:
        with ExitStack() as stack:
            cluster, request = stack.enter_context(connect(placement.scheduler, request))
            if not (jobs := request.jobs()):
                print(f"nothing ran: {request.why_empty()}", file=sys.stderr)
                return Exit.NO_VERDICT
            if request.virtual:
                _choose_virtual_gpu(request.virtual, stack)
            sources = Sources.behind([job.entry for job in jobs], Anchors.here())
            if resumed:
                sources = resuming.resumed_sources(resumed, sources)
            if cluster:
                cluster.admit_workers(sources)
            progress = RunProgress(len(jobs))
            fleet = stack.enter_context(
                Fleet(placement, dict.fromkeys(job.device for job in jobs), cluster, progress.say)
            )
            fleet.open()
            if resumed and out:
                writer = RunWriter.reopen(out)
            else:
                root = request.ops_from or Anchors.here().project
                writer = RunWriter.create(out, root, request.flags(), fleet.hardware)
            with writer, progress:
                _run(jobs, fleet, writer, sources, progress)
    finally:
        if writer:
            from lt_harness.reports.run_report import publish  # pandas takes a while to load

            publish(writer.folder)
            if not writer.info.complete:
                words = ["lt-harness", "run", "--resume", str(shown(writer.folder)), *placement.options()]
                print(f"to finish it: {shlex.join(words)}", file=sys.stderr)
    return exit_status(writer.results)


def _choose_virtual_gpu(gpu: GpuOptions, stack: ExitStack) -> None:
    """Workers inherit their card, and the extensions that were built for it."""
    from lt_harness.pipelines.preparing import prepared  # it takes a while to load

    folder = Path.cwd()
    stack.enter_context(prepared(gpu))
    os.chdir(folder)  # the suites have been found there
    os.environ.update(gpu.variables())


def _run(jobs: Sequence[Job], fleet: Fleet, writer: RunWriter, sources: Sources, progress: RunProgress) -> None:
    resuming.save_sources(sources, writer.folder)
    anchors, left = Anchors.here(), resuming.still_to_run(jobs, writer.results)
    progress.count_resumed(len(jobs) - len(left))
    seen: set[Kernel] = set()
    for finished in Dispatcher(fleet, StandIns(writer.results), progress.begin).run(left):
        fresh = {each.kernel for done in finished for each in done.kernels} - seen
        seen |= fresh
        if fresh and sources.add_kernels(fresh, anchors):
            resuming.save_sources(sources, writer.folder)
        results = [done.result for done in finished]
        writer.add(*results)
        progress.finish(results)
