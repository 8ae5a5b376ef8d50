"""Tokens: who is calling, and what they may read and write."""

import hashlib
import hmac
import os
from base64 import b64decode
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from whyred.events.errors import ForbiddenError, InvalidEventError, WhyredError
from whyred.events.limits import NAME, shorten
from whyred.events.model import UNTRUSTED, Event, JobStatus, Reset, Result
from whyred.events.wire import Decoded, encode_event
from whyred.settings import Settings
from whyred.settings.history import History
from whyred.settings.server import Scope, Token
from whyred.web.pipeline import PIPELINE
from whyred.web.refusals import ErrorReply
from whyred.web.replies import json_reply
from whyred.web.serving import is_loopback

SHORTEST_SECRET = 16
# Recent releases of aiohttp warn of plain keys, and older ones have no other.
_CALLER: Any = getattr(web, "RequestKey", str)("caller")
WEBHOOK_PATH = "/api/v1/github/webhook"
RUNBOOK_PATH = "/runbook"
# The webhook checks a signature instead, and the runbook is the same public text everywhere.
_OPEN_PATHS = ("/healthz", "/readyz", WEBHOOK_PATH, RUNBOOK_PATH)
_SENDING_PATHS = ("/api/v1/events", "/api/v1/reports", "/v1/traces")
_FORM_PATH = "/overrule"
_ANYONE = Token(
    scope=("read", "write", "overrule", "purge"), projects=("*",), secret="none is needed"
)


@dataclass(frozen=True)
class Caller:
    """The entries of the settings file that the caller's secret matches, and a browser's name."""

    tokens: tuple[Token, ...]
    login: str = ""

    def token_for(self, scope: Scope, project: str) -> Token | None:
        fitting = (each for each in self.tokens if each.allows(scope) and each.covers(project))
        return next(fitting, None)

    def may(self, scope: Scope, project: str) -> bool:
        return self.token_for(scope, project) is not None

    def has(self, scope: Scope) -> bool:
        return any(token.allows(scope) for token in self.tokens)


def caller_of(request: web.Request) -> Caller:
    caller: Caller = request[_CALLER]
    return caller


def require_read(request: web.Request, project: str) -> None:
    if not caller_of(request).may("read", project):
        raise ForbiddenError(f"this token may not read the project {project!r}")


def readable_projects(request: web.Request) -> list[str]:
    caller = caller_of(request)
    return [name for name in request.app[PIPELINE].projects() if caller.may("read", name)]


def check_writes(request: web.Request, decoded: Decoded, history: History, now: float) -> Decoded:
    """Return the events as they are to be kept. Raises ForbiddenError if any one may not be.

    What a `write-changes` token sends is marked as untrusted, and dated no later than `now`.
    """
    caller = caller_of(request)
    if caller.may("write", "*"):
        return decoded
    trusted: set[str] = set()
    too_large: dict[int, str] = {}
    for index, event in enumerate(decoded.events):
        if event.project in trusted:
            continue
        if caller.may("write", event.project):
            trusted.add(event.project)
        elif not caller.may("write-changes", event.project):
            raise ForbiddenError(f"this token may not write to the project {event.project!r}")
        elif isinstance(event, Reset | JobStatus) or _touches_mainline(event, history):
            raise ForbiddenError("this token may write only the results of changes")
        else:
            event.run = shorten(UNTRUSTED + event.run.removeprefix(UNTRUSTED), NAME)
            event.time = min(event.time, now)
            try:
                decoded.lines[index] = encode_event(event)
            except InvalidEventError as error:
                too_large[index] = str(error)
    return decoded.refusing(too_large) if too_large else decoded


def _touches_mainline(event: Event, history: History) -> bool:
    if not isinstance(event, Result):
        return False
    return not event.change and history.is_mainline(event.project, event.branch)


def secret_of(token: Token) -> str:
    place, secret = "tokens.secret", token.secret
    if token.secret_env:
        place, secret = (
            f"the variable {token.secret_env}",
            os.environ.get(token.secret_env, "").strip(),
        )
    elif token.secret_file:
        place, secret = f"the file {token.secret_file}", _read_once(token.secret_file)
    if len(secret) < SHORTEST_SECRET:
        raise WhyredError(f"{place} must hold a token of {SHORTEST_SECRET} characters or more")
    return secret


@cache  # a server must go on sending its workers the token that they read when they started
def _read_once(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise WhyredError(f"cannot read a token from {path}: {error.strerror}") from None


def read_secret(settings: Settings, project: str) -> str | None:
    """Return a token with which the server can ask a worker about the project."""
    for token in settings.tokens:
        if "read" in token.scopes and token.covers(project):
            return secret_of(token)
    return None


def access_middleware(settings: Settings, insecure: bool = False) -> Middleware:
    """Refuse unknown tokens, and attach the caller to each request. Handlers check the project."""
    known = [(_digest(secret_of(token)), token) for token in settings.tokens]

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_PATHS:
            return await handler(request)
        login, secret = _credentials(request)
        offered = _digest(secret)
        matches = tuple(token for digest, token in known if hmac.compare_digest(digest, offered))
        if known and not matches:
            return json_reply(
                ErrorReply("the token is missing or wrong: set WHYRED_TOKEN"),
                status=401,
                headers={"WWW-Authenticate": 'Basic realm="whyred", charset="UTF-8"'},
            )
        _refuse_other_sites(request, settings.alerting.url, check_host=not known and not insecure)
        caller = request[_CALLER] = Caller(matches or (_ANYONE,), shorten(login, NAME))
        _check_route(request, caller)
        return await handler(request)

    return check_access


def _check_route(request: web.Request, caller: Caller) -> None:
    if request.path == "/metrics":
        if not caller.may("read", "*"):
            raise ForbiddenError("/metrics needs a token that may read every project")
    elif request.path.startswith(("/api/", "/v1/")) and request.method == "POST":
        # The other routes overrule, and each checks a scope of its own.
        if request.path in _SENDING_PATHS and not (
            caller.has("write") or caller.has("write-changes")
        ):
            raise ForbiddenError("this token may not write")
    elif request.path != "/api/v1/access" and not caller.has("read"):
        raise ForbiddenError("this token may not read")


def _refuse_other_sites(request: web.Request, own_url: str, check_host: bool) -> None:
    """Refuse what another site's page could send through a user's browser.

    A browser can reach loopback, and resends a login whichever site makes the request.
    """
    if request.method == "POST" and request.path == _FORM_PATH:
        if not _is_from_our_page(request, own_url):
            raise ForbiddenError("this form must be sent from whyred's own page")
    elif request.method == "POST" and "Origin" in request.headers:
        raise ForbiddenError("web pages may not write here")
    if check_host and not is_loopback(request.url.host or ""):
        raise ForbiddenError(
            "with no tokens set, only loopback names are served: set tokens or pass --insecure"
        )


def _is_from_our_page(request: web.Request, own_url: str) -> bool:
    """Browsers say so over TLS and on loopback. Elsewhere they only name the page's origin."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    origin = request.headers.get("Origin", "").partition("://")[2]
    return bool(origin) and origin in (request.host, urlsplit(own_url).netloc)


def _credentials(request: web.Request) -> tuple[str, str]:
    """Return the name and the password that a browser sends, or no name and the bearer token."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return "", value.strip()
    try:
        login, _, password = b64decode(value).decode().partition(":")
    except ValueError:
        return "", ""
    return login.strip(), password


def _digest(secret: str) -> bytes:
    """Hash a secret, so that the time taken to compare it does not reveal its length."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
