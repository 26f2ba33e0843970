"""Names what keeps memory alive, by the shortest way to each tensor from the variables of a module."""

import gc
import re
import sys
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

from lt_harness.measure.tracker import Block
from lt_harness.model.allocations import Holder
from lt_harness.model.frames import is_project_file, is_users_file
from lt_harness.virtual.pytorch.roles import address_of

_MOST_OBJECTS = 200_000  # that are looked at
_MOST_HOLDERS = 20
_UNNAMED = "something that no variable reaches"
_GRAPH, _PARAMETERS, _STATE, _OPTIMISED = (
    "the autograd graph of ",
    "the parameters of ",
    "the state of ",
    "the groups of ",
)
_WHOLES = {"_parameters": _PARAMETERS, "_buffers": _PARAMETERS, "state": _STATE, "param_groups": _OPTIMISED}
_ATOMS = (str, bytes, int, float, types.NoneType, types.ModuleType, types.CodeType, types.FrameType)
_PLAIN_KEY = re.compile(r"[A-Za-z_]\w{0,30}")


def find_holders(blocks: dict[int, Block], on_model: Callable[[torch.nn.Module], None]) -> list[Holder]:
    """`blocks` are by address. `on_model` is given each model that is met on the way."""
    missing, nbytes, counts = dict(blocks), Counter[str](), Counter[str]()
    seen: dict[int, object] = {}  # the objects are kept, so that no id is used twice
    with torch._C.DisableTorchFunction():
        for variables in _variables():
            # Graphs and optimisers refer to parameters too, so they come after the models that own those.
            queue, later = deque(variables), deque[tuple[str, Any]]()
            while (queue or later) and missing and len(seen) < _MOST_OBJECTS:
                name, thing = (queue or later).popleft()
                if issubclass(type(thing), _ATOMS) or id(thing) in seen:
                    continue
                seen[id(thing)] = thing
                if issubclass(type(thing), torch.nn.Module):
                    on_model(thing)
                if issubclass(type(thing), torch.Tensor) and (block := missing.pop(address_of(thing), None)):
                    nbytes[name] += block.nbytes
                    counts[name] += 1
                for part in _parts(name, thing):
                    (later if part[0].startswith((_GRAPH, _OPTIMISED)) else queue).append(part)
    for block in missing.values():
        nbytes[_UNNAMED] += block.nbytes
        counts[_UNNAMED] += 1
    return [Holder(name, counts[name], total) for name, total in nbytes.most_common(_MOST_HOLDERS)]


def _variables() -> Iterator[list[tuple[str, Any]]]:
    """Yields the project's own variables, and then those of its libraries."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    for is_wanted in (is_project_file, is_users_file):
        modules = [name for name, file in files.items() if name == "__main__" or (file and is_wanted(str(file)))]
        yield [
            (name if module == "__main__" else f"{module}.{name}", value)
            for module in modules
            for name, value in list(vars(sys.modules[module]).items())
            if not name.startswith(("__", "@"))
        ]


def _parts(name: str, thing: Any) -> Iterator[tuple[str, Any]]:
    """A model, an optimiser and a graph each count as a whole, and so do the items of a list."""
    kind = type(thing)
    is_whole = name.startswith((_GRAPH, _PARAMETERS, _STATE, _OPTIMISED))
    if issubclass(kind, torch.nn.Module | torch.optim.Optimizer) and not is_whole:
        for attribute, value in list(vars(thing).items()):
            if attribute == "_modules":
                yield from ((name, child) for child in value.values())
            else:
                yield _WHOLES[attribute] + name if attribute in _WHOLES else f"{name}.{attribute}", value
    elif issubclass(kind, torch.Tensor):
        yield (name if is_whole else _GRAPH + name), thing.grad_fn
        yield (name if is_whole else f"{name}.grad"), thing.grad if thing.is_leaf else None
    elif name.startswith(_GRAPH) and hasattr(kind, "next_functions"):
        yield from ((name, saved) for saved in _saved_tensors(thing))
        yield from ((name, node) for node, _ in thing.next_functions)
        yield name, getattr(thing, "variable", None)  # a leaf
    else:
        for step, part in _contents(thing):
            yield name if is_whole else name + step, part


def _contents(thing: Any) -> Iterator[tuple[str, Any]]:
    kind = type(thing)
    if issubclass(kind, dict):
        for key, value in list(dict.items(thing)):
            yield f"[{key!r}]" if type(key) is str and _PLAIN_KEY.fullmatch(key) else "[*]", value
    elif issubclass(kind, list | tuple | set | frozenset | deque):
        yield from (("[*]", item) for item in gc.get_referents(thing) if item is not kind)
    elif kind is types.FunctionType:
        yield from (("", part) for part in (*(thing.__closure__ or ()), thing.__defaults__))
    elif not issubclass(kind, type) or not thing.__module__.startswith(("torch", "builtins")):
        try:
            attributes = dict(object.__getattribute__(thing, "__dict__"))
        except (AttributeError, TypeError):
            attributes = {}
        yield from ((f".{attribute}", value) for attribute, value in attributes.items())
        yield from (("", part) for part in gc.get_referents(thing) if not issubclass(type(part), type))


def _saved_tensors(node: Any) -> Iterator[Any]:
    """The raw ones, since unpacking may compute a checkpoint again."""
    for attribute in dir(type(node)):
        if attribute.startswith("_raw_saved_"):
            try:
                saved = getattr(node, attribute)
                yield from (each.data for each in (saved if isinstance(saved, tuple) else [saved]) if each is not None)
            except RuntimeError:  # backward has freed it
                continue
