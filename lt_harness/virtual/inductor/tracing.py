"""Keeps Dynamo out of the harness's own code, and lets a function that cannot be compiled here run eagerly."""

from collections.abc import Callable
from types import CodeType
from typing import Any

from lt_harness.model.frames import HARNESS_FOLDER
from lt_harness.text import clip
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort

LIBRARY = "torch.compile"
_HARNESS = f"{HARNESS_FOLDER}/"
_LONGEST_REASON = 160

_failures: dict[CodeType, str] = {}


def install() -> None:
    patches.require("torch._dynamo.types.ConvertFrameReturn", "torch._dynamo.types.FrameExecStrategy")
    patches.wrap("torch._dynamo.convert_frame.CatchErrorsWrapper.__call__", _convert)
    # Resetting Dynamo, or marking a step, imports the module for CUDA graphs. A CPU build lacks what that imports.
    for_graphs = {"_cuda_CUDAAllocator_AllocatorState": object, "_set_cached_tensors_enabled": lambda is_on: None}
    patches.replace({f"torch._C.{name}": value for name, value in for_graphs.items()}, may_be_absent=True)


def allow_eager_runs_of_whole_graphs() -> None:
    """Newer releases count the frames that were compiled under `fullgraph=True`, and raise an error if none was."""
    counter = "torch._dynamo.eval_frame.set_fullgraph_compiled_frame_count"
    if patches.exists(counter):
        patches.replace({counter: lambda count: 0})  # the answer which says that an outer call is counting


def _convert(convert: Callable[..., Any], converter: Any, frame: Any, *arguments: Any, **options: Any) -> Any:
    code = frame.f_code
    if code.co_filename.startswith(_HARNESS):  # such as what stands for an operator, after a graph break
        return _eagerly(from_now_on=True)
    if the_gpu().launcher.effort is not Effort.FULL:
        the_gpu().doubt(DoubtKind.NOT_COMPILED, LIBRARY)
        return _eagerly(from_now_on=False)
    if code not in _failures:
        try:
            # A program that suppresses errors would hide this one.
            with patches.find("torch._dynamo.config").patch(suppress_errors=False):
                return convert(converter, frame, *arguments, **options)
        except Exception as error:
            _failures[code] = _reason(error)
    what = f"`{code.co_name}` ({_failures[code]})"
    the_gpu().doubt(DoubtKind.RAN_EAGERLY, what)
    return _eagerly(from_now_on=False)  # so that each test which calls it has the doubt


def _eagerly(from_now_on: bool) -> Any:
    """Returns what tells Dynamo to leave a frame alone, and all that it calls."""
    types = patches.find("torch._dynamo.types")
    strategy = types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)
    return types.ConvertFrameReturn(frame_exec_strategy=strategy, apply_to_code=from_now_on)


def _reason(error: BaseException) -> str:
    cause = getattr(error, "inner_exception", error)
    first_line = str(cause).strip().partition("\n")[0]
    return clip(f"{type(cause).__name__}: {first_line}", _LONGEST_REASON)
