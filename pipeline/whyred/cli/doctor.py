"""`whyred doctor`."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from whyred.cli.delivery import spool_option, to_option, wait_option
from whyred.events.errors import WhyredError
from whyred.events.text import printable
from whyred.printing.wording import counted
from whyred.runner.context import devices
from whyred.runner.context.job import VARIABLES, Context, detect_context
from whyred.runner.context.ranks import Rank, detect_rank
from whyred.runner.delivery.http import get_json
from whyred.runner.delivery.spool import Spool, count_waiting
from whyred.runner.delivery.transport import is_kafka, open_transport

_WAIT_SECONDS = 10


@click.command()
@to_option()
@spool_option
@wait_option(_WAIT_SECONDS)
def command(server: str | None, spool: Path | None, wait: float | None) -> None:
    """Show what a job here would report, and whether the server takes our token.

    Exits with 1 if results could not be kept or delivered.
    """
    rank = detect_rank()
    context = detect_context().of_tests(rank)
    _show_context(context, rank)
    checks: dict[str, Callable[[], str]] = {
        "spool": lambda: _check_spool(Spool(spool)),
        "server": lambda: _check_server(server, context.project, wait or _WAIT_SECONDS),
    }
    healthy = True
    for name, check in checks.items():
        try:
            _show(name, f"ok: {check()}")
        except WhyredError as error:
            _show(name, f"FAILED: {error}")
            healthy = False
    raise SystemExit(0 if healthy else 1)


def _show(name: str, text: str) -> None:
    click.echo(printable(f"{name:<9} {text}"))


def _show_context(context: Context, rank: Rank | None) -> None:
    _show("ci", context.ci or "none found")
    for field, variable in VARIABLES.items():
        unknown = "- (a new one for each session)" if field == "run" else "-"
        source = f" (from {variable})" if os.environ.get(variable) else ""
        _show(field, (getattr(context, field) or unknown) + source)
    if rank:
        _show("rank", f"{rank.number} of {rank.size}")
    names = [name for name in devices.VARIABLES if name in os.environ]
    source = " ".join(f"{name}={os.environ[name]}" for name in names)
    cards = ",".join(devices.visible_devices(os.environ, rank)) or "-"
    _show("devices", f"{cards} (from {source})" if source else cards)


def _check_spool(spool: Spool) -> str:
    try:
        spool.new_journal("").remove()
    except OSError as error:
        raise WhyredError(f"cannot write to {spool.folder}: {error.strerror}") from None
    waiting: Counter[str] = Counter()
    for folder, url in spool.journals():
        waiting[url] += count_waiting(folder)
    held = [f"{counted(count, 'event')} for {url}" for url, count in waiting.items()]
    return f"{spool.folder} holds {', '.join(held) or 'nothing'}"


def _check_server(url: str | None, project: str, timeout: float) -> str:
    if not url:
        raise WhyredError("give --to URL or set WHYRED_URL")
    if is_kafka(url):
        with closing(open_transport(url, None, timeout)) as transport:
            transport.send([])
        return f"{url} has the results topic"
    access = get_json(url, "/api/v1/access", timeout=timeout)
    if access.get("open"):
        return f"{url} needs no token"
    scopes, projects = access.get("scope", []), access.get("projects", [])
    rights = f"may {' and '.join(scopes) or 'do nothing'} in {', '.join(projects) or 'no project'}"
    if not ({"write", "write-changes"} & set(scopes) and {project, "*"} & set(projects)):
        raise WhyredError(f"the token cannot write to {project}: it {rights}")
    return f"{url} takes the token, which {rights}"
