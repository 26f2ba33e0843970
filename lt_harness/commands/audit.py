import shlex
import shutil
from pathlib import Path

import click

from lt_harness.children.resizing import runs_pytest, script_file, script_in
from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.options import refuse_nan
from lt_harness.commands.programs import split_at_program
from lt_harness.errors import UsageError
from lt_harness.model.builds import LONGEST_TIMEOUT
from lt_harness.model.gpu_options import GpuOptions

_DEFAULT_OUT = Path("reports/audit")
_DEFAULT_TIMEOUT = 60


class _PathsOrScript(click.Command):
    """Keeps a command after `--` apart, as the parameter `program`. click would add it to the paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, program = split_at_program(args)
        if program and not shutil.which(program[0]) and Path(program[0].partition("::")[0]).exists():
            own, program = args, []  # here `--` only says that paths follow
        rest = super().parse_args(ctx, own)
        ctx.params["program"] = program
        return rest


@click.command(
    "audit", cls=_PathsOrScript, short_help="Grow a library's tests until they overflow, and write the patch."
)
@click.argument("paths", nargs=-1, metavar="[PATH... | -- python SCRIPT...]")
@click.option("-k", "expression", default="", metavar="EXPR", help="Only tests whose names match, as in pytest.")
@click.option(
    "--accepted",
    type=click.Path(path_type=Path, dir_okay=False),
    help="A file of known findings and gaps, which then do not fail the audit.",
)
@click.option("--update-accepted", is_flag=True, help="Write all that this audit finds into the --accepted file.")
@click.option("--patch", is_flag=True, help="Also write fixes.patch: edits that were proved on a copy.")
@click.option(
    "--changed",
    metavar="BASE_REV",
    help="Audit only what has changed since this revision, there and in the working tree. Only what is new fails.",
)
@gpu_options(checks_kernels=True)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help=f"Default: {_DEFAULT_OUT}.")
@click.option(
    "--jobs",
    type=click.IntRange(0, 1024),
    metavar="N",
    help="Use N cores here. Default: all, up to 4. With 0, everything goes to --scheduler.",
)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers share the tests.")
@click.option("--resume", is_flag=True, help="Finish an interrupted audit: --resume DIR, or the same command again.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, LONGEST_TIMEOUT, min_open=True),
    callback=refuse_nan,
    metavar="SECONDS",
    help=f"Limit for each run of a test. Default: {_DEFAULT_TIMEOUT}.",
)
def command(
    paths: tuple[str, ...],
    program: list[str],
    expression: str,
    accepted: Path | None,
    update_accepted: bool,
    patch: bool,
    changed: str | None,
    gpu: GpuOptions,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    resume: bool,
    timeout: float | None,
) -> None:
    """Run a library's small GPU tests on a virtual GPU, and grow their sizes until something breaks.

    Each fault comes with the smallest call that shows it, and each kernel with how far it got.
    PATH is a folder or a file of pytest tests or of launch files; the default is this folder.
    A script after `--` is audited like a test. This runs your code.
    """
    from dataclasses import replace

    from lt_harness.check.audit.accepted import AcceptedFile
    from lt_harness.pipelines.audit import audit_and_report
    from lt_harness.pipelines.audit_sweep import AuditOptions, AuditRequest, declared_limits, recorded_request
    from lt_harness.run.scheduling.fleet import Placement

    if update_accepted and not accepted:
        raise UsageError("--update-accepted needs the file's name, as in: --accepted accepted.toml --update-accepted")
    if changed == "":
        raise UsageError("--changed needs a revision, as in: --changed main")
    for name, is_given in (("--update-accepted", update_accepted), ("--resume", resume), ("--scheduler", scheduler)):
        if changed and is_given:
            raise UsageError(f"{name} is for a whole audit; leave out either it or --changed")
    script = _script_in(program, has_tests=bool(paths or expression))
    paths = (str(script_file(script)),) if script else paths
    if resume and not out and len(paths) == 1 and recorded_request(Path(paths[0])):
        out, paths = Path(paths[0]), ()
    out = out or _DEFAULT_OUT
    request = AuditRequest(paths or (".",), expression, timeout or _DEFAULT_TIMEOUT, declared_limits(), gpu, script)
    if resume and not paths:
        if not (recorded := recorded_request(out)):
            raise UsageError(f"no audit has begun in {out}; name its folder with --out, or give the tests' paths")
        request = replace(
            request,
            paths=recorded.paths,
            script=recorded.script,
            expression=expression or recorded.expression,
            timeout=timeout or recorded.timeout,
            gpu=gpu.over(recorded.gpu),
        )
    known = AcceptedFile(accepted, may_be_missing=update_accepted) if accepted else None
    options = AuditOptions(Placement(jobs, scheduler), out, known, update_accepted, resume, patch, changed)
    raise SystemExit(audit_and_report(request, options))


def _script_in(program: list[str], has_tests: bool) -> tuple[str, ...]:
    if program and has_tests:
        raise UsageError("a script is audited on its own; leave out the paths and -k before `--`")
    if runs_pytest(program):
        raise UsageError("an audit runs pytest itself; name the tests, as in: lt-harness audit tests/ -k norm")
    if program and not script_in(program):
        example = "lt-harness audit -- python bench.py"
        raise UsageError(f"`{shlex.join(program)}` runs no Python script that is here; name one, as in: {example}")
    return tuple(script_in(program))
