"""A report is plain data. The terminal, Markdown and HTML renderers each lay out the same document."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

from lt_harness.text import one_line

Tone = Literal["", "good", "warn", "bad", "muted"]
NOT_MEASURED = "-"


@dataclass
class Column:
    title: str
    values: Sequence[Any]  # text, or numbers if there is a `spell`; NaN is a figure that was not measured
    spell: Callable[[float], str] | None = None
    group: str = ""  # a heading shared with its neighbours
    tones: Sequence[Tone] = ()
    bars: Literal["", "%", "bytes", "MiB"] = ""  # the values' unit, if the page also draws them as bars
    links: Sequence[str] = ()  # for each row, the anchor of a callout, or of a kind's entry

    def texts(self, rows: slice) -> list[str]:
        values, spell = self.values[rows], self.spell or one_line
        spelled = {value: spell(value) for value in set(values) if value == value}
        return [spelled.get(value, NOT_MEASURED) for value in values]


@dataclass
class Line:
    name: str
    ys: Sequence[float | None]
    xs: Sequence[float] | None = None  # by default 0, 1, 2, ...
    maximum: float | None = None  # the table's, which may lie between the samples; drawn as a dotted level


@dataclass
class Plot:
    y_label: str
    lines: list[Line]
    marks: Sequence[tuple[int, str]] = ()  # x positions to flag, each with a word for what happened
    stacked: bool = False  # the lines have the same xs, and are drawn as areas on top of each other
    limit: float | None = None  # the card's memory, drawn as a level


@dataclass
class Table:
    columns: list[Column]
    lead: int  # how many rows matter; the rest are folded
    rest: str = "more"  # what to call the folded rows
    keys: int = 1  # how many columns name a row; they repeat when a narrow terminal splits the table
    plots: Sequence[list[Plot]] = ()  # for each row
    x_label: str = ""
    x_names: Sequence[str] = ()  # names for x = 0, 1, 2, ...

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def groups(self) -> Iterator[tuple[str, list[Column]]]:
        for name, columns in groupby(self.columns[self.keys :], lambda column: column.group):
            yield name, list(columns)


@dataclass
class Callout:
    title: str
    detail: str
    command: str
    tone: Tone = "bad"
    anchor: str = ""


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    table: Table | None = None
    callouts: list[Callout] = field(default_factory=list)
    terminal_rows: int = 12  # 0 leaves the section out of the terminal
    terminal_callouts: int = 10
    is_folded: bool = False  # its callouts are closed at first


@dataclass
class Report:
    title: str
    verdict: str
    tone: Tone
    summary: list[str]
    sections: list[Section]
    facts: dict[str, str]  # where the figures come from
