"""A project's defaults, from `[tool.lt-harness]` in the nearest pyproject.toml that has that table."""

import difflib
import math
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lt_harness.errors import UsageError
from lt_harness.model.builds import BUILDS, DEVICES
from lt_harness.units import parse_bytes


class _Setting(NamedTuple):
    parameter: str  # of the commands that take it
    form: str
    read: Callable[[Any], Any]  # gives None for a value of another form


def _names(*allowed: str) -> Callable[[Any], list[str] | None]:
    def read(value: Any) -> list[str] | None:
        names = [value] if isinstance(value, str) else value
        if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            return None
        names = [name.strip().lower() if allowed else name for name in names]
        return names if not allowed or set(names) <= set(allowed) else None

    return read


def _number(least: float, *kinds: type) -> Callable[[Any], Any]:
    return lambda value: value if type(value) in kinds and least <= value < math.inf else None


def _size_limits(value: Any) -> dict[str, int] | None:
    is_valid = isinstance(value, dict) and all(type(most) is int and most > 0 for most in value.values())
    return value if is_valid else None


def _bytes(value: Any) -> int | None:
    try:
        return parse_bytes(value) or None if isinstance(value, str) else None
    except ValueError:
        return None


_AMOUNT = "a number, 0 or more", _number(0, int, float)
_SETTINGS = {
    "suites": _Setting("targets", "a list of suite names", _names()),
    "devices": _Setting("devices", f"a list of {', '.join(DEVICES)}", _names(*DEVICES)),
    "builds": _Setting("builds", f"a list of {', '.join(BUILDS)}", _names(*BUILDS)),
    "seed": _Setting("seed", "a whole number, 0 or more", _number(0, int)),
    "repeat": _Setting("repeat", "a whole number, 1 or more", _number(1, int)),
    "timeout": _Setting("timeout", "a number of seconds", _number(0.001, int, float)),
    "peak-limit": _Setting("peak_percent", *_AMOUNT),
    "max-limit": _Setting("max_percent", *_AMOUNT),
    "max-limit-mib": _Setting("max_mib", *_AMOUNT),
    "time-limit": _Setting("time_percent", *_AMOUNT),
    "size-limits": _Setting(
        "size_limits", "a table of whole numbers above 0, such as { hidden = 16384 }", _size_limits
    ),
    "memory-limit": _Setting("memory_limit", 'a size with its unit, such as "80GiB"', _bytes),
    "gate-time": _Setting("gate_time", "true or false", lambda value: value if isinstance(value, bool) else None),
}


def project_defaults(start: Path) -> dict[str, Any]:
    """By the name of the command-line parameter that each stands in for."""
    for file in (folder / "pyproject.toml" for folder in (start, *start.parents)):
        if (table := _table(file)) is not None:
            return dict(_setting(file, key, value) for key, value in table.items())
        if (file.parent / "suites").is_dir():  # an enclosing project's defaults are not this one's
            break
    return {}


def _table(file: Path) -> dict[str, Any] | None:
    if not file.is_file():
        return None
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {file}: {error}") from None
    tables = [table for name, table in tools.items() if _key(name) == "lt-harness"] if isinstance(tools, dict) else []
    if len(tables) > 1 or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{file}: write the defaults in one table, [tool.lt-harness]")
    return tables[0] if tables else None


def _setting(file: Path, key: str, value: Any) -> tuple[str, Any]:
    if not (setting := _SETTINGS.get(_key(key))):
        close = difflib.get_close_matches(_key(key), _SETTINGS, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(_SETTINGS)}"
        raise UsageError(f"{file}: [tool.lt-harness] has no key {key!r}; {hint}")
    if (checked := setting.read(value)) is None:
        raise UsageError(f"{file}: {key} in [tool.lt-harness] must be {setting.form}, not {value!r}")
    return setting.parameter, checked


def _key(name: str) -> str:
    return name.lower().replace("_", "-")
