"""Checks a kernel that Inductor wrote, and puts what it finds down to the user's line that the kernel came from."""

import functools
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from triton.compiler import CompilationError

from lt_harness.model.generated import GENERATED_FOLDER
from lt_harness.model.launches import as_dim3
from lt_harness.model.places import Place
from lt_harness.sim import Program
from lt_harness.text import clip
from lt_harness.verdicts.doubts import Cost, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import Basis
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Blank, Unknown
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.inductor.tracing import LIBRARY
from lt_harness.virtual.memory import Allocation
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.triton.arguments import allocation_of, flattened, packed
from lt_harness.virtual.triton.compiling import settings_for
from lt_harness.virtual.triton.purposes import LaunchPurpose, current_purpose
from lt_harness.virtual.triton.translations import translation_of

_ONE_THREAD = (1, 1, 1)
_OUTPUTS = ("out_ptr", "in_out_ptr", "ws_ptr")  # how Inductor's names for them begin
_AT_GENERATED_LINE = re.compile(rf", at [^:]*{GENERATED_FOLDER}/[^:]*:\d+")
_LONGEST_LINE = 200
_ADVICE = "Inductor wrote this arithmetic: split the tensor or leave this line eager, and report it to PyTorch"


class GeneratedKernel:
    def __init__(self, source: Any, options: dict[str, Any], updated: Collection[str]) -> None:
        """`updated` names the inputs that it also writes."""
        self._source, self._options, self._updated = source, options, updated

    @functools.cached_property
    def _program(self) -> Program | str:
        """A string says what keeps sim from running it."""
        try:
            return translation_of(self._source, settings_for(self._options)).program
        except CompilationError:
            return "this Triton does not compile it"

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        """Takes what a compiled kernel's `run` does."""
        gpu, purpose, grid, given = the_gpu(), current_purpose(), as_dim3((x, y, z)), rest[6:]
        program, signature = self._program, self._source.signature
        is_trial = purpose.role is LaunchPurpose.TRIAL
        if math.prod(grid) <= 0:
            return
        if isinstance(program, str):
            gpu.doubt(DoubtKind.UNJUDGED, f"{self._source.name}: {program.partition(' (')[0]}")
            for allocation in () if is_trial else self._outputs(given):
                allocation.describe(Unknown())
            return
        for allocation in filter(None, map(allocation_of, given)):
            allocation.drop_assumption()
        values = list(flattened(tuple(signature.values()), given))
        arguments = packed(program.parameters, values, ())
        name = self._source.name
        launched = gpu.launch(program, grid, _ONE_THREAD, 0, arguments, name=name, is_trial=is_trial, is_librarys=True)
        if not the_profiler():
            self._report(launched, purpose.note)

    def _outputs(self, given: Sequence[Any]) -> list[Allocation]:
        """A template names its outputs otherwise, but gets them new."""
        return [
            allocation
            for name, allocation in zip(self._source.signature, map(allocation_of, given), strict=True)
            if allocation
            and (name.startswith(_OUTPUTS) or name in self._updated or isinstance(allocation.contents, Blank))
        ]

    def _report(self, launched: Launched, note: str) -> None:
        gpu = the_gpu()
        rests_on_guesses = any(doubt.costs(Cost.DATA_FINDINGS) for doubt in launched.doubts)
        standing = [each for each in launched.findings if not (rests_on_guesses and each.kind.basis is Basis.DATA)]
        if not standing and (launched.findings or any(doubt.forbids_clean for doubt in launched.doubts)):
            is_unreached = any(doubt.kind is DoubtKind.UNREACHED for doubt in launched.doubts)
            why = "its indices were made up" if rests_on_guesses or is_unreached else "it did not finish"
            gpu.doubt(DoubtKind.UNJUDGED, f"{launched.kernel}: {why}")
            return
        launched.excused = tuple(
            each._replace(finding=_at_users_line(each.finding, launched.call, note)) for each in launched.excused
        )
        launched.findings = tuple(_at_users_line(each, launched.call, note) for each in standing)
        launched.place = launched.call and replace(launched.call, caller=None)
        launched.library = LIBRARY
        # Several kernels may fill one buffer, and some is padding.
        launched.doubts = launched.gaps = ()
        gpu.record(launched)


def _at_users_line(finding: Finding, call: Place | None, note: str) -> Finding:
    text = clip(finding.place.text.strip(), _LONGEST_LINE) if finding.place else ""
    notes = [f"in the kernel that torch.compile generated for this line: {text}", note]
    advice = _ADVICE if finding.is_wrong_integer else finding.advice
    own = tuple(_AT_GENERATED_LINE.sub("", each) for each in finding.notes)
    return replace(finding, place=call, notes=own, advice=advice).with_notes(*filter(None, notes))
