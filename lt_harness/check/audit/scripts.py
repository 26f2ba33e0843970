"""Runs a script at other sizes: in an audit's trials, or once, by `python -m` of this module."""

import contextlib
import importlib
import shlex
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

import msgspec

from lt_harness.check.audit.parameters import parse_sizes
from lt_harness.check.audit.running import run_trial
from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.pacing import Precedent, TooMuchWork
from lt_harness.check.audit.sizes.rewriting import compile_script
from lt_harness.check.audit.trials import Attempt, Row, Subject, Trial
from lt_harness.children.resizing import script_file, sizes_asked_for
from lt_harness.errors import Exit, TooLargeForHost, UsageError
from lt_harness.model.places import shown
from lt_harness.verdicts.records import Unusable
from lt_harness.virtual import journal


class Script:
    """`words` are those after `python`."""

    def __init__(self, words: Sequence[str]) -> None:
        if not (file := script_file(words)):
            raise UsageError(f"{shlex.join(words) or 'nothing'} is no Python script; name one, as in: bench.py")
        self._words, self._file = words, file.resolve()

    def subject(self) -> Subject:
        name, file = shlex.join(["python", *self._words]), str(shown(self._file))
        try:
            self.prepare()
        except (SyntaxError, ValueError) as error:
            return Subject(name, file, error=f"{type(error).__name__}: {error}")
        return Subject(name, file, (Row(name, {}, {}),))

    def prepare(self) -> None:
        self._code = compile_script(str(self._file))
        if journal.FOLDER and b"torch" in self._file.read_bytes():  # its calls are watched from the first
            with contextlib.suppress(ImportError):
                importlib.import_module("torch")

    def run(self, attempt: Attempt, precedent: Precedent) -> Trial:
        return run_trial(attempt, precedent, SizedRun(attempt.sizes, {}), self.execute)

    def execute(self) -> BaseException | None:
        """Runs it as Python would, and returns the exception that ended it, if any."""
        is_module = self._words[0] == "-m"
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = str(self._file)
        if is_module:
            is_package = self._file.name == "__main__.py"
            main.__package__ = self._words[1] if is_package else self._words[1].rpartition(".")[0]
        else:
            sys.path[0] = str(self._file.parent)
        sys.argv = [str(self._file), *self._words[2:]] if is_module else list(self._words)
        try:
            exec(self._code, vars(main))
        except BaseException as error:
            return None if isinstance(error, SystemExit) and not error.code else error
        finally:
            sys.modules["__main__"] = ModuleType("__main__")  # so that its tensors are freed
        return None


def _run_once(words: Sequence[str]) -> int:
    script, run = Script(words), SizedRun(parse_sizes(sizes_asked_for()), {})
    try:
        script.prepare()
    except SyntaxError as error:
        raise UsageError(f"{error.filename}:{error.lineno}: {error.msg}") from None
    with run.outside_an_audit():
        failure = script.execute()
    if isinstance(failure, UsageError | SystemExit | KeyboardInterrupt):
        raise failure
    if isinstance(failure, TooMuchWork | TooLargeForHost):
        print(f"lt-harness stopped the script: {failure}", file=sys.stderr)
    elif failure:
        trace = failure.__traceback__
        traceback.print_exception(type(failure), failure, trace and trace.tb_next)
    elif problem := run.unknown_size():
        raise UsageError(f"the script {problem}")
    return int(failure is not None)


def main() -> int:
    try:
        return _run_once(sys.argv[1:])
    except UsageError as error:
        if journal.FOLDER:
            journal.append(msgspec.json.encode(Unusable(str(error))))
        else:
            print(f"error: {error}", file=sys.stderr)
        return Exit.USAGE


if __name__ == "__main__":
    sys.exit(importlib.import_module(str(__spec__.name)).main())  # the script takes this module's place as __main__
