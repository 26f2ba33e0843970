"""Lets a command that works on suites take a program after `--` instead."""

import click

from lt_harness.errors import UsageError

_ONLY_FOR_SUITES = {
    "targets",
    "suites",
    "expression",
    "names",
    "devices",
    "builds",
    "repeat",
    "timeout",
    "shipped",
    "jobs",
    "scheduler",
}

virtual_option = click.option("--virtual", is_flag=True, help="Run COMMAND on the virtual GPU, as `profile` does.")


def split_at_program(args: list[str]) -> tuple[list[str], list[str]]:
    """Returns the words before the first `--`, and those after it."""
    end = args.index("--") if "--" in args else len(args)
    return args[:end], args[end + 1 :]


class SuitesOrProgram(click.Command):
    """Keeps what follows `--` apart, as the parameter `program`, and refuses the options that do not go with it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, program = split_at_program(args)
        has_separator = len(own) < len(args)
        rest = super().parse_args(ctx, own)
        if not program and (ctx.params["virtual"] or has_separator):
            raise UsageError("name the program after --, as in: --virtual -- pytest tests/")
        for parameter in self.params if program else ():
            name = parameter.name or ""
            is_typed = ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
            if name in _ONLY_FOR_SUITES and is_typed and ctx.params[name] != ():
                what = parameter.opts[0] if isinstance(parameter, click.Option) else repr(ctx.params[name][0])
                raise UsageError(f"{what} is for suites, and cannot go with a command; leave out one or the other")
        ctx.params["program"] = program
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]
