"""How a command ends when it cannot finish. Python, click and rich would each exit 1, which means a finding."""

import errno
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from lt_harness.errors import INTERRUPTED, Exit, UsageError
from lt_harness.text import printable

_TRACEBACK_VARIABLE = "LT_HARNESS_TRACEBACK"
_WRITE_ERRORS = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def ending_plainly() -> Iterator[None]:
    """Turn whatever stops a command into a message and an exit status."""
    if sys.stdout is None:
        _end("error: standard output is closed; send it to /dev/null to discard it")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (click.ClickException, click.exceptions.Exit):
        raise
    except UsageError as error:
        _end(f"error: {error}")
    except KeyboardInterrupt:
        _end("interrupted", INTERRUPTED)
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # rich's answer to a closed pipe
            _end(_describe(stop.__context__))
        raise
    except Exception as error:
        if os.environ.get(_TRACEBACK_VARIABLE):
            _end(traceback.format_exc().rstrip())
        _end(_describe(error))


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _WRITE_ERRORS:
        return f"error: cannot write {error.filename or 'the output'}: {error.strerror}"
    return (
        f"error: lt-harness itself failed, so there is no verdict: {type(error).__name__}: {error}\n"
        f"Run the command again with {_TRACEBACK_VARIABLE}=1 for the traceback."
    )


def _end(message: str, status: int = Exit.USAGE) -> NoReturn:
    with suppress(OSError):
        click.echo(printable(message), err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and then change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise SystemExit(status)
