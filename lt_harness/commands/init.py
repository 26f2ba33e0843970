from pathlib import Path

import click

_STARTER = Path(__file__).resolve().parents[1] / "starter"
_SUITES = ("unit", "nightly")


@click.command("init", short_help="Write a small project that passes at once.")
@click.argument("folder", type=Path, metavar="DIR")
def command(folder: Path) -> None:
    """Write one kernel, its operator, unit and nightly suites, a baseline and a CI workflow into DIR.

    Files that are already there are kept as they are.
    """
    import os
    import shlex

    from lt_harness.errors import UsageError
    from lt_harness.model.builds import DEFAULT_BUILDS
    from lt_harness.pipelines.baseline import planned_table, update_baseline
    from lt_harness.results.replacing import replace_text
    from lt_harness.settings import project_defaults

    for source in sorted(file for file in _STARTER.rglob("*") if file.is_file() and file.suffix != ".pyc"):
        target = folder / source.relative_to(_STARTER)
        if os.path.lexists(target):
            click.echo(f"kept {target}")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_text(target, source.read_text(encoding="utf-8"))
        except OSError as error:
            raise UsageError(f"cannot write {target}: {error.strerror}; choose another folder") from None
        click.echo(f"wrote {target}")
    baseline = folder / "reports" / "baseline.csv"
    if os.path.lexists(baseline):
        click.echo(f"kept {baseline}")
    else:
        builds = project_defaults(folder.resolve()).get("builds", DEFAULT_BUILDS)
        update_baseline(planned_table([str(folder / "suites" / name) for name in _SUITES], builds, False), baseline)
    steps = [f"cd {shlex.quote(str(folder))}", "lt-harness run unit", "lt-harness run nightly --device sim"]
    click.echo("\n  ".join(["\nNext:", *steps]))
