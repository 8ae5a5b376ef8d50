"""A forward proxy on loopback, which relays to one port there whatever it is asked for."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Proxy:
    """`received` is every byte that clients sent, after the proxy's own TLS if it has any."""

    def __init__(self, upstream_port, tls=None):
        self.received = bytearray()
        self.upstream = "127.0.0.1", upstream_port
        self._server = ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy, self._server.daemon_threads = self, True
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseRequestHandler):
    def handle(self):
        proxy, head = self.server.proxy, b""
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
