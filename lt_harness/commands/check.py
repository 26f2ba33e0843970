import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path

import click

from lt_harness.children.resizing import runs_pytest, script_in
from lt_harness.commands.gpu_options import gpu_options
from lt_harness.commands.programs import split_at_program
from lt_harness.errors import CompileError, Exit, NotSupported, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.results.replacing import replace_text

_SOURCE_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")
_OUTPUT = click.Path(path_type=Path, dir_okay=False)


class _CommandWithProgram(click.Command):
    """Keeps what follows `--` apart, as the parameter `program`. click would add it to the files."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, program = split_at_program(args)
        has_sources = any(arg.partition("=")[0] == "--run" for arg in own)
        if program and program[0].lower().endswith((".toml", *_SOURCE_SUFFIXES)) and not has_sources:
            own, program = args, []  # here `--` only says that files follow
        rest = super().parse_args(ctx, own)
        ctx.params["program"] = program
        return rest


@click.command("check", cls=_CommandWithProgram)
@click.argument("files", metavar="-- COMMAND...|LAUNCH.toml...|FILE.cu", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--run",
    "sources",
    multiple=True,
    metavar="FILE.cu",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="Build and run this CUDA program; repeat it for more sources. Its arguments follow `--`.",
)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change a size of a script or of tests, as in rows=65536, or of a launch file, as in small.rows=65536.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.option("--sarif", type=_OUTPUT, help="Also write the findings to this file as SARIF.")
@gpu_options(checks_kernels=True)
@click.option("--kernel", metavar="NAME", help="The kernel of FILE.cu to draft for, such as 'scale<float, 4>'.")
@click.option("--out", type=_OUTPUT, help="Write the draft to this new file.")
@click.option(
    "-I",
    "include_dirs",
    multiple=True,
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    help="A folder of headers, for --run or the draft.",
)
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A macro, for --run or the draft.")
def command(
    files: tuple[Path, ...],
    program: list[str],
    sources: tuple[Path, ...],
    sizes: tuple[str, ...],
    as_json: bool,
    sarif: Path | None,
    gpu: GpuOptions,
    kernel: str | None,
    out: Path | None,
    include_dirs: tuple[Path, ...],
    defines: tuple[str, ...],
) -> None:
    """Find index overflow in GPU code, with no GPU.

    COMMAND is a Python program or a pytest run. It runs, unedited, on a virtual GPU, and every launch of its
    Triton kernels and CUDA extensions is checked. This runs your code, as does --run.

    A launch file names one kernel and gives its grid, block and arguments at a small and a large size.
    The kernel runs on the sim device, where tensors of any size take no memory.
    Several launch files, or a folder of them, give one verdict.

    Given a CUDA file instead, this lists its kernels and drafts a launch file. That checks nothing yet.
    """
    if sarif and sarif.suffix.lower() in (*_SOURCE_SUFFIXES, ".toml", ".py"):
        raise UsageError(f"--sarif would overwrite {sarif}; give it a name such as findings.sarif")
    if gpu.setup and (sources or not program):
        raise UsageError("--setup goes with a Python command, as in: lt-harness check --setup setup.py -- pytest")
    is_python = not sources and (script_in(program) or runs_pytest(program))
    if sizes and not is_python and (len(files) != 1 or files[0].suffix != ".toml"):
        raise UsageError("--size is for one launch file, a Python script or pytest")
    if program or sources:
        if files or kernel or out:
            raise UsageError("a program is checked on its own; leave out the files, --kernel and --out before `--`")
        if not sources and (include_dirs or defines):
            raise UsageError("-I and -D are for --run; an extension's build has options for them")
        _check_program(program, sources, sizes, include_dirs, defines, as_json, sarif, gpu)
    elif not files:
        raise UsageError("name a launch file or a CUDA file, or a command, as in: lt-harness check -- python script.py")
    elif files[0].suffix == ".py" or (not files[0].exists() and files[0].name.startswith(("python", "pytest"))):
        words = ["python"] * (files[0].suffix == ".py") + [str(file) for file in files]
        raise UsageError(f"a command goes after `--`: lt-harness check -- {shlex.join(words)}")
    elif source := next((file for file in files if file.suffix.lower() in _SOURCE_SUFFIXES), None):
        if gpu.arch:
            raise UsageError(f'{gpu.words()[0]} is for a check; put arch = "{gpu.arch}" in the launch file')
        if as_json or sarif or gpu.strict or gpu.prepare or len(files) > 1:
            step = f"lt-harness check {shlex.quote(str(source))} --out launch.toml"
            raise UsageError(f"a verdict needs a launch file; draft one with: {step}")
        _draft(source, kernel, out, include_dirs, defines)
    elif kernel or out or include_dirs or defines:
        raise UsageError("--kernel, --out, -I and -D are for a CUDA file; a launch file has keys for them")
    else:
        _check(files, sizes, as_json, sarif, gpu)


def _check_program(
    program: list[str],
    sources: tuple[Path, ...],
    sizes: tuple[str, ...],
    include_dirs: tuple[Path, ...],
    defines: tuple[str, ...],
    as_json: bool,
    sarif_file: Path | None,
    gpu: GpuOptions,
) -> None:
    from lt_harness.check.audit.parameters import parse_sizes
    from lt_harness.check.program_verdict import ProgramVerdict
    from lt_harness.check.programs import build_program, not_built, run_program
    from lt_harness.check.sarif import sarif
    from lt_harness.pipelines.preparing import prepared

    name = shlex.join([*map(str, sources), *program])
    try:
        with prepared(gpu) as copy:
            program = [copy.moved(word) for word in program]
            if sources:
                os.environ.update(gpu.variables())  # the build runs in this process
                files, folders = ([Path(copy.moved(str(path))) for path in paths] for paths in (sources, include_dirs))
                program = [*build_program(files, folders, defines), *program]
            run = copy.restored(run_program(program, name, gpu, output_to_stderr=as_json, sizes=parse_sizes(sizes)))
    except NotSupported as error:
        run = not_built(name, error)
    verdict = ProgramVerdict(run, gpu.strict)
    click.echo(json.dumps(verdict.json(), indent=2) if as_json else verdict.text())
    if sarif_file:
        _write(sarif_file, replace_text, json.dumps(sarif([verdict], verdict.word, [], name), indent=2) + "\n")
    raise SystemExit(verdict.word.exit_status)


def _check(
    paths: tuple[Path, ...],
    sizes: tuple[str, ...],
    as_json: bool,
    sarif_file: Path | None,
    gpu: GpuOptions,
) -> None:
    from lt_harness.check.launch_check import check_file
    from lt_harness.check.launch_file import LaunchFile
    from lt_harness.check.launch_verdict import LaunchFileVerdict, joined_json
    from lt_harness.check.sarif import sarif
    from lt_harness.pipelines.preparing import prepared
    from lt_harness.verdicts.judge import Word

    verdicts, errors = [], []
    with prepared(gpu) as copy:
        files = [file for path in paths for file in _launch_files(Path(copy.moved(str(path))))]
        is_single = len(files) == 1 and not paths[0].is_dir()
        for path in files:
            try:
                file = LaunchFile(path, gpu.arch)
                if sizes:
                    file.keep_only(*_changed_size(sizes))
                verdicts.append(LaunchFileVerdict(file, check_file(file, gpu.seed), gpu.strict))
            except UsageError as error:
                click.echo(f"error: {error}", err=True)
                errors.append(str(error))
                continue
            if not as_json:
                click.echo(verdicts[-1].text() + ("" if is_single else "\n"))
        verdicts = copy.restored(verdicts)
    if not verdicts:
        raise SystemExit(Exit.USAGE)
    words = [verdict.word for verdict in verdicts] + [Word.INCONCLUSIVE] * len(errors)
    word = next(each for each in Word if each in words)
    if as_json:
        click.echo(json.dumps(verdicts[0].json() if is_single else joined_json(verdicts, word), indent=2))
    elif not is_single:
        click.echo(f"{word}: " + ", ".join(f"{words.count(each):,} {each}" for each in dict.fromkeys(words)))
    if sarif_file:
        log = sarif(verdicts, word, errors, paths[0] if len(paths) == 1 else "")
        _write(sarif_file, replace_text, json.dumps(log, indent=2) + "\n")
    raise SystemExit(Exit.USAGE if errors else word.exit_status)


def _changed_size(texts: tuple[str, ...]) -> tuple[str, dict[str, int]]:
    from lt_harness.check.audit.parameters import parse_sizes

    values = parse_sizes(texts)
    size, *others = {name.rpartition(".")[0] for name in values}
    if others or not size:
        raise UsageError("each --size names the same size of the file first, as in: --size small.rows=65536")
    return size, {name.rpartition(".")[2]: value for name, value in values.items()}


def _launch_files(path: Path) -> list[Path]:
    from lt_harness.run.discovery.case_files import holds_cases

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
        _write(out, _create, draft.text(out.resolve().parent))
    else:
        click.echo("\n" + draft.text(Path.cwd()), nl=False)
    step = f"Correct the guesses in {out}" if out else "Save it with --out launch.toml, correct its guesses"
    click.echo(f"\nThis draft is for {draft.name}; nothing has been checked yet.", err=True)
    click.echo(f"{step}, then run: lt-harness check {shlex.quote(str(out or 'launch.toml'))}", err=True)
    click.echo(
        "To guess nothing, run its real host code instead: `lt-harness check -- python script.py` for an extension, "
        "or `lt-harness check --run main.cu` for a program.",
        err=True,
    )


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8", errors="replace") as stream:
        stream.write(text)


def _write(path: Path, write: Callable[[Path, str], None], text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; choose another name") from None
