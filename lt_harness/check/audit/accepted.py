"""The file of findings and gaps that a project knows of. No entry has a line number, so code may move."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from lt_harness.check.audit.outcome import Audit, AuditedFinding, State
from lt_harness.errors import UsageError
from lt_harness.units import counted

_UNREVIEWED = "not reviewed yet"
HEADING = "# Findings and gaps that `lt-harness audit --accepted` lets pass. Give each its reason.\n"
_KEYS = {"finding": ("file", "kernel", "kind", "source"), "gap": ("file", "kernel", "state"), "test": ("name",)}


class _Key(NamedTuple):
    table: str
    values: tuple[str, ...]  # in the order of _KEYS


class AcceptedFile:
    def __init__(self, path: Path, may_be_missing: bool) -> None:
        """Raises UsageError for any mistake in the file."""
        self.path = path
        try:
            self._text = HEADING if may_be_missing and not path.exists() else path.read_text(encoding="utf-8-sig")
            tables = tomllib.loads(self._text)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}; --update-accepted writes it") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a TOML file in UTF-8: {error}") from None
        self._reasons = dict(self._entries(tables))

    def apply(self, audit: Audit) -> None:
        """Gives its reason to each thing that the file accepts."""
        for finding in audit.findings:
            reasons = [self._reasons.get(key, "") for key in _finding_keys(finding)]
            finding.accepted = reasons[0] if all(reasons) else None
        for kernel in audit.kernels:
            kernel.accepted = self._reasons.get(_Key("gap", (*kernel.id, kernel.state)))
        for test in audit.tests:
            if test.problem and (reason := self._reasons.get(_Key("test", (test.name,)))):
                audit.accepted_tests[test.name] = reason
        if stale := self._stale(audit):
            audit.notes.append(
                f"{self.path} accepts {counted(len(stale), 'thing')} that this audit no longer sees; "
                "--update-accepted takes such entries out."
            )

    def update(self, audit: Audit) -> str:
        """Accepts all that the audit has, and returns the file's new text. Reasons and comments stay."""
        document, stale = tomlkit.parse(self._text), self._stale(audit)
        for table in [table for table in _KEYS if table in document]:
            entries: Any = document[table]
            for number in reversed(range(len(entries))):
                if _key_of(table, entries[number]) in stale:
                    del entries[number]
        self._reasons = {key: reason for key, reason in self._reasons.items() if key not in stale}
        for key in _present(audit):
            if key not in self._reasons:
                self._reasons[key] = _UNREVIEWED
                entry = dict(zip(_KEYS[key.table], map(str, key.values), strict=True)) | {"reason": _UNREVIEWED}
                document.setdefault(key.table, tomlkit.aot()).append(entry)
        return tomlkit.dumps(document)

    def _stale(self, audit: Audit) -> set[_Key]:
        """An audit of some tests only shows nothing about the others, so an entry goes only on evidence."""
        present = set(_present(audit))
        states = {kernel.id: kernel.state for kernel in audit.kernels}
        ran_well = {name for test in audit.tests if not test.problem for name in (test.name, test.file)}

        def is_gone(key: _Key) -> bool:
            if key.table == "test":
                return key.values[0] in ran_well
            state = next((state for kernel, state in states.items() if kernel == key.values[:2]), None)
            if key.table == "gap":
                return state in (None, State.CLEAN, State.FAULT)
            file = Path(key.values[0])
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines() if file.is_file() else []
            return state is State.CLEAN or key.values[3] not in map(_squeezed, lines)

        return {key for key in self._reasons if key not in present and is_gone(key)}

    def _entries(self, tables: dict[str, Any]) -> Iterator[tuple[_Key, str]]:
        for table, entries in tables.items():
            if table not in _KEYS or not isinstance(entries, list):
                raise UsageError(f"{self.path}: {table} is not one of [[finding]], [[gap]] and [[test]]")
            keys = [*_KEYS[table], "reason"]
            for number, entry in enumerate(entries, 1):
                has_keys = isinstance(entry, dict) and set(entry) == set(keys)
                if not has_keys or not all(isinstance(value, str) for value in entry.values()):
                    raise UsageError(f"{self.path}: [[{table}]] number {number} must have the texts {', '.join(keys)}")
                if not entry["reason"].strip():
                    raise UsageError(f"{self.path}: [[{table}]] number {number} needs a reason")
                yield _key_of(table, entry), entry["reason"]


def _key_of(table: str, entry: Any) -> _Key:
    return _Key(table, tuple(_squeezed(entry[name]) if name == "source" else str(entry[name]) for name in _KEYS[table]))


def _present(audit: Audit) -> Iterator[_Key]:
    for finding in audit.findings:
        yield from _finding_keys(finding)
    yield from (_Key("gap", (*kernel.id, kernel.state)) for kernel in audit.kernels if kernel.is_gap)
    yield from (_Key("test", (test.name,)) for test in audit.tests if test.problem)


def _finding_keys(finding: AuditedFinding) -> list[_Key]:
    """There is one for each kernel, since a new kernel that calls a faulty helper is a new fault."""
    place = finding.place
    file, source = (place.file, _squeezed(place.text)) if place else ("", "")
    kernels = [kernel.name for kernel in finding.kernels] or [""]
    return [_Key("finding", (file, kernel, finding.smallest.finding.kind, source)) for kernel in kernels]


def _squeezed(line: str) -> str:
    return " ".join(line.split())
