"""Places the source strings of `load_inline` in the Python file that holds them, so that findings name its lines."""

import json
import linecache

from lt_harness.model.places import Place


def placed(source: str, call: Place | None) -> str:
    """Return the source after a #line directive, if it stands in the file of `call` or of one of its callers."""
    lines = source.split("\n")
    while call:
        if first := _first_line(lines, [line.rstrip("\n") for line in linecache.getlines(call.file)]):
            return f"#line {first} {json.dumps(call.file, ensure_ascii=False)}\n{source}"
        call = call.caller
    return source


def _first_line(lines: list[str], file_lines: list[str]) -> int | None:
    """Lines with escapes or f-string fields differ in the file, so only most need match, with the first and last."""
    wanted = [(number, line.strip()) for number, line in enumerate(lines) if len(line.strip()) > 1]
    anchors = (
        position - number
        for number, text in sorted(wanted, key=lambda pair: -len(pair[1]))[:3]
        for position, line in enumerate(file_lines)
        if text in line
    )
    starts = []
    for start in dict.fromkeys(anchors):
        matches = [0 <= start + n < len(file_lines) and text in file_lines[start + n] for n, text in wanted]
        # A field that expands to several lines would shift all after it.
        if matches[0] and matches[-1] and 2 * sum(matches) > len(matches):
            starts.append(start)
    return starts[0] + 1 if len(starts) == 1 and starts[0] >= 0 else None
