"""Writes into Inductor's code which of the user's lines each part came from. So the marks are in its cache too."""

import gc
import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from lt_harness.model.generated import Provenance, SourceCall
from lt_harness.virtual import patches

_WRAPPER = "torch._inductor.codegen.wrapper"
_CALL = re.compile(r'File "(.+)", line (\d+), in (.+)')
_COPIED_FROM = "lt_harness_copied_from"  # a global of the module that holds the copy of a user's kernel


def install() -> None:
    patches.wrap("torch._inductor.scheduler.Scheduler.enter_context", _mark_step)


def install_in_wrapper() -> None:
    patches.wrap(f"{_WRAPPER}.PythonWrapperCodegen.codegen_allocation", _mark_allocation)
    patches.wrap(f"{_WRAPPER}.user_defined_triton_kernel_transitive_closure_source_code", _mark_copy)


def digest_of_lines(graph: Any) -> str:
    graphs = [module.graph for module in graph.modules() if hasattr(module, "graph")]
    traces = [node.stack_trace for each in graphs for node in getattr(each, "nodes", ())]
    return hashlib.sha256(repr(traces).encode()).hexdigest()


def original_of(copy: Any) -> Any:
    """Returns the user's Triton function of which Inductor made this copy, or None."""
    if not (start := copy.fn.__globals__.get(_COPIED_FROM)):
        return None
    functions = (each for each in gc.get_objects() if type(copy) in type(each).__mro__)
    return next((each for each in functions if hasattr(each, "fn") and _start_of(each) == start), None)


def _start_of(function: Any) -> tuple[str, int]:
    code = function.fn.__code__
    return code.co_filename.encode(errors="surrogateescape").hex(), code.co_firstlineno  # it lands in a string literal


def _mark_copy(copy: Callable[..., str], kernel: Any, *fused: Any, **options: Any) -> str:
    text = copy(kernel, *fused, **options)
    is_edited = any([*fused, *options.values()])
    return text if is_edited else f"{text}\n{_COPIED_FROM} = {_start_of(kernel)!r}\n"


def _mark_step(enter: Callable[..., None], scheduler: Any, step: Any) -> None:
    enter(scheduler, step)
    wrapper = patches.find("torch._inductor.virtualized.V").graph.wrapper_code
    origins = [origin for part in step.get_nodes() if part.node is not None for origin in part.node.get_origins()]
    wrapper.lt_harness_step = _provenance(origins)
    _write(wrapper, wrapper.lt_harness_step)


def _mark_allocation(allocate: Callable[..., None], wrapper: Any, buffer: Any, *rest: Any, **options: Any) -> None:
    """One fused kernel may have outputs of several lines."""
    own, step = _provenance(getattr(buffer, "origins", ())), getattr(wrapper, "lt_harness_step", Provenance())
    differs = bool(own.calls) and own != step
    if differs:
        _write(wrapper, own)
    allocate(wrapper, buffer, *rest, **options)
    if differs:
        _write(wrapper, step)


def _write(wrapper: Any, provenance: Provenance) -> None:
    wrapper.writeline(f"{wrapper.comment} {provenance.mark()}")


def _provenance(nodes: Iterable[Any]) -> Provenance:
    """Of the graph's nodes that were fused, the last gives the result."""
    traced = [node for node in nodes if node.stack_trace and node.op == "call_function"]
    if not traced:
        return Provenance()
    last = max(traced)
    calls = [SourceCall(file, int(line), function) for file, line, function in _CALL.findall(last.stack_trace)]
    operator = last.meta.get("original_aten") or last.target
    return Provenance(getattr(operator, "__name__", "").partition(".")[0], calls[::-1])
