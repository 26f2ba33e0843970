"""The file of findings and gaps that a project knows of. No entry has a line number, so code may move."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from lt_harness.check.audit.kernel_states import State
from lt_harness.check.audit.outcome import Audit, AuditedFinding
from lt_harness.check.audit.results import SubjectResult
from lt_harness.check.audit.selection import Selection
from lt_harness.errors import UsageError
from lt_harness.units import counted, format_bytes

_UNREVIEWED = "not reviewed yet"
HEADING = "# Findings and gaps that `lt-harness audit --accepted` lets pass. Give each its reason.\n"
_KEYS = {"finding": ("file", "kernel", "kind", "source"), "gap": ("file", "kernel", "state"), "test": ("name",)}
_OPTIONAL_KEYS: dict[str, dict[str, type]] = {"finding": {"bytes": int}, "gap": {}, "test": {"problem": str}}
_PATHS = "paths"  # of the tests that the file was written for
FAR_LESS = 4  # times less memory, at which a finding is new again; a leaner test alone may need half
_LONGEST_PROBLEM = 100
_PLACE_OR_ROW = re.compile(r" at \S+:\d+(?=: )| \(in \S+::.*$")
_PATH_OR_NUMBER = re.compile(r"\S*/\S*|\b0x[0-9a-f]+|\b\d+(?:[.,]\d+)*")
_FAILED_ASSERTIONS = ("failed: AssertionError", "failed: Failed")  # the second is pytest.fail


class _Key(NamedTuple):
    table: str
    values: tuple[str, ...]  # in the order of _KEYS


class _Seen(NamedTuple):
    """Something that an audit shows, and that an entry could accept."""

    key: _Key
    bytes: int | None = None  # of a finding's smallest call
    problem: str | None = None
    is_wrong_result: bool = False

    def change_since(self, entry: dict[str, Any]) -> str:
        """Returns why the entry with this key does not cover it, or nothing if it does."""
        if self.bytes is not None and self.bytes * FAR_LESS < entry.get("bytes", 0):
            return f"it needed {format_bytes(entry['bytes'])} then, and {format_bytes(self.bytes)} now"
        if "problem" in entry and not str(self.problem).startswith(_general(entry["problem"])):
            return f"its problem is now `{self.problem}`"
        if "problem" not in entry and self.is_wrong_result:
            return f"an assertion fails after a launch, which needs `problem` to name it: `{self.problem}`"
        return ""


class AcceptedFile:
    def __init__(self, path: Path, may_be_missing: bool) -> None:
        """Raises UsageError for any mistake in the file."""
        self.path = path
        try:
            self._read(HEADING if may_be_missing and not path.exists() else path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}; --update-accepted writes it") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a TOML file in UTF-8: {error}") from None

    def apply(self, audit: Audit, selection: Selection) -> None:
        """Gives its reason to each thing that the file accepts."""
        for finding in audit.findings:
            reasons = [self._reason(seen) for seen in _of_finding(finding)]
            finding.accepted = reasons[0] if all(reasons) else None
        for kernel in audit.kernels:
            # A kernel that was accepted as only small is no worse for having got further.
            states = [kernel.state, *([State.ONLY_SMALL] if kernel.state is State.INCONCLUSIVE else [])]
            given = (self._reason(_Seen(_Key("gap", (*kernel.id, state)))) for state in states)
            kernel.accepted = next(filter(None, given), None)
        for test in audit.tests:
            if test.problem and (reason := self._reason(_of_test(test))):
                audit.accepted_tests[test.name] = reason
        for seen in _all_seen(audit):
            if seen.key in self._entries and (change := seen.change_since(self._entries[seen.key])):
                name = ", ".join(filter(None, seen.key.values))
                audit.notes.append(f"The entry of {self.path} for {name} no longer covers it: {change}.")
        if stale := self._stale(audit, selection):
            audit.notes.append(
                f"{self.path} accepts {counted(len(stale), 'thing')} that this audit no longer sees; "
                "--update-accepted takes such entries out."
            )

    def update(self, audit: Audit, selection: Selection) -> str:
        """Accepts all that was audited, and returns the file's new text. Reasons and comments stay."""
        document, stale, is_whole = tomlkit.parse(self._text), self._stale(audit, selection), self._is_whole(selection)
        written: dict[_Key, Any] = {}
        for table in [table for table in _KEYS if table in document]:
            entries: Any = document[table]
            for number in reversed(range(len(entries))):
                if (key := _key_of(table, entries[number])) in stale:
                    del entries[number]
                else:
                    written.setdefault(key, entries[number])
        unreached = 0
        for seen in _all_seen(audit):
            if seen.key in written:
                _refresh(written[seen.key], seen)
            elif seen.key.table == "gap" and seen.key.values[2] == State.NOT_REACHED and not is_whole:
                unreached += 1
            else:
                keys = dict(zip(_KEYS[seen.key.table], map(str, seen.key.values), strict=True))
                entries = document.setdefault(seen.key.table, tomlkit.aot())
                entries.append(keys | _details(seen) | {"reason": _UNREVIEWED})
                written[seen.key] = entries[-1]
        if is_whole:
            document[_PATHS] = selection.relative_paths()
        if unreached:
            audit.notes.append(
                f"This audit left out some tests, so {self.path} gets no entry for the "
                f"{counted(unreached, 'kernel')} that it did not reach. An audit of all the tests can accept them."
            )
        self._read(tomlkit.dumps(document))
        return self._text

    def _reason(self, seen: _Seen) -> str | None:
        entry = self._entries.get(seen.key)
        return entry["reason"] if entry and not seen.change_since(entry) else None

    def _is_whole(self, selection: Selection) -> bool:
        if self._paths is not None:
            return selection.covers(self._paths)
        return selection.covers(selection.neighbours() if self._entries else ())

    def _stale(self, audit: Audit, selection: Selection) -> set[_Key]:
        """An audit of some tests only shows nothing about the others, so an entry goes only on evidence."""
        present = {seen.key for seen in _all_seen(audit)}
        states = {tuple(kernel.id): kernel.state for kernel in audit.kernels}
        ran_well = {name for test in audit.tests if not test.problem for name in (test.name, test.file)}
        # A test that has newly gone wrong may be the one that showed a finding.
        are_tests_known = all(_of_test(test).key in self._entries for test in audit.tests if test.problem)
        saw_all = self._is_whole(selection) and are_tests_known and not audit.tests_left

        def is_gone(key: _Key) -> bool:
            if key.table == "test":
                return key.values[0] in ran_well and selection.has_all_rows
            state = states.get(key.values[:2])
            if key.table == "gap" and state in (State.CLEAN, State.FAULT):
                return saw_all or key.values[2] == State.NOT_REACHED
            if key.table == "gap":
                return saw_all and state is None
            file = Path(key.values[0])
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines() if file.is_file() else []
            if not key.values[0]:  # it has no line
                return saw_all
            return (saw_all and state is State.CLEAN) or key.values[3] not in map(_squeezed, lines)

        return {key for key in self._entries if key not in present and is_gone(key)}

    def _read(self, text: str) -> None:
        tables = tomllib.loads(text)
        paths = tables.pop(_PATHS, None)
        if paths is not None and not (isinstance(paths, list) and all(isinstance(path, str) for path in paths)):
            raise UsageError(f'{self.path}: {_PATHS} must be a list of texts, such as ["tests"]')
        self._text, self._entries = text, dict(self._checked_entries(tables))
        self._paths: list[str] | None = paths

    def _checked_entries(self, tables: dict[str, Any]) -> Iterator[tuple[_Key, dict[str, Any]]]:
        for table, entries in tables.items():
            if table not in _KEYS or not isinstance(entries, list):
                raise UsageError(f"{self.path}: {table} is not one of [[finding]], [[gap]] and [[test]]")
            required = [*_KEYS[table], "reason"]
            types = dict.fromkeys(required, str) | _OPTIONAL_KEYS[table]
            for number, entry in enumerate(entries, 1):
                where = f"{self.path}: [[{table}]] number {number}"
                has_keys = isinstance(entry, dict) and set(required) <= set(entry)
                if not has_keys or not all(type(value) is types.get(name) for name, value in entry.items()):
                    optional = "".join(f", and may have {name}" for name in _OPTIONAL_KEYS[table])
                    raise UsageError(f"{where} must have the texts {', '.join(required)}{optional}")
                if not entry["reason"].strip():
                    raise UsageError(f"{where} needs a reason")
                yield _key_of(table, entry), entry


