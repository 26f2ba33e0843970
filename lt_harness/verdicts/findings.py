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
                lines.append(f"{'':>6} | {'^':>{place.column}}")
        lines += [f"  note: {note}" for note in (*self.notes, context)]
        return "\n".join([*lines, f"  fix: {self.fix}"])


class ExcusedWrap(NamedTuple):
    rule: str
    finding: Finding  # what it would have been

    def sentence(self) -> str:
        return f"Excused by the rule `{self.rule}`: {spot(self.finding.place)}: {self.finding.headline}."
