import json
from pathlib import Path

import click

from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import DEFAULT_SEED

_SOURCE_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")
_OUTPUT = click.Path(path_type=Path, dir_okay=False)


@click.command("check")
@click.argument("file", metavar="LAUNCH.toml|FILE.cu", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.option("--sarif", type=_OUTPUT, help="Also write the findings to this file as SARIF.")
@click.option(
    "--seed", type=int, default=DEFAULT_SEED, show_default=True, help="For the inputs and the sampled blocks."
)
@click.option("--kernel", metavar="NAME", help="The kernel of FILE.cu to draft for, such as 'scale<float, 4>'.")
@click.option("--out", type=_OUTPUT, help="Write the draft to this new file.")
@click.option(
    "-I",
    "include_dirs",
    multiple=True,
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    help="A folder of headers, for the draft.",
)
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A macro, for the draft.")
def command(
    file: Path,
    as_json: bool,
    sarif: Path | None,
    seed: int,
    kernel: str | None,
    out: Path | None,
    include_dirs: tuple[Path, ...],
    defines: tuple[str, ...],
) -> None:
    """Find index overflow in one kernel, with no GPU.

    The launch file names the kernel and gives its grid, block and arguments at a small and a large size.
    The kernel runs on the sim device, where tensors of any size take no memory.

    Given a CUDA file instead, this lists its kernels and drafts a launch file. That checks nothing yet.
    """
    if file.suffix.lower() in _SOURCE_SUFFIXES:
        if as_json or sarif:
            raise UsageError(
                f"a verdict needs a launch file; draft one with: lt-harness check {file} --out launch.toml"
            )
        _draft(file, kernel, out, include_dirs, defines)
    elif kernel or out or include_dirs or defines:
        raise UsageError("--kernel, --out, -I and -D are for a CUDA file; a launch file has keys for them")
    else:
        _check(file, as_json, sarif, seed)


def _check(launch_file: Path, as_json: bool, sarif_file: Path | None, seed: int) -> None:
    from lt_harness.checking.check import check_file
    from lt_harness.checking.launch_file import LaunchFile
    from lt_harness.checking.sarif import sarif
    from lt_harness.checking.verdict import EXIT_STATUS, Verdict

    if sarif_file and sarif_file.suffix.lower() in (*_SOURCE_SUFFIXES, ".toml"):
        raise UsageError(f"--sarif would overwrite {sarif_file}; give it a name such as findings.sarif")
    file = LaunchFile(launch_file)
    verdict = Verdict(file, check_file(file, seed))
    click.echo(json.dumps(verdict.json(), indent=2) if as_json else verdict.text())
    if sarif_file:
        _write(sarif_file, "w", json.dumps(sarif(verdict), indent=2) + "\n")
    raise SystemExit(EXIT_STATUS[verdict.word])


def _draft(
    source: Path, wanted: str | None, out: Path | None, include_dirs: tuple[Path, ...], defines: tuple[str, ...]
) -> None:
    """What goes to standard output is itself a launch file, with the list as its comments."""
    from lt_harness.checking.drafting.draft import Draft, choose, comment, listing
    from lt_harness.checking.drafting.survey import Survey
    from lt_harness.model.kernels import Kernel

    if not source.is_file() or '"' in str(source.resolve()):
        raise UsageError(f"there is no file {source}" if not source.is_file() else "a path cannot hold quotes")
    pairs = tuple((name, value if equals else "1") for name, equals, value in (each.partition("=") for each in defines))
    try:
        survey = Survey(Kernel(source.resolve(), "", include_dirs, pairs))
        kernel, template_arguments = choose(survey, wanted)
        click.echo(listing(survey) if out else comment(listing(survey)))
        draft = Draft(survey, kernel, template_arguments)
    except CompileError as error:
        hint = "Choose a kernel and its template arguments with --kernel, folders with -I, and macros with -D."
        raise UsageError(f"{error}\n{hint}") from None
    if out:
        _write(out, "x", draft.text(out.resolve().parent))
    else:
        click.echo("\n" + draft.text(Path.cwd()), nl=False)
    step = f"Correct the guesses in {out}" if out else "Save it with --out launch.toml, correct its guesses"
    click.echo(f"\nThis draft is for {draft.name}; nothing has been checked yet.", err=True)
    click.echo(f"{step}, then run: lt-harness check {out or 'launch.toml'}", err=True)


def _write(path: Path, mode: str, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", errors="replace") as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; choose another name") from None
