"""`lt-harness baseline`."""

from pathlib import Path

import click

from lt_harness.model.builds import BUILDS, DEFAULT_BUILDS


@click.command("baseline", short_help="Write or check the committed table of each case's exact bytes.")
@click.argument("targets", nargs=-1, required=True, metavar="SUITE|PATH...")
@click.option(
    "--build",
    "builds",
    multiple=True,
    type=click.Choice(list(BUILDS)),
    default=DEFAULT_BUILDS,
    help="Repeatable. Default: int32 and int64.",
)
@click.option("--shipped", is_flag=True, help="Take suites from the package instead of the project.")
@click.option("--file", type=Path, help="Default: reports/baseline.csv in the project.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the file differs from the code.")
def command(targets: tuple[str, ...], builds: tuple[str, ...], shipped: bool, file: Path | None, check: bool) -> None:
    """Write each case's exact peak bytes to a CSV file, to be committed and given to `compare` as its base.

    The bytes come from a dry run of the operators' host code, so this needs no device and no memory.
    """
    from lt_harness.comparing.baseline import check_baseline, planned_table, update_baseline
    from lt_harness.discovery.project import find_root
    from lt_harness.model.origins import shown

    root = find_root(Path.cwd()) or Path.cwd()
    table, path = planned_table(targets, builds, shipped), file or shown(root / "reports" / "baseline.csv")
    if check:
        raise SystemExit(check_baseline(table, path, root))
    update_baseline(table, path)
