"""The command line. Each module here that has a `command` is one, and imports the rest only when it runs."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

from lt_harness.commands.endings import ending_plainly
from lt_harness.version import __version__

_TAKE_DEFAULTS = ("run", "plan", "ab", "compare", "baseline", "nightly")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if self.get_command(ctx, module.name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in {module.name for module in pkgutil.iter_modules(__path__)}:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), "command", None)

    def invoke(self, ctx: click.Context) -> Any:
        with ending_plainly():
            try:
                return super().invoke(ctx)
            finally:
                importlib.import_module("lt_harness.virtual.cache_guard").undo()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with ending_plainly():  # --help and --version print from here
            return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context) -> None:
    """Find 32-bit index overflow in GPU code and patch it, and count its memory, with no GPU.

    PyTorch, Triton, CuPy and CUDA code runs on a virtual GPU. Start with `audit` for a library's tests, `check` for one
    program, `ab` for what a change costs in memory, or `run` for operators in int32 and int64 builds.

    Exit status: 0 all is well; 1 a failure, finding or regression; 2 bad usage, input or environment,
    or an error in lt-harness; 3 something got no verdict.
    """
    if context.invoked_subcommand in _TAKE_DEFAULTS:
        from lt_harness.settings import project_defaults

        context.default_map = {context.invoked_subcommand: project_defaults(Path.cwd())}
