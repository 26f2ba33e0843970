import json
import os
import shlex
from contextlib import suppress
from pathlib import Path

import click

from lt_harness.commands.install_source import InstallSource, install_source
from lt_harness.errors import UsageError
from lt_harness.results.replacing import replace_text

_STARTER = Path(__file__).resolve().parents[1] / "starter"
_SUITES = ("unit", "nightly")


@click.command("init", short_help="Write a small project, or a workflow that audits pull requests.")
@click.argument("folder", type=Path, metavar="DIR")
@click.option("--audit", is_flag=True, help="Only add a workflow that audits the tests of the repository in DIR.")
@click.option(
    "--source",
    metavar="REQUIREMENT",
    help="What the workflows give pip to install lt-harness. Default: this copy's public URL, or else a wheel of it.",
)
def command(folder: Path, audit: bool, source: str | None) -> None:
    """Write one kernel, its operator, unit and nightly suites, a baseline and a CI workflow into DIR.

    Files that are already there are kept as they are.
    """
    if source is not None and (not source.strip() or "${{" in source):
        raise UsageError("--source needs what pip takes, such as git+https://HOST/lt-harness@COMMIT")
    if audit:
        _add_audit(folder, source)
        return
    from lt_harness.model.builds import DEFAULT_BUILDS
    from lt_harness.pipelines.baseline import planned_table, update_baseline
    from lt_harness.settings import project_defaults

    for file in sorted(file for file in _STARTER.rglob("*") if file.is_file() and file.suffix != ".pyc"):
        if file.suffix == ".yml":
            _write_workflow(folder, file.name, file.read_text(encoding="utf-8"), source)
        else:
            _write(folder / file.relative_to(_STARTER), file.read_text(encoding="utf-8"))
    baseline = folder / "reports" / "baseline.csv"
    if os.path.lexists(baseline):
        click.echo(f"kept {baseline}")
    else:
        builds = project_defaults(folder.resolve()).get("builds", DEFAULT_BUILDS)
        update_baseline(planned_table([str(folder / "suites" / name) for name in _SUITES], builds, False), baseline)
    steps = [f"cd {shlex.quote(str(folder))}", "lt-harness run unit", "lt-harness run nightly --device sim"]
    click.echo("\n  ".join(["\nNext:", *steps]))


def _add_audit(folder: Path, source: str | None) -> None:
    from lt_harness.check.audit.accepted import HEADING

    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}; --audit adds a workflow to a repository that exists")
    tests = next((name for name in ("tests", "test") if (folder / name).is_dir()), ".")
    workflow = Path(__file__).with_name("audit_workflow.yml").read_text(encoding="utf-8")
    is_package = (folder / "setup.py").exists() or "[project]" in _text_if_any(folder / "pyproject.toml")
    # An extension's own build needs CUDA, so the audit builds it with --setup.
    can_install = is_package and "CUDAExtension" not in _text_if_any(folder / "setup.py")
    install = "python3 -m pip install -e ." if can_install else 'echo "PYTHONPATH=$PWD" >>"$GITHUB_ENV"'
    workflow = workflow.replace("@INSTALL@", install).replace("@TESTS@", tests)
    _write_workflow(folder, "audit.yml", workflow.replace('"@BRANCH@"', json.dumps(_main_branch(folder))), source)
    _write(folder / "audit-accepted.toml", HEADING)
    steps = [f"cd {shlex.quote(str(folder))}", f"lt-harness audit {tests} --accepted audit-accepted.toml"]
    click.echo("\n  ".join(["\nNext, add your tests' dependencies to the workflow, and:", *steps]))
    click.echo("Fix what it finds, or add --update-accepted. A pull request fails only on what it brings.")


def _main_branch(folder: Path) -> str:
    from lt_harness.pipelines.revisions import Repository

    with suppress(UsageError):
        repository = Repository(folder)
        with suppress(UsageError):
            return repository.git("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
        return (
            repository.git("branch", "--list", "--format=%(refname:short)", "main", "master").split("\n")[0] or "main"
        )
    return "main"


def _text_if_any(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""


def _write_workflow(folder: Path, name: str, text: str, source: str | None) -> None:
    """The source goes in as a quoted string, and reaches the shell only as a variable."""
    target = folder / ".github/workflows" / name
    found = InstallSource(source) if source else install_source()
    if found.wheel and not os.path.lexists(target) and not os.path.lexists(folder / found.requirement):
        _write(folder / found.requirement, found.wheel)
        click.echo("Commit that wheel: this lt-harness has no public URL, so the workflows install it from there.")
    _write(target, text.replace('"@SOURCE@"', json.dumps(found.requirement)))


def _write(target: Path, content: str | bytes) -> None:
    if os.path.lexists(target):
        click.echo(f"kept {target}")
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            replace_text(target, content)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}; choose another folder") from None
    click.echo(f"wrote {target}")
