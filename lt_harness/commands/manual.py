"""Makes the manual's lists of options and of findings. To renew them: python -m lt_harness.commands.manual PAGE..."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from lt_harness.commands import main
from lt_harness.verdicts.kinds import FindingKind

_RANGE = re.compile(r"; x>=\d+|\[[\d.<=]*x[\d.<>=]*\]")  # which click adds to the help
_START, _END = "<!-- made by lt_harness/commands/manual.py -->\n", "<!-- end of what is made -->\n"


def renewed(page: Path) -> str:
    """Returns the text of reference.md or findings.md, with its made part as the code has it now."""
    lines = {"reference.md": _options, "findings.md": _kinds}[page.name]()
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    return before + _START + "\n".join(lines) + "\n\n" + _END + rest.partition(_END)[2]


def _kinds() -> Iterator[str]:
    for kind in FindingKind:
        yield from ("", f"## {kind}", "", kind.meaning, kind.example)


def _options() -> Iterator[str]:
    """An option is described once, and only named under the later commands in which it means the same."""
    described: dict[tuple[str, str], str] = {}
    top = click.Context(main, info_name="lt-harness")
    for name in main.list_commands(top):
        command = main.get_command(top, name)
        assert command
        context = click.Context(command, top, name)
        usage = " ".join(piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
        yield from (
            "",
            f"### {name}",
            "",
            command.get_short_help_str(200),
            "",
            f"    lt-harness {name} {usage}".rstrip(),
        )
        rows, shared = [], dict[str, list[str]]()
        for option in command.params:
            if isinstance(option, click.Option) and (record := option.get_help_record(context)):
                if described.setdefault(record, name) == name:
                    plain = record[0].replace("INTEGER RANGE", "N"), _RANGE.sub("", record[1])
                    spelling, meaning = (" ".join(text.split()) for text in plain)
                    rows.append(f"- `{spelling}`: {meaning}")
                else:
                    shared.setdefault(described[record], []).append(f"`{option.opts[0]}`")
        if rows:
            yield from ("", *rows)
        if shared:
            yield from ("", " ".join(f"As in [{other}](#{other}): {', '.join(its)}." for other, its in shared.items()))


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        file.write_text(renewed(file), encoding="utf-8")
