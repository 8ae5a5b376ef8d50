"""HTTP requests to `whyred serve`: posting events, and asking questions."""

import os
import ssl
import threading
import zlib
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from json import loads
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.parse import SplitResult, unquote, urlencode, urlsplit
from urllib.request import (
    HTTPHandler,
    OpenerDirector,
    Request,
    getproxies_environment,
    proxy_bypass,
)

from whyred.events import limits
from whyred.events.errors import NotFoundError, TooLargeError, UnavailableError, WhyredError
from whyred.retry import parse_retry_after
from whyred.runner.delivery.transport import BusyError, Rejected

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVENT_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
_GZIP = 31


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
        server = _parse_server(url)
        self._url = f"{server.scheme}://{server.netloc}{server.path.rstrip('/')}"
        self._timeout = timeout
        self._headers = {"User-Agent": "whyred", **_token_header(token)}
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
        self._opener.add_handler(_Handler(ssl.create_default_context() if uses_tls else None))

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


class _Handler(HTTPHandler):
    """Opens http and https URLs with the connection classes as they were on import.

    urllib's own handlers look them up for each request. A test that replaces them, as vcrpy does,
    would then record our requests and our token.
    """

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls

    def http_open(self, req: Request) -> HTTPResponse:
        return self.do_open(HTTPConnection, req)

    def https_open(self, req: Request) -> HTTPResponse:
        return self.do_open(HTTPSConnection, req, context=self._tls)

    https_request = HTTPHandler.http_request


class _Proxy(NamedTuple):
    """Takes the place of urllib's ProxyHandler.

    That drops a login that has no password, and reads `no_proxy` again for each request, when a
    test may have changed it.
    """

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


def _parse_server(url: str) -> SplitResult:
    """Check an http(s) URL. The error does not repeat it, since it may hold a password."""
    try:
        address = urlsplit(url)
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise WhyredError("the server's URL must look like http://HOST:PORT or https://HOST")
    if "@" in address.netloc or address.query:
        raise WhyredError("the server's URL takes no password or query: use WHYRED_TOKEN")
    return address


def _token_header(token: str | None) -> dict[str, str]:
    token = (os.environ.get("WHYRED_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise WhyredError("the token holds a character that an HTTP header cannot")
    return {"Authorization": f"Bearer {token}"} if token else {}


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
        body = zlib.compress(b"\n".join(lines) + b"\n", 1, _GZIP)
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
    match reply.fields.get("rejected"):
        case [{"reason": reason}, *others]:
            unlisted = reply.fields.get("more_rejected", 0)
            return Rejected(1 + len(others) + unlisted, str(reason))
    return Rejected()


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
    client = HttpClient(url, token, timeout)
    outcome: list[Reply | Exception] = []

    def ask() -> None:
        try:
            outcome.append(client.request(f"{path}?{urlencode(query)}" if query else path))
        except Exception as error:
            outcome.append(error)

    # A socket's timeout bounds neither a name lookup nor an answer that trickles.
    asking = threading.Thread(target=ask, name="whyred-question", daemon=True)
    asking.start()
    asking.join(timeout)
    reply = outcome[0] if outcome else TimeoutError(f"timed out after {timeout:.1f} s")
    if isinstance(reply, WhyredError) and not isinstance(reply, UnavailableError):
        raise reply
    if isinstance(reply, Exception):
        raise UnavailableError(f"no answer from {url}: {reply}")
    if reply.status == 200 and reply.fields:
        return reply.fields
    if reply.status == 404 and "error" in reply.fields:
        raise NotFoundError(str(reply.fields["error"]))
    if reply.status == 429 or reply.status >= 500:
        raise UnavailableError(f"{url} answered {reply.error_text}")
    if "error" not in reply.fields:
        raise WhyredError(f"{url} answered {reply.error_text}; is it a whyred server?")
    raise WhyredError(f"{url} answered {reply.error_text}")
