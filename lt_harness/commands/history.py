"""`lt-harness history`."""

from pathlib import Path

import click


@click.command("history", short_help="Turn a folder of nightly runs into one page of trends.")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--out", type=Path, metavar="DIR", help="Where history.html and history.csv go.  [default: DIR]")
def command(folder: Path, out: Path | None) -> None:
    """Show each case's trends over the runs in DIR, and the first run and commit at which it broke or grew."""
    from lt_harness.compare.history import load_history
    from lt_harness.reports.history_report import publish_history

    publish_history(load_history(folder), out or folder)