def _key_of(table: str, entry: Any) -> _Key:
    return _Key(table, tuple(_squeezed(entry[name]) if name == "source" else str(entry[name]) for name in _KEYS[table]))


def _details(seen: _Seen) -> dict[str, Any]:
    details = {"bytes": seen.bytes, "problem": seen.problem and seen.problem[:_LONGEST_PROBLEM]}
    return {name: value for name, value in details.items() if value is not None}


def _refresh(entry: Any, seen: _Seen) -> None:
    """An entry that still holds keeps its figure, so that many small steps down add up to a large one."""
    if seen.change_since(entry):
        if not entry["reason"].startswith(_UNREVIEWED):
            entry["reason"] = f"{_UNREVIEWED}; before it changed: {entry['reason']}"
        entry.update(_details(seen))
    else:
        entry.update({name: value for name, value in _details(seen).items() if name not in entry})


def _all_seen(audit: Audit) -> Iterator[_Seen]:
    for finding in audit.findings:
        yield from _of_finding(finding)
    yield from (_Seen(_Key("gap", (*kernel.id, kernel.state))) for kernel in audit.kernels if kernel.is_gap)
    yield from (_of_test(test) for test in audit.tests if test.problem)


def _of_finding(finding: AuditedFinding) -> list[_Seen]:
    """There is one for each kernel, since a new kernel that calls a faulty helper is a new fault."""
    place, call = finding.place, finding.smallest
    file, source = (place.file, _squeezed(place.text)) if place else ("", "")
    kernels = [kernel.name for kernel in finding.kernels] or [""]
    return [_Seen(_Key("finding", (file, kernel, call.finding.kind, source)), call.bytes) for kernel in kernels]


def _of_test(test: SubjectResult) -> _Seen:
    problem = general_problem(test)
    is_wrong_result = bool(test.reaches) and problem.startswith(_FAILED_ASSERTIONS)
    return _Seen(_Key("test", (test.name,)), problem=problem, is_wrong_result=is_wrong_result)


def general_problem(test: SubjectResult) -> str:
    return _general(f"{test.problem}: {test.reason}")


def _general(problem: str) -> str:
    """Leaves out what differs between machines and runs, or when code moves."""
    return _squeezed(_PATH_OR_NUMBER.sub("*", _PLACE_OR_ROW.sub("", problem)))


def _squeezed(line: str) -> str:
    return " ".join(line.split())
