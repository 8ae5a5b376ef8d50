"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from whyred.settings import Settings, load_settings

Command = TypeVar("Command", bound=Callable[..., Any])


def option(flag: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    """A click option that also reads its variable: `--some-flag` reads `WHYRED_SOME_FLAG`."""
    variable = "WHYRED_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("envvar", variable)
    return click.option(flag, *names, show_envvar=True, **attributes)


def server_option(command: Command) -> Command:
    """Passes the command `server`, for one that needs the server's API."""
    return option(
        "--to",
        "server",
        envvar=["WHYRED_URL", "WHYRED_TO"],
        default="http://127.0.0.1:8470",
        show_default=True,
        metavar="URL",
        help="The server to ask. Its token comes from WHYRED_TOKEN.",
    )(command)


def _load(_context: click.Context, _option: click.Parameter, path: Path | None) -> Settings:
    return load_settings(path)


def settings_option(command: Command) -> Command:
    """Passes the command a validated `settings`."""
    return option(
        "--settings",
        type=click.Path(path_type=Path),
        callback=_load,
        metavar="FILE",
        help="The TOML settings file.",
    )(command)
