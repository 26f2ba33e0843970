"""Recognises a test that skips itself because it wants another card."""

import re
from pathlib import Path

OTHER_CARDS = ("h100", "b200", "rtx-4090", "rtx-5090")  # one of each architecture that tests ask for
_ABOUT_A_CARD = re.compile(
    r"capabilit|\bsm_?\d\d|is_sm|sm\d+or|hopper|blackwell|\bada\b|lovelace|(?<![a-z])[hb][128]00\b|\bl40|\brtx|fp[48]"
    r"|float[48]|(?<![a-z])tma\b|(?<![a-z])arch(itecture)?\b|\.major\b|device_name",
    re.IGNORECASE,
)
_LINES_BEFORE = 3  # a skip's reason, in which its condition is looked for


def speaks_of_a_card(file: Path, reason: str) -> bool:
    """Each card that is then tried costs an import of the tests, so no other skip counts."""
    lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
    words = reason.removeprefix("Skipped: ")[:30]
    places = [number for number, line in enumerate(lines) if words and words in line]
    around = [line for number in places for line in lines[max(0, number - _LINES_BEFORE) : number + 1]]
    return bool(_ABOUT_A_CARD.search("\n".join([reason, *around])))
