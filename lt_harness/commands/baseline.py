"""`lt-harness baseline`."""

from pathlib import Path

import click

from lt_harness.commands.options import build_option, shipped_option


@click.command("baseline", short_help="Write or check the committed table of each case's exact bytes.")
@click.argument("targets", nargs=-1, required=True, metavar="SUITE|PATH...")
@build_option
@shipped_option
@click.option("--file", type=Path, help="Default: reports/baseline.csv in the project.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the file differs from the code.")
def command(targets: tuple[str, ...], builds: tuple[str, ...], shipped: bool, file: Path | None, check: bool) -> None:
    """Write each case's exact peak bytes to a CSV file, to be committed and given to `compare` as its base.

    The bytes come from a dry run of the operators' host code, so this needs no device and no memory. The rows of
    other suites are left as they are.
    """
    from lt_harness.model.places import shown
    from lt_harness.pipelines.baseline import check_baseline, other_suites, planned_table, update_baseline
    from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root

    root = current_root()
    table, path = planned_table(targets, builds, shipped), file or shown(root / "reports" / "baseline.csv")
    others = other_suites(targets, SHIPPED_ROOT if shipped else root)
    if check:
        raise SystemExit(check_baseline(table, path, others, root))
    update_baseline(table, path, others)
