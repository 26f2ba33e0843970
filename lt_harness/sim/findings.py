"""A finding, and its text."""

from dataclasses import dataclass

from lt_harness.model.places import Place, spot

_LONGEST_LINE = 200


@dataclass(frozen=True)
class Finding:
    kind: str
    place: Place | None
    headline: str
    notes: tuple[str, ...] = ()
    advice: str = ""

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
        return "\n".join([*lines, *([f"  fix: {self.advice}"] if self.advice else [])])
