"""`whyred configs`."""

import re
from pathlib import Path

import click

from whyred.cli.options import option
from whyred.events.errors import WhyredError
from whyred.shipped import shipped_files

# In a rule, all that comes before the anchor.
_RUNBOOK_LINK = re.compile(rb"(?<=runbook_url: ').*(?=#\w+')")


def _link(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r'https?://[^\s#"{}]+', url):
        raise click.BadParameter("give an http(s) URL with no spaces and no #fragment")
    return url


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@option(
    "--runbook-url",
    metavar="URL",
    callback=_link,
    help="Where you publish docs/runbook.md, for alerts to link to.  [default: whyred's own page]",
)
@option("--force", is_flag=True, help="Replace files that differ.")
def command(folder: Path, runbook_url: str | None, force: bool) -> None:
    """Write the Prometheus, Alertmanager and Grafana files, and the runbook, into DIR."""
    try:
        files = {
            folder / name: _linked(path.read_bytes(), runbook_url)
            for name, path in shipped_files().items()
        }
        if not force:
            _refuse_to_replace(files)
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
            click.echo(path)
    except OSError as error:
        raise WhyredError(f"{error.filename or folder}: {error.strerror}") from None


def _linked(text: bytes, url: str | None) -> bytes:
    if url is None:
        return text
    in_quotes = url.replace("'", "''").encode()
    return _RUNBOOK_LINK.sub(lambda _: in_quotes, text)


def _refuse_to_replace(files: dict[Path, bytes]) -> None:
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text:
            raise WhyredError(
                f"{path} is there and differs, so nothing was written: "
                "pass --force, or choose another folder"
            )
