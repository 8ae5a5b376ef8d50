"""The interface that the HTTP and Kafka transports share, and choosing one by URL."""

from typing import NamedTuple, Protocol

from whyred.events.errors import UnavailableError


class BusyError(UnavailableError):
    """The server answered that it cannot take the request now, and asks for a wait of `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def retry_after(error: UnavailableError) -> float | None:
    """Return the wait that the server asked for, or None if it did not answer."""
    return error.seconds if isinstance(error, BusyError) else None


class Rejected(NamedTuple):
    """How many lines the server will never take, and the reason for the first."""

    lines: int = 0
    reason: str = ""


class Transport(Protocol):
    def send(self, lines: list[bytes]) -> Rejected:
        """Return once each line is either durable or rejected.

        Raises TooLargeError if a smaller batch may pass, UnavailableError if a later try may, and
        WhyredError if only another URL, token or proxy will.
        """

    def close(self) -> None: ...


def is_kafka(url: str) -> bool:
    return url.startswith("kafka://")


def open_transport(url: str, token: str | None, timeout: float) -> Transport:
    """Check the URL and return its transport, which connects only when it has something to send."""
    if is_kafka(url):
        from whyred.runner.delivery.kafka import KafkaTransport

        return KafkaTransport(url, timeout)
    from whyred.runner.delivery.http import HttpTransport

    return HttpTransport(url, token, timeout)
