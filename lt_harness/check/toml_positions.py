"""Where each key and each entry of a list stands in a TOML text. tomllib does not keep that."""

import functools
import re
import tomllib

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r"#[^\n]*"
    r'|"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:\\.|[^\\"])*"'
    r"|'[^']*'"
    r"|[\n\[\]{},=.]"
    r"|[^\s\[\]{},=.#\"']+",
    re.DOTALL,
)


@functools.lru_cache(maxsize=1)
def positions(text: str) -> dict[KeyPath, int]:
    """Returns the offset at which each path is first named. The text must be valid TOML."""
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        tokens = [(found[0], found.start()) for found in _TOKEN.finditer(text) if found[0][0] != "#"]
        self._rest = [("", len(text)), *reversed(tokens)]
        self._positions: dict[KeyPath, int] = {(): 0}
        self._last_entries: dict[KeyPath, int] = {}  # of each list that is written as [[tables]]

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._peek():
            if self._accept("["):
                table = self._heading()
            elif not self._accept("\n"):
                self._assignment(table)
        return self._positions

    def _peek(self) -> str:
        return self._rest[-1][0]

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._rest.pop())

    def _heading(self) -> KeyPath:
        start, is_entry = self._rest[-1][1], self._accept("[")
        path = self._key(())
        if is_entry:
            self._last_entries[path] = self._last_entries.get(path, -1) + 1
            path = (*path, self._last_entries[path])
        self._positions[path] = start
        while self._accept("]"):
            pass
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            name, start = self._rest.pop()
            path = (*path, next(iter(tomllib.loads(f"{name} = 0"))) if name[0] in "\"'" else name)
            self._positions.setdefault(path, start)
            if not self._accept("."):
                return path
            if path in self._last_entries:
                path = (*path, self._last_entries[path])

    def _assignment(self, table: KeyPath) -> None:
        path = self._key(table)
        self._accept("=")
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        if self._accept("["):
            count = 0
            while not self._accept("]"):
                if not (self._accept(",") or self._accept("\n")):
                    self._positions[(*path, count)] = self._rest[-1][1]
                    self._value((*path, count))
                    count += 1
        elif self._accept("{"):
            while not self._accept("}"):
                if not (self._accept(",") or self._accept("\n")):
                    self._assignment(path)
        else:
            while self._peek() not in ("", "\n", ",", "]", "}"):
                self._rest.pop()
