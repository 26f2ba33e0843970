import json
from pathlib import Path

import click

from lt_harness.model.builds import DEFAULT_SEED


@click.command("check")
@click.argument("launch_file", metavar="LAUNCH.toml", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.option(
    "--seed", type=int, default=DEFAULT_SEED, show_default=True, help="For the inputs and the sampled blocks."
)
def command(launch_file: Path, as_json: bool, seed: int) -> None:
    """Find index overflow in one kernel, with no GPU.

    The launch file names the kernel and gives its grid, block and arguments at a small and a large size.
    The kernel runs on the sim device, where tensors of any size take no memory.
    """
    from lt_harness.checking.check import check_file
    from lt_harness.checking.launch_file import LaunchFile
    from lt_harness.checking.verdict import EXIT_STATUS, Verdict

    file = LaunchFile(launch_file)
    verdict = Verdict(file, check_file(file, seed))
    click.echo(json.dumps(verdict.json(), indent=2) if as_json else verdict.text())
    raise SystemExit(EXIT_STATUS[verdict.word])
