"""The `whyred` command. Each subcommand's module loads only when it is asked for."""

import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from whyred.events.errors import WhyredError
from whyred.events.text import printable

# Each is the attribute `command` of the module of that name in this package.
COMMANDS = (
    "demo",
    "report",
    "convert",
    "send",
    "import",
    "run",
    "flush",
    "doctor",
    "why",
    "findings",
    "export",
    "quarantine",
    "mute",
    "correct",
    "reset",
    "overrules",
    "undo",
    "purge",
    "actions",
    "serve",
    "worker",
    "rebuild",
    "dead-letters",
    "configs",
)


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows click expands patterns, as a shell would. That makes files of `--reports GLOB`,
        # and the second of them the command.
        options.setdefault("windows_expand_args", sys.argv[1:2] != ["run"])
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name)
        command: click.Command = import_module(f"{__name__}.{module}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WhyredError as error:
            click.echo(f"whyred: {printable(str(error))}", err=True)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="whyred", prog_name="whyred")
def main() -> None:
    """Say why CI is red: the test, the host, one card, or your change."""
