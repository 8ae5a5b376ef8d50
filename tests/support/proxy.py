"""A forward proxy on loopback, which relays to one port there whatever it is asked for."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler

from tests.support.collector import LoopbackServer


class Proxy(LoopbackServer):
    """`received` is every byte that clients sent, after the proxy's own TLS if it has any."""

    def __init__(self, upstream_port, tls=None):
        self.received = bytearray()
        self.upstream = "127.0.0.1", upstream_port
        super().__init__(0, _Handler, tls)


class _Handler(BaseRequestHandler):
    def handle(self):
        proxy, head = self.server.owner, b""
        while b"\r\n\r\n" not in head and (data := self.request.recv(2**16)):
            head += data
            proxy.received += data
        with socket.create_connection(proxy.upstream) as upstream:
            if head.startswith(b"CONNECT "):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(head)
            self._relay(upstream, proxy.received)

    def _relay(self, upstream, received):
        peers = {self.request: upstream, upstream: self.request}
        with suppress(OSError):
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    if not (data := source.recv(2**16)):
                        return
                    if source is self.request:
                        received += data
                    peers[source].sendall(data)
