import json
import shlex
from pathlib import Path

import click

from lt_harness.errors import CompileError, Exit, UsageError
from lt_harness.model.builds import DEFAULT_SEED

_SOURCE_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")
_OUTPUT = click.Path(path_type=Path, dir_okay=False)


@click.command("check")
@click.argument("files", metavar="LAUNCH.toml...|FILE.cu", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.option("--sarif", type=_OUTPUT, help="Also write the findings to this file as SARIF.")
@click.option("--strict", is_flag=True, help="Report the wraps that a rule would excuse as findings too.")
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
    files: tuple[Path, ...],
    as_json: bool,
    sarif: Path | None,
    strict: bool,
    seed: int,
    kernel: str | None,
    out: Path | None,
    include_dirs: tuple[Path, ...],
    defines: tuple[str, ...],
) -> None:
    """Find index overflow in one kernel, with no GPU.

    The launch file names the kernel and gives its grid, block and arguments at a small and a large size.
    The kernel runs on the sim device, where tensors of any size take no memory.
    Several launch files, or a folder of them, give one verdict.

    Given a CUDA file instead, this lists its kernels and drafts a launch file. That checks nothing yet.
    """
    if source := next((file for file in files if file.suffix.lower() in _SOURCE_SUFFIXES), None):
        if as_json or sarif or strict or len(files) > 1:
            step = f"lt-harness check {shlex.quote(str(source))} --out launch.toml"
            raise UsageError(f"a verdict needs a launch file; draft one with: {step}")
        _draft(source, kernel, out, include_dirs, defines)
    elif kernel or out or include_dirs or defines:
        raise UsageError("--kernel, --out, -I and -D are for a CUDA file; a launch file has keys for them")
    else:
        _check(files, as_json, sarif, strict, seed)


def _check(paths: tuple[Path, ...], as_json: bool, sarif_file: Path | None, strict: bool, seed: int) -> None:
    from lt_harness.check.launch_check import check_file
    from lt_harness.check.launch_file import LaunchFile
    from lt_harness.check.sarif import sarif
    from lt_harness.check.verdict import EXIT_STATUS, Verdict, joined_json

    if sarif_file and sarif_file.suffix.lower() in (*_SOURCE_SUFFIXES, ".toml"):
        raise UsageError(f"--sarif would overwrite {sarif_file}; give it a name such as findings.sarif")
    files = [file for path in paths for file in _launch_files(path)]
    is_single = files == list(paths[:1])
    verdicts, errors = [], []
    for path in files:
        try:
            file = LaunchFile(path)
            verdicts.append(Verdict(file, check_file(file, seed), strict))
        except UsageError as error:
            click.echo(f"error: {error}", err=True)
            errors.append(str(error))
            continue
        if not as_json:
            click.echo(verdicts[-1].text() + ("" if is_single else "\n"))
    if not verdicts:
        raise SystemExit(Exit.USAGE)
    words = [verdict.word for verdict in verdicts] + ["inconclusive"] * len(errors)
    word = next(each for each in ("fault", "inconclusive", "clean") if each in words)
    if as_json:
        click.echo(json.dumps(verdicts[0].json() if is_single else joined_json(verdicts, word), indent=2))
    elif not is_single:
        click.echo(f"{word}: " + ", ".join(f"{words.count(each):,} {each}" for each in dict.fromkeys(words)))
    if sarif_file:
        log = sarif(verdicts, word, errors, paths[0] if len(paths) == 1 else None)
        _write(sarif_file, "w", json.dumps(log, indent=2) + "\n")
    raise SystemExit(Exit.USAGE if errors else EXIT_STATUS[word])


def _launch_files(path: Path) -> list[Path]:
    from lt_harness.run.discovery.sniffing import holds_cases

    if not path.is_dir():
        return [path]
    if files := [file for file in sorted(path.rglob("*.toml")) if holds_cases(file)]:
        return files
    raise UsageError(f"there are no launch files in {path}; draft one with: lt-harness check FILE.cu")


def _draft(
    source: Path, wanted: str | None, out: Path | None, include_dirs: tuple[Path, ...], defines: tuple[str, ...]
) -> None:
    """What goes to standard output is itself a launch file, with the list as its comments."""
    from lt_harness.check.drafting.draft import Draft, choose, comment, listing
    from lt_harness.check.drafting.survey import Survey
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
    click.echo(f"{step}, then run: lt-harness check {shlex.quote(str(out or 'launch.toml'))}", err=True)


def _write(path: Path, mode: str, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", errors="replace") as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; choose another name") from None
