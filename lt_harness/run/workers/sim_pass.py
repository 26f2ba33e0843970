"""Runs a job on sim. There is one pass, since neither memory nor time there says anything about a GPU."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from lt_harness.check.launch_check import check_build
from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.launch_verdict import LaunchFileVerdict
from lt_harness.devices.device import Account, Device
from lt_harness.devices.sim import NotKnown, SimBackend
from lt_harness.model.builds import BUILDS
from lt_harness.model.tensors import Tensor
from lt_harness.results.record import Result, Status
from lt_harness.run.verification.outputs import Output, verify_whole
from lt_harness.run.verification.sampled import ReadLimit, verify_known
from lt_harness.run.workers.calls import check_all_freed
from lt_harness.run.workers.passes import CaseRun, Filter
from lt_harness.run.workers.protocol import Job
from lt_harness.sim import SMALL_ELEMENTS, describe_reach, load_program
from lt_harness.verdicts.judge import Judge

_STATUSES = {"clean": Status.PASSED, "fault": Status.FAILED, "inconclusive": Status.INCONCLUSIVE}


def simulate_case(trial: CaseRun, backend: SimBackend, result: Result) -> Account:
    backend.begin_case(trial.seed)
    device = Device(backend, trial.build, account=Account(by_line=True))
    verified, is_whole = 0, True

    def verify(tensors: Sequence[Tensor], pair: Callable[[Filter], list[Output]]) -> None:
        nonlocal verified, is_whole
        # A view of a large input takes no launch to make, but minutes to compare.
        is_view = any(tensor.size > SMALL_ELEMENTS and not backend.buffer(tensor).state.blank for tensor in tensors)
        is_whole &= not backend.sampled_launches and not is_view
        if is_whole:
            verify_whole(outputs := pair(lambda values: values))
            verified += sum(output.tensor.size for output in outputs)
            return
        for tensor in tensors:
            backend.check_written(tensor)
        with suppress(NotKnown):
            verified += sum(verify_known(output, backend.buffer(output.tensor)) for output in pair(ReadLimit()))

    tensors = trial.run_watched(device, backend, trial.load_inputs(backend), verify)
    verify(tensors, partial(trial.outputs, tensors, backend))
    del tensors
    check_all_freed(device.account)
    result.coverage = "full" if is_whole else "sampled"
    judge, sentences = Judge(backend.records), []
    if not is_whole:
        values = f"{verified:,} values verified" if verified else "values not verified"
        blocks, blocks_run = (
            sum(each.blocks for each in judge.launches),
            sum(each.blocks_run for each in judge.launches),
        )
        launches = f"{backend.sampled_launches} of {backend.launches} launches sampled"
        ran = f"ran {blocks_run:,} of {blocks:,} blocks ({launches}); {describe_reach(judge.largest_offset)}"
        sentences.append(f"{ran if backend.launches else 'no launches'}; {values}")
    result.detail = "\n".join([*sentences, *(wrap.sentence() for wrap in judge.excused)]) or result.detail
    return device.account


def check_launch_file(job: Job, result: Result) -> None:
    file, index_type = LaunchFile(job.entry.file, job.arch), BUILDS[job.build].widest
    check = check_build(file, load_program(file.kernel, index_type), index_type, job.seed)
    verdict = LaunchFileVerdict(file, [check])
    result.status = _STATUSES[verdict.word] if check.sizes else Status.REFUSED
    result.detail = verdict.text() if verdict.word == "fault" else verdict.brief()
    result.coverage = verdict.coverage if check.sizes else None
    result.elements = max(sized.elements for sized in file.launches(index_type))
    result.shared_bytes = check.shared_bytes
