"""HTTP requests to `whyred serve`."""

import os
import threading
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

import orjson

from whyred.events import limits
from whyred.events.errors import NotFoundError, UnavailableError, WhyredError


class Reply(NamedTuple):
    status: int
    # Empty unless the body is a JSON object.
    fields: dict[str, Any]
    retry_after: str

    @property
    def complaint(self) -> str:
        reason = limits.shorten(str(self.fields.get("error", "")), 300)
        if self.status == 401 and "WHYRED_TOKEN" not in reason:
            reason = f"{reason or 'it needs a token'}; check WHYRED_TOKEN"
        return f"HTTP {self.status}: {reason}" if reason else f"HTTP {self.status}"


def parse_address(url: str) -> SplitResult:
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


class Connection:
    """One kept-alive connection. It follows no redirect, so the token goes to this server only."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._address = parse_address(url)
        self._timeout = timeout
        self._headers = {"User-Agent": "whyred"}
        token = (os.environ.get("WHYRED_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise WhyredError("the token holds a character that an HTTP header cannot")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._prefix = self._address.path.rstrip("/")
        self._http = self._connect()

    def request(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """GET, or POST the body. Raises UnavailableError if no answer comes."""
        try:
            try:
                reused = self._http.sock is not None
                return self._exchange(path, body, headers or {})
            except ConnectionError:
                # The server may have closed an idle connection. All our requests can be repeated.
                if not reused:
                    raise
                self.close()
                return self._exchange(path, body, headers or {})
        except (OSError, HTTPException, UnicodeError) as error:
            self.close()
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise UnavailableError(limits.shorten(reason, 200)) from None

    def close(self) -> None:
        self._http.close()

    def _exchange(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        method = "GET" if body is None else "POST"
        self._http.request(method, self._prefix + path, body, {**self._headers, **headers})
        response = self._http.getresponse()
        try:
            fields = orjson.loads(response.read())
        except orjson.JSONDecodeError:
            fields = None
        retry_after = response.getheader("Retry-After", "")
        return Reply(response.status, fields if isinstance(fields, dict) else {}, retry_after)

    def _connect(self) -> HTTPConnection:
        address, proxy = self._address, _proxy_for(self._address)
        kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
        try:
            if proxy is None:
                return kind(address.netloc, timeout=self._timeout)
            http = kind(proxy.hostname or "", proxy.port or 80, timeout=self._timeout)
        except (HTTPException, ValueError):
            raise WhyredError("the server's or the proxy's address is not valid") from None
        login = {}
        if proxy.username:
            secret = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
            login["Proxy-Authorization"] = f"Basic {b64encode(secret).decode()}"
        if address.scheme == "https":
            http.set_tunnel(address.netloc, headers=login)
        else:
            self._prefix = f"http://{address.netloc}{self._prefix}"
            self._headers |= login
        return http


def _proxy_for(address: SplitResult) -> SplitResult | None:
    name = f"{address.scheme}_proxy"
    proxy = os.environ.get(name) or os.environ.get(name.upper())
    if not proxy or address.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    # Slow to import, and few jobs need it.
    from urllib.request import proxy_bypass

    if proxy_bypass(address.netloc):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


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
    connection = Connection(url, token, timeout)
    outcome: list[Reply | Exception] = []

    def ask() -> None:
        try:
            outcome.append(connection.request(f"{path}?{urlencode(query)}" if query else path))
        except Exception as error:
            outcome.append(error)
        finally:
            connection.close()

    # A socket's timeout bounds neither a name lookup nor an answer that trickles.
    asking = threading.Thread(target=ask, name="whyred-question", daemon=True)
    asking.start()
    asking.join(timeout)
    reply = outcome[0] if outcome else TimeoutError(f"timed out after {timeout:.1f} s")
    if isinstance(reply, Exception):
        raise UnavailableError(f"no answer from {url}: {reply}")
    if reply.status == 200 and reply.fields:
        return reply.fields
    if reply.status == 404 and "error" in reply.fields:
        raise NotFoundError(str(reply.fields["error"]))
    if reply.status == 429 or reply.status >= 500:
        raise UnavailableError(f"{url} answered {reply.complaint}")
    if "error" not in reply.fields:
        raise WhyredError(f"{url} answered {reply.complaint}; is it a whyred server?")
    raise WhyredError(f"{url} answered {reply.complaint}")
