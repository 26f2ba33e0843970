"""A finding, and its text."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from lt_harness.model.places import Place, spot
from lt_harness.verdicts.kinds import Basis, FindingKind

IGNORE_COMMENT = "ignore-comment"  # the rule by which a comment on its line excuses a wrap
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    place: Place | None
    headline: str
    notes: tuple[str, ...] = ()
    advice: str = ""

    @property
    def is_wrong_integer(self) -> bool:
        return self.kind.basis is Basis.INTEGER

    @property
    def fix(self) -> str:
        return self.advice or self.kind.fix

    def with_notes(self, *notes: str) -> "Finding":
        return replace(self, notes=(*self.notes, *notes))

    def render(self, context: str) -> str:
        """Like a compiler's error. `context` names the build."""
        place = self.place
        column = f":{place.column}" if place and place.column else ""
        lines = [f"{spot(place)}{column}: error: {self.headline} [{self.kind}]"]
        if place and (text := "".join(c if c.isprintable() else " " for c in place.text.rstrip()[:_LONGEST_LINE])):
            lines.append(f"{place.line:>6} | {text}")
            if 0 < place.column <= len(text):
                lines.append(f"{'':>6} | {_underline(place, text)}")
        lines += [f"  note: {note}" for note in (*self.notes, context)]
        return "\n".join([*lines, f"  fix: {self.fix}"])


def _underline(place: Place, text: str) -> str:
    """Marks the place, and as much of its expression as lies on its line."""

    def characters_before(column: int) -> int:
        return min(len(place.text.encode()[: column - 1].decode(errors="ignore")), len(text))

    start = caret = characters_before(place.column)
    end = caret + 1
    if span := place.span:
        start = characters_before(span.column) if span.line == place.line else len(text) - len(text.lstrip())
        end = characters_before(span.end_column) if span.end_line == place.line else len(text)
    return "".join("^" if at == caret else "~" if start <= at < end else " " for at in range(max(end, caret + 1)))


class ExcusedWrap(NamedTuple):
    rule: str
    finding: Finding  # what it would have been

    def sentence(self) -> str:
        return f"Excused by the rule `{self.rule}`: {spot(self.finding.place)}: {self.finding.headline}."
