import click


@click.command("info", short_help="List builds, devices and versions.")
def command() -> None:
    """List builds, devices and versions, and why anything is unavailable."""
    from lt_harness.pipelines.info import describe_installation

    for heading, rows in describe_installation().items():
        click.secho(heading, bold=True)
        for name, text in rows.items():
            click.echo(f"  {name:<14} {text}")
