"""Free ports on loopback, and ways to ask whether something answers on one."""

import fcntl
import http.client
import os
import random
import socket
import tempfile
import urllib.request
from functools import cache
from pathlib import Path

LOOPBACK = "127.0.0.1"

# Below the ports that the kernel gives to outgoing connections, so that none of those
# takes a server's port before it starts, or while it restarts.
_PORTS = range(15000, 32000)
_handed_out: set[int] = set()

# Loopback is never behind the proxy that the environment may name.
open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def free_port(preferred: int | None = None) -> int:
    """A port that nothing listens on, and that no living process has been given before.

    So it stays free for a server that starts later or restarts, though tests run in parallel.
    """
    port = preferred or random.SystemRandom().choice(_PORTS)
    while port in _handed_out or not _can_bind(port) or not _reserve(port):
        port = random.SystemRandom().choice(_PORTS)
    _handed_out.add(port)
    return port


def listens(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


def answers(url: str) -> bool:
    """Whether a GET succeeds."""
    try:
        with open_url(url, timeout=5):
            return True
    except (OSError, http.client.HTTPException):
        return False


def _reserve(port: int) -> bool:
    """Lock the port's byte of a file that the user's processes share, until this one ends."""
    try:
        fcntl.lockf(_reservations(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
    except (BlockingIOError, PermissionError):
        return False
    return True


@cache
def _reservations() -> int:
    path = Path(tempfile.gettempdir(), f"whyred-ports-{os.getuid()}.lock")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
