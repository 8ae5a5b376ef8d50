"""HTTP requests to `whyred serve`: posting events, and asking questions."""

from __future__ import annotations

import gzip
import ssl
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException
from json import dumps, loads
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.parse import SplitResult, unquote, urlencode, urlsplit
from urllib.request import (
    HTTPHandler,
    HTTPSHandler,
    OpenerDirector,
    Request,
    getproxies_environment,
    proxy_bypass,
)

from whyred.events import limits
from whyred.events.errors import NotFoundError, TooLargeError, UnavailableError, WhyredError
from whyred.retry import parse_retry_after
from whyred.runner.delivery.deadline import within
from whyred.runner.delivery.transport import BusyError, Rejected, checked_token, parse_server

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVENT_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}


class Reply(NamedTuple):
    status: int
    # Empty unless the body is a JSON object.
    fields: dict[str, Any]
    retry_after: str

    @property
    def error_text(self) -> str:
        reason = limits.shorten(str(self.fields.get("error", "")), 300)
        if self.status == 401 and "WHYRED_TOKEN" not in reason:
            reason = f"{reason or 'it needs a token'}; check WHYRED_TOKEN"
        return f"HTTP {self.status}: {reason}" if reason else f"HTTP {self.status}"


class HttpClient:
    """Makes requests to one server, each on a new connection.

    It follows no redirect, so the token goes to this server only. The token is `WHYRED_TOKEN`
    unless given. Raises WhyredError on a bad URL, token or proxy address.
    """

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        server = parse_server(url)
        self._url = f"{server.scheme}://{server.netloc}{server.path.rstrip('/')}"
        self._timeout = timeout
        self._headers = {"User-Agent": "whyred"}
        if token := checked_token(token):
            self._headers["Authorization"] = f"Bearer {token}"
        try:
            # In a tunnel, urllib would name the proxy here.
            self._headers["Host"] = server.netloc.encode("idna").decode()
            self._proxy = _find_proxy(server)
            for host in (server.netloc, self._proxy.host if self._proxy else ""):
                HTTPConnection(host)  # checks the address, and does not connect
        except (HTTPException, ValueError):
            raise WhyredError("the server's or the proxy's address is not valid") from None
        uses_tls = "https" in (server.scheme, self._proxy and self._proxy.scheme)
        # A bare opener has no handler for redirects, and returns every status as a response.
        self._opener = OpenerDirector()
        self._opener.add_handler(HTTPHandler())
        if uses_tls:
            self._opener.add_handler(HTTPSHandler(context=ssl.create_default_context()))

    def request(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """GET, or POST the body.

        Raises UnavailableError if no answer comes, and WhyredError if the proxy cannot be used.
        """
        request = Request(self._url + path, body, {**self._headers, **(headers or {})})
        if self._proxy:
            self._proxy.route(request)
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                fields = _json_object(response.read())
                return Reply(response.status, fields, response.getheader("Retry-After", ""))
        except (OSError, HTTPException, UnicodeError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            raise UnavailableError(limits.shorten(reason, 200)) from None


class _Proxy(NamedTuple):
    """Takes the place of urllib's ProxyHandler, which drops a login that has no password."""

    scheme: str
    host: str
    # USER:PASSWORD, or empty.
    login: str

    def route(self, request: Request) -> None:
        """Send the request through this proxy. Raises WhyredError if that is not safe."""
        # For an https server, urllib sends CONNECT and the login as plain HTTP to any proxy.
        if self.scheme not in ("http", "https") or self.scheme == request.type == "https":
            raise WhyredError(
                f"{request.type}_proxy starts with {self.scheme}://, which whyred cannot use for "
                f"an {request.type}:// server: give an http:// proxy, or add the server to no_proxy"
            )
        request.set_proxy(self.host, self.scheme)
        if self.login:
            encoded = b64encode(self.login.encode()).decode()
            request.add_header("Proxy-Authorization", f"Basic {encoded}")


def _find_proxy(server: SplitResult) -> _Proxy | None:
    """Return the proxy that the environment names for the server. Raises ValueError."""
    url = getproxies_environment().get(server.scheme)
    if not url or server.hostname in _LOOPBACK or proxy_bypass(server.netloc):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if not proxy.hostname:
        raise ValueError("the proxy has no host")
    host = f"[{proxy.hostname}]" if ":" in proxy.hostname else proxy.hostname
    port = proxy.port or (443 if proxy.scheme == "https" else 80)
    login = unquote(f"{proxy.username}:{proxy.password or ''}") if proxy.username else ""
    return _Proxy(proxy.scheme, f"{host}:{port}", login)


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


class HttpTransport:
    """The `Transport` for http(s) URLs."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._client = HttpClient(url, token, timeout)

    def send(self, lines: list[bytes]) -> Rejected:
        body = gzip.compress(b"\n".join(lines) + b"\n", 1)
        reply = self._client.request("/api/v1/events", body, _EVENT_HEADERS)
        if reply.status == 202:
            return _rejected(reply)
        # A proxy's own 400 says nothing about the events, which are then kept.
        if reply.status in (400, 422) and reply.fields.keys() & {"error", "rejected"}:
            return Rejected(len(lines), _rejected(reply).reason or reply.error_text)
        if reply.status == 413:
            raise TooLargeError(reply.error_text)
        if reply.status in (408, 429) or reply.status >= 500:
            raise BusyError(reply.error_text, parse_retry_after(reply.retry_after))
        raise WhyredError(reply.error_text)

    def close(self) -> None:
        """No connection outlives its request."""


def _rejected(reply: Reply) -> Rejected:
    listed = reply.fields.get("rejected")
    if not (listed and isinstance(listed, list) and isinstance(listed[0], dict)):
        return Rejected()
    unlisted = reply.fields.get("more_rejected", 0)
    return Rejected(len(listed) + unlisted, str(listed[0].get("reason", "")))


def get_json(
    url: str,
    path: str,
    query: Mapping[str, str] | None = None,
    *,
    token: str | None = None,
    timeout: float = 10.0,
) -> dict[str, Any]:
    """Ask the server at `url`, and take at most `timeout` seconds in all.

    The token is `WHYRED_TOKEN` unless given. Raises NotFoundError on 404, UnavailableError where
    asking again may help, and WhyredError otherwise.
    """
    return _exchange(url, f"{path}?{urlencode(query)}" if query else path, None, token, timeout)


def post_json(url: str, path: str, fields: Mapping[str, object], timeout: float) -> dict[str, Any]:
    """Like `get_json`, with a JSON body."""
    return _exchange(url, path, dumps(fields).encode(), None, timeout)


def _exchange(
    url: str, target: str, body: bytes | None, token: str | None, timeout: float
) -> dict[str, Any]:
    client = HttpClient(url, token, timeout)
    headers = {"Content-Type": "application/json"} if body else {}
    try:
        # A socket's timeout bounds neither a name lookup nor an answer that trickles.
        reply = within(timeout, lambda: client.request(target, body, headers))
    except (UnavailableError, TimeoutError) as error:
        raise UnavailableError(f"no answer from {url}: {error}") from None
    if reply.status == 200 and reply.fields:
        return reply.fields
    if reply.status == 404 and "error" in reply.fields:
        raise NotFoundError(str(reply.fields["error"]))
    if reply.status == 429 or reply.status >= 500:
        raise UnavailableError(f"{url} answered {reply.error_text}")
    if "error" not in reply.fields:
        raise WhyredError(f"{url} answered {reply.error_text}; is it a whyred server?")
    raise WhyredError(f"{url} answered {reply.error_text}")
