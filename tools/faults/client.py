"""Talking to a server that may be down."""

import http.client
import json
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from tools.faults import BrokenPromiseError
from tools.stack.network import open_url

NO_ANSWER = 0
TIMEOUT = 300
Json = dict[str, Any]
T = TypeVar("T")


class Answer(NamedTuple):
    status: int
    body: bytes

    @property
    def temporary(self) -> bool:
        return self.status in (NO_ANSWER, 429, 503)


def request(url: str, body: bytes | None = None, timeout: float = 45) -> Answer:
    headers = {"Content-Type": "application/x-ndjson"} if body else {}
    try:
        try:
            with open_url(urllib.request.Request(url, body, headers), timeout=timeout) as response:
                return Answer(response.status, response.read())
        except urllib.error.HTTPError as refusal:
            return Answer(refusal.code, refusal.read())
    except (OSError, http.client.HTTPException):
        return Answer(NO_ANSWER, b"")


def eventually(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise BrokenPromiseError(f"waited {timeout:g} s for {what}")
        time.sleep(0.1)
    return value


class Api:
    def __init__(self, url: str) -> None:
        self.url = url

    def post(self, lines: list[bytes]) -> Answer:
        return request(f"{self.url}/api/v1/events", b"\n".join(lines))

    def try_get(self, route: str, timeout: float = 45, **query: object) -> Json | None:
        """None while the server cannot answer."""
        answer = request(f"{self.url}/api/v1/{route}?{urlencode(query)}", timeout=timeout)
        if answer.temporary:
            return None
        if answer.status != 200:
            raise BrokenPromiseError(f"GET {route} gave {answer.status}: {answer.body[:300]!r}")
        parsed: Json = json.loads(answer.body)
        return parsed

    def get(self, route: str, **query: Any) -> Json:
        return eventually(lambda: self.try_get(route, **query), f"an answer to GET {route}")

    def listing(self, route: str, project: str) -> Iterator[Json]:
        """Every entry of a paged list."""
        offset = 0
        while offset is not None:
            page = self.get(route, project=project, limit=1000, offset=offset)
            yield from page[route]
            offset = page["next_offset"]
