"""Runs a launch file at other values of its size names."""

import functools
from pathlib import Path

from lt_harness.check.audit.trials import Attempt, Ending, Row, Subject, Trial
from lt_harness.check.launch_check import check_size, launches_for, load_programs, why_not_valid, with_outputs
from lt_harness.check.launch_file import LaunchFile, SizedLaunch
from lt_harness.errors import UsageError
from lt_harness.model.builds import INT32_LIMIT, IndexType
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.launches import GRID_LIMIT
from lt_harness.model.places import shown
from lt_harness.sim import SMALL_ELEMENTS, Calibration, Goal
from lt_harness.text import one_line
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import Launched, TensorSize


def launch_file_subject(path: Path, gpu: GpuOptions) -> Subject:
    """A row is named for its size, and for its build if that makes a difference."""
    name = str(shown(path))
    try:
        trials = _trials_of(name, gpu)
    except UsageError as error:
        return Subject(name, name, error=one_line(str(error)))
    rows = [
        Row(row, trials.file.free_sizes(size), {"build": index_type}) for row, (size, index_type) in trials.rows.items()
    ]
    return Subject(name, name, tuple(rows))


def run_launch_file(gpu: GpuOptions, attempt: Attempt, precedent: object) -> Trial:
    return _trials_of(attempt.subject, gpu).run(attempt)


class _LaunchFileTrials:
    def __init__(self, name: str, gpu: GpuOptions) -> None:
        self.file, self._seed = LaunchFile(Path(name), gpu.arch), gpu.seed
        self._programs = load_programs(self.file)
        self._calibrations: dict[IndexType, Calibration] = {}
        self.rows: dict[str, tuple[str, IndexType]] = {}
        for index_type, program in self._programs.items():
            build = f", {index_type}" if len(self._programs) > 1 else ""
            for sized in launches_for(self.file, program, index_type):
                self.rows[f"{name}[{sized.size}{build}]"] = sized.size, index_type

    def run(self, attempt: Attempt) -> Trial:
        size, index_type = self.rows[attempt.row]
        try:
            sized = self.file.launch_with(size, attempt.sizes, index_type)
            if index_type == "int32" and sized.elements > INT32_LIMIT:
                ending = Ending.REFUSED if attempt.sizes else Ending.SKIPPED
                return Trial(ending, "the int32 build refuses tensors of 2^31 elements")
            records = with_outputs(self._launch(sized, index_type, attempt.is_quick))
        except UsageError as error:
            return Trial(Ending.FAILED, one_line(str(error)))
        is_grid_too_large = any(extent > limit for extent, limit in zip(sized.grid, GRID_LIMIT, strict=True))
        if attempt.sizes and not is_grid_too_large and (problem := why_not_valid(Judge(records))):
            return Trial(Ending.FAILED, problem)
        return Trial(Ending.FINISHED, records=tuple(records))

    def _launch(self, sized: SizedLaunch, index_type: IndexType, is_quick: bool) -> Launched:
        program = self._programs[index_type]
        if index_type not in self._calibrations and sized.elements <= SMALL_ELEMENTS:
            self._calibrations[index_type] = Calibration()
        goal = Goal.SEARCH if is_quick else Goal.FAULTS
        launched = check_size(self.file, program, sized, self._seed, self._calibrations.get(index_type), "any", goal)
        launched.tensors = tuple(TensorSize(max(each.span, each.size), each.dtype.itemsize) for each in sized.tensors)
        launched.code_path = index_type
        launched.allocated_bytes = sum(tensor.elements * tensor.itemsize for tensor in launched.tensors)
        return launched


_trials_of = functools.cache(_LaunchFileTrials)
