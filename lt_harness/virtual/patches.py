"""The one way in which the virtual GPU changes PyTorch and Triton, or leans on their private names.

A target is a dotted path, such as "torch.cuda._initialized". Plain assignment to a name that a new release has dropped
would do nothing, and say nothing. Here it stops the run.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from lt_harness.virtual.releases import ReleaseDiffers

_ABSENT = object()


def find(target: str) -> Any:
    """Returns what the path names, or raises ReleaseDiffers."""
    found = _look_up(target)
    if found is _ABSENT:
        raise ReleaseDiffers(target.partition(".")[0], f"it has no `{target}`")
    return found


def exists(target: str) -> bool:
    """For a target that only some of the supported releases have."""
    return _look_up(target) is not _ABSENT


def require(*targets: str) -> None:
    """Declares private names that are used and not changed, so that a missing one is named before the program runs."""
    for target in targets:
        find(target)


def replace(table: Mapping[str, Any], *, may_be_absent: bool = False) -> None:
    """Gives each target its new value. `may_be_absent` is for what a CPU build of PyTorch leaves out."""
    for target, value in table.items():
        if not may_be_absent:
            find(target)
        owner, _, name = target.rpartition(".")
        setattr(find(owner), name, value)


def wrap(target: str, wrapper: Callable[..., Any]) -> None:
    """Has each call of the target go to `wrapper`, with the original function as an extra first argument."""
    original = find(target)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    replace({target: wrapped})


def _look_up(target: str) -> Any:
    package, *names = target.split(".")
    found: Any = sys.modules.get(package) or importlib.import_module(package)
    for name in names:
        owner, found = found, getattr(found, name, _ABSENT)
        if found is _ABSENT and isinstance(owner, ModuleType) and hasattr(owner, "__path__"):
            found = _submodule(f"{owner.__name__}.{name}")
        if found is _ABSENT:
            break
    return found


def _submodule(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return _ABSENT
