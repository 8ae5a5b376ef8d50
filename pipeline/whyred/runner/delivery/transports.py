"""Ways to a server: HTTP to the gateway, or straight to Kafka."""

import zlib
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Protocol

from whyred.events.errors import TooLargeError, UnavailableError, WhyredError
from whyred.runner import clock
from whyred.runner.delivery.http import Connection, Reply

_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
_GZIP = 31


class BusyError(UnavailableError):
    """The server answered, and asks to be left alone for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Rejected(NamedTuple):
    """The lines of a batch that the server will never take, and the reason for the first."""

    lines: int = 0
    reason: str = ""


class Transport(Protocol):
    def send(self, lines: list[bytes]) -> Rejected:
        """Return once each line is either durable or rejected.

        Raises TooLargeError if a smaller batch may pass, UnavailableError if a later try may, and
        WhyredError if only another URL or token will.
        """

    def close(self) -> None: ...


def is_kafka(url: str) -> bool:
    return url.startswith("kafka://")


def open_transport(url: str, token: str | None, timeout: float) -> Transport:
    """Checks the URL, and connects only when there is something to send."""
    if is_kafka(url):
        from whyred.runner.delivery.kafka import KafkaTransport

        return KafkaTransport(url, timeout)
    return HttpTransport(url, token, timeout)


class HttpTransport:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._connection = Connection(url, token, timeout)

    def send(self, lines: list[bytes]) -> Rejected:
        body = zlib.compress(b"\n".join(lines) + b"\n", 1, _GZIP)
        reply = self._connection.request("/api/v1/events", body, _HEADERS)
        if reply.status == 202:
            return _rejected(reply)
        # A proxy's own 400 says nothing about the events, which are then kept.
        if reply.status in (400, 422) and reply.fields.keys() & {"error", "rejected"}:
            return Rejected(len(lines), _rejected(reply).reason or reply.complaint)
        if reply.status == 413:
            raise TooLargeError(reply.complaint)
        if reply.status in (408, 429) or reply.status >= 500:
            raise BusyError(reply.complaint, _seconds(reply.retry_after))
        raise WhyredError(reply.complaint)

    def close(self) -> None:
        self._connection.close()


def _rejected(reply: Reply) -> Rejected:
    match reply.fields.get("rejected"):
        case [{"reason": reason}, *others]:
            unlisted = reply.fields.get("more_rejected", 0)
            return Rejected(1 + len(others) + unlisted, str(reason))
    return Rejected()


def _seconds(retry_after: str) -> float:
    """`Retry-After` is a number of seconds or a date."""
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        moment = parsedate_to_datetime(retry_after)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - clock.now()
    except ValueError:
        return 0
