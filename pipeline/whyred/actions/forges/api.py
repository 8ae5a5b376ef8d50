"""Calling a forge's REST API, with a token that goes to no other host.

gidgethub does the paging and the conditional requests. Gitea and GitLab page by the same `Link`
header, so it serves for them too: gidgetlab is a port of it, and their other clients block or are
generated for one release.
"""

import asyncio
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from whyred.actions.actor import ActionError
from whyred.actions.forges.errors import WAIT_WHEN_DOWN, refusal
from whyred.actions.forges.tokens import TokenReader
from whyred.events.errors import WhyredError

try:
    from gidgethub import GitHubException
    from gidgethub.abc import GitHubAPI
except ImportError:
    raise WhyredError("a forge needs its extra: run `pip install '.[forges]'` in a clone") from None

_PAGE_SIZE = 100
_REPLIES_KEPT = 2000
_REDIRECTS = 5
_LONGEST_ERROR = 1 << 16
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10)
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)


class ForgeApi:
    """Paths start with `/`, and are quoted by the caller. Replies are shared: do not change them.

    Each method raises ActionError, or ForgeRefusalError if there was an answer. None tries again.
    With `keeps_replies`, a repeated GET is conditional, which GitHub does not count if it is a hit.
    """

    def __init__(self, api_url: str, token: TokenReader, *, keeps_replies: bool = True) -> None:
        self._base = api_url.rstrip("/")
        self._http = _ForgeHttp(self._base, token, _Replies() if keeps_replies else None)

    async def get(self, path: str, **query: str | int) -> Any:
        async with self._reading(path):
            return await self._http.getitem(self._url(path, query))

    async def each(
        self, path: str, key: str = "items", /, **query: str | int
    ) -> AsyncIterator[Any]:
        """Yield the items of every page. `key` names the list, where a page is an object."""
        if "limit" not in query:
            query = {"per_page": _PAGE_SIZE, **query}
        async with self._reading(path):
            async for item in self._http.getiter(self._url(path, query), iterable_key=key):
                yield item

    async def write(self, method: str, path: str, data: Mapping[str, Any] | None = None) -> Any:
        """POST, PATCH, PUT or DELETE."""
        send = getattr(self._http, method.lower())
        async with self._reading(path):
            return await send(self._url(path, {}), data=b"" if data is None else data)

    async def download(self, path: str, **query: str | int) -> AsyncIterator[bytes]:
        """Yield a file's bytes. A redirect to another host is followed without the token."""
        url = self._url(path, query)
        async with self._http.open("GET", url, {}, is_download=True) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def close(self) -> None:
        await self._http.close()

    def _url(self, path: str, query: Mapping[str, str | int]) -> str:
        return f"{self._base}{path}?{urlencode(query)}".removesuffix("?")

    @asynccontextmanager
    async def _reading(self, path: str) -> AsyncIterator[None]:
        try:
            yield
        except (GitHubException, ValueError, LookupError):
            raise ActionError(f"the reply to {self._base}{path} is not the API's") from None


class _Replies(dict[str, Any]):
    """The newest replies, by address, as gidgethub keeps them."""

    def __setitem__(self, url: str, entry: Any) -> None:
        _, _, data, next_page = entry
        self.pop(url, None)
        # A full last page keeps its ETag when another page appears after it.
        if next_page or not (isinstance(data, list) and len(data) >= _PAGE_SIZE):
            super().__setitem__(url, entry)
        if len(self) > _REPLIES_KEPT:
            del self[next(iter(self))]


class _ForgeHttp(GitHubAPI):
    def __init__(self, base: str, token: TokenReader, replies: _Replies | None) -> None:
        super().__init__("whyred", base_url=base, cache=replies)
        self._origin, self._token = URL(base).origin(), token
        self._session: aiohttp.ClientSession | None = None

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        async with self.open(method, url, headers, body) as response:
            # Not Last-Modified, which misses a second change within one second.
            kept = {
                n: response.headers[n] for n in ("content-type", "etag") if n in response.headers
            }
            if link := response.links.get("next"):
                kept["link"] = f'<{self._next_page(response.url, URL(link["url"]))}>; rel="next"'
            if response.status not in (204, 304) and "json" not in response.content_type:
                raise ValueError("not JSON")
            return response.status, kept, await response.read()

    def _next_page(self, page: URL, link: URL) -> URL:
        """A forge behind a proxy links to its public name, which is not to get the token."""
        return link if link.origin() == self._origin else page.with_query(link.query)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        address: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        is_download: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url, token = URL(address, encoded=True), await asyncio.to_thread(self._token)
        call = f"{method} {url.with_query(None)}"
        self._session = self._session or aiohttp.ClientSession(
            headers={"User-Agent": "whyred"}, cookie_jar=aiohttp.DummyCookieJar()
        )
        try:
            for _ in range(_REDIRECTS):
                login = {"Authorization": f"Bearer {token}"} if url.origin() == self._origin else {}
                if not (login or is_download):
                    raise ActionError(f"{call} was redirected to {url.origin()}; check `url`")
                async with self._session.request(
                    method,
                    url,
                    headers={**headers, **login},
                    data=body or None,
                    allow_redirects=False,
                    proxy=await asyncio.to_thread(_proxy_for, url),
                    timeout=_DOWNLOAD_TIMEOUT if is_download else _CALL_TIMEOUT,
                ) as response:
                    if response.status >= 400:
                        start = await response.content.read(_LONGEST_ERROR)
                        said = start.decode(errors="replace").replace(token, "***")
                        raise refusal(call, response.status, response.headers, said)
                    if response.status < 300 or response.status == 304:
                        yield response
                        return
                    url = url.join(URL(response.headers.get("location", ""), encoded=True))
        except (aiohttp.ClientError, TimeoutError) as error:
            # Other errors' texts can hold headers or a signed address.
            is_plain = isinstance(error, aiohttp.ClientConnectorError)
            cause = str(error) if is_plain else type(error).__name__
            raise ActionError(f"{call} got no answer: {cause}", WAIT_WHEN_DOWN) from None
        raise ActionError(f"{call} was redirected {_REDIRECTS} times")


def _proxy_for(url: URL) -> str | None:
    """aiohttp's own way to read the proxy variables would also send passwords from .netrc."""
    proxy = urllib.request.getproxies().get(url.scheme)
    return None if not proxy or urllib.request.proxy_bypass(url.host or "") else proxy
