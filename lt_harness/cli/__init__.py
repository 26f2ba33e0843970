"""The command line. Each module here that has a `command` is one, and imports the rest only when it runs."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

from lt_harness import __version__
from lt_harness.errors import Exit, UsageError

_INTERRUPTED = 130
_TAKE_DEFAULTS = ("run", "plan", "ab", "compare", "baseline")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if self.get_command(ctx, module.name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in {module.name for module in pkgutil.iter_modules(__path__)}:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), "command", None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(Exit.USAGE)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context) -> None:
    """Test CUDA operators in int32 and int64 builds, past 2^32 elements, with or without a GPU.

    Exit status: 0 all is well; 1 a failure, finding or regression; 2 bad usage, input or environment;
    3 something got no verdict.
    """
    if context.invoked_subcommand in _TAKE_DEFAULTS:
        from lt_harness.settings import project_defaults

        context.default_map = {context.invoked_subcommand: project_defaults(Path.cwd())}
