"""`lt-harness history`."""

from pathlib import Path

import click

from lt_harness.errors import UsageError


@click.command("history", short_help="Turn a folder of nightly runs into one page of trends.")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--out", type=Path, metavar="DIR", help="Where history.html and history.csv go.  [default: DIR]")
@click.option("--branch", metavar="NAME", help="First fetch into DIR the runs that this branch of origin keeps.")
@click.option("--push", is_flag=True, help="Add DIR's new runs to that branch, which is made if there is none.")
def command(folder: Path, out: Path | None, branch: str | None, push: bool) -> None:
    """Show each case's trends over the runs in DIR, and the first run and commit at which it broke or grew."""
    from lt_harness.compare.history import load_history
    from lt_harness.pipelines.history_branch import sync_history
    from lt_harness.reports.history_report import publish_history

    if branch:
        sync_history(folder, branch, push)
    elif push:
        raise UsageError("--push needs --branch NAME, the branch of origin that keeps the runs")
    publish_history(load_history(folder), out or folder)
