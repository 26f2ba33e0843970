import os
import shlex
from pathlib import Path

import click

from lt_harness.errors import UsageError
from lt_harness.results.replacing import replace_text

_STARTER = Path(__file__).resolve().parents[1] / "starter"
_SUITES = ("unit", "nightly")


@click.command("init", short_help="Write a small project that passes at once.")
@click.argument("folder", type=Path, metavar="DIR")
@click.option("--audit", is_flag=True, help="Only add a workflow that audits the tests of the repository in DIR.")
def command(folder: Path, audit: bool) -> None:
    """Write one kernel, its operator, unit and nightly suites, a baseline and a CI workflow into DIR.

    Files that are already there are kept as they are.
    """
    if audit:
        _add_audit(folder)
        return
    from lt_harness.model.builds import DEFAULT_BUILDS
    from lt_harness.pipelines.baseline import planned_table, update_baseline
    from lt_harness.settings import project_defaults

    for source in sorted(file for file in _STARTER.rglob("*") if file.is_file() and file.suffix != ".pyc"):
        _write(folder / source.relative_to(_STARTER), source.read_text(encoding="utf-8"))
    baseline = folder / "reports" / "baseline.csv"
    if os.path.lexists(baseline):
        click.echo(f"kept {baseline}")
    else:
        builds = project_defaults(folder.resolve()).get("builds", DEFAULT_BUILDS)
        update_baseline(planned_table([str(folder / "suites" / name) for name in _SUITES], builds, False), baseline)
    steps = [f"cd {shlex.quote(str(folder))}", "lt-harness run unit", "lt-harness run nightly --device sim"]
    click.echo("\n  ".join(["\nNext:", *steps]))


def _add_audit(folder: Path) -> None:
    from lt_harness.check.audit.accepted import HEADING

    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}; --audit adds a workflow to a repository that exists")
    tests = next((name for name in ("tests", "test") if (folder / name).is_dir()), ".")
    workflow = Path(__file__).with_name("audit_workflow.yml").read_text(encoding="utf-8")
    _write(folder / ".github/workflows/audit.yml", workflow.replace("@TESTS@", tests))
    _write(folder / "audit-accepted.toml", HEADING)
    steps = [f"cd {shlex.quote(str(folder))}", f"lt-harness audit {tests} --accepted audit-accepted.toml"]
    click.echo("\n  ".join(["\nNext, add your tests' dependencies to the workflow, and:", *steps]))
    click.echo("Fix what it finds, or add --update-accepted so that only something new fails.")


def _write(target: Path, text: str) -> None:
    if os.path.lexists(target):
        click.echo(f"kept {target}")
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_text(target, text)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}; choose another folder") from None
    click.echo(f"wrote {target}")
