"""The commands that send a first result, ready to paste for whoever is looking."""

import json
from shlex import quote
from typing import NamedTuple

from aiohttp import web

from whyred.web.access import caller_of
from whyred.web.pipeline import SETTINGS

_FIRST_PROJECT = "first"


class Welcome(NamedTuple):
    project: str
    needs_token: bool
    may_write: bool
    exports: list[str]
    by_hand: str


def welcome(request: web.Request, project: str) -> Welcome:
    settings, caller = request.app[SETTINGS], caller_of(request)
    # Runners would otherwise send to their repository's name, which a token may not cover.
    own = [name for token in caller.tokens for name in token.projects if name != "*"]
    writable = [name for name in own if caller.may("write", name)]
    chosen = project or next(iter(writable + own), "")
    server = settings.alerting.url.rstrip("/") or f"{request.scheme}://{request.host}"
    exports = [f"export WHYRED_URL={quote(server)}"]
    if chosen:
        exports.append(f"export WHYRED_PROJECT={quote(chosen)}")
    project = chosen or _FIRST_PROJECT
    fields = {"project": project, "run": "1", "test": "test_add", "host": "gpu-01"}
    start = json.dumps(fields | {"outcome": "pass"}).removesuffix("}") + ', "time": '
    login = ' -H "Authorization: Bearer $WHYRED_TOKEN"' if settings.tokens else ""
    return Welcome(
        project=project,
        needs_token=bool(settings.tokens),
        may_write=caller.may("write", project),
        exports=exports,
        by_hand=f"curl {quote(server + '/api/v1/events')}{login} \\\n"
        f'  --data-binary {quote(start)}"$(date +%s)}}"',
    )
