"""A proxy on loopback that counts a connection's bytes, and can cut it."""

import contextlib
import math
import select
import socket
import socketserver
import threading


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        host, port = self.server.target.split(":")
        with contextlib.suppress(OSError), socket.create_connection((host, port)) as upstream:
            other_end = {self.request: upstream, upstream: self.request}
            room, era = self.server.bytes_per_connection, self.server.era
            while room > 0 and era == self.server.era:
                for source in select.select(list(other_end), [], [], 0.02)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    self.server.bytes += len(data)
                    other_end[source].sendall(data)
                    room -= len(data)
            self.server.cuts += 1


class Proxy(socketserver.ThreadingTCPServer):
    def __init__(self, target, bytes_per_connection):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.bytes_per_connection = target, bytes_per_connection
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.cuts = self.bytes = self.era = 0

    def cut(self):
        self.era += 1


@contextlib.contextmanager
def proxy_to(target, bytes_per_connection=math.inf):
    with Proxy(target, bytes_per_connection) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.cut()
            proxy.shutdown()
