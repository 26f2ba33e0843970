"""Gives a Python command other sizes. pytest's plugin reads them, and a script starts again in a runner that does."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

SIZES_VARIABLE = "LT_HARNESS_SIZES"  # sitecustomize.py repeats it
RUNNER = "lt_harness.check.audit.scripts"


def size_variables(sizes: Mapping[str, int]) -> dict[str, str]:
    """They take effect in an environment that `booting` has made."""
    return {SIZES_VARIABLE: shlex.join(f"{name}={value}" for name, value in sizes.items())} if sizes else {}


def sizes_asked_for() -> list[str]:
    """Returns each NAME=VALUE, and keeps them from the processes that this one starts."""
    return shlex.split(os.environ.pop(SIZES_VARIABLE, ""))


def script_in(command: Sequence[str]) -> list[str]:
    """Returns `bench.py 8` for `python -u bench.py 8`, or nothing if the command runs no script of the project's."""
    if not command or not Path(command[0]).name.startswith("python"):
        return []
    words = list(command[1:])
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        del words[: 2 if words[0] in ("-W", "-X") else 1]
    return words if script_file(words) else []


def script_file(script: Sequence[str]) -> Path | None:
    """`-m` counts for a module under the working folder."""
    if len(script) > 1 and script[0] == "-m":
        module = script[1].replace(".", os.sep)
        return next((file for file in (Path(f"{module}.py"), Path(module, "__main__.py")) if file.is_file()), None)
    is_script = bool(script) and script[0].endswith(".py") and Path(script[0]).is_file()
    return Path(script[0]) if is_script and "site-packages" not in Path(script[0]).parts else None


def runs_pytest(command: Sequence[str]) -> bool:
    return any(Path(word).name in ("pytest", "py.test") for word in command[:3])


def restart_in_runner() -> None:
    """Called as Python starts, before it has read the script."""
    if script := script_in(sys.orig_argv):
        flags = sys.orig_argv[1 : -len(script)]
        os.execv(sys.executable, [sys.executable, *flags, "-m", RUNNER, *script])
