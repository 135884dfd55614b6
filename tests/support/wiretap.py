"""A relay to the lab's real API server, which shows a test what passes and lets it cut in."""

import contextlib
import re
import select
import socket
import socketserver
import ssl
import threading

from support.cluster import CONTROL_ADDRESS

REQUEST_LINE = re.compile(rb"([A-Z]+ /\S*) HTTP/1.1\r\n")


class Line(socketserver.BaseRequestHandler):
    def handle(self):
        tap, near, exchange = self.server, self.request, None
        with (
            contextlib.suppress(OSError),
            socket.create_connection((CONTROL_ADDRESS, 443)) as plain,
            tap.tls.wrap_socket(plain, server_hostname=CONTROL_ADDRESS) as far,
        ):
            while not tap.closed:
                ready = [far] if far.pending() else select.select([near, far], [], [], 0.1)[0]
                if near in ready:
                    if not (data := near.recv(65536)):
                        return
                    if line := REQUEST_LINE.match(data):
                        exchange = [tap.rewrite(line[1].decode()), b""]
                        tap.exchanges.append(exchange)
                        data = exchange[0].encode() + data[line.end(1) :]
                    far.sendall(data)
                if far in ready:
                    if not (data := far.recv(65536)) or tap.cuts(exchange[0]):
                        return
                    exchange[1] += data
                    near.sendall(data)


class Wiretap(socketserver.ThreadingTCPServer):
    """`rewrite` may change a request's "METHOD PATH", and `cuts` says to drop its answer."""

    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), Line)
        self.tls = ssl.create_default_context(cafile=authority)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.exchanges, self.closed = [], False
        self.rewrite, self.cuts = lambda request: request, lambda request: False
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def seen(self, pattern):
        """The requests that match, each with its answer so far."""
        return [(asked, answer) for asked, answer in self.exchanges if re.search(pattern, asked)]

    def __exit__(self, *_):
        self.closed = True
        self.shutdown()
        self.server_close()
