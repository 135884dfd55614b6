"""As much of HTTP/1.1 as the server speaks. Importing http.client takes longer than a whole task.

All that depends on how the server is reached is in `Endpoint`, and in `_remote`.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator

_MAX_SOCKET_PATH = 107
_SMALL_BODY = 1 << 16


class Endpoint:
    """A Unix socket."""

    is_remote = False
    runs_jobs_here = True
    host, prefix = "gpuslice", ""
    send_flags = getattr(socket, "MSG_NOSIGNAL", 0)

    def __init__(self, place: str, token: str | None = None, of_job: bool = False) -> None:
        self.place, self.of_job = place, of_job
        self.credentials = f"Authorization: Bearer {token}\r\n" * bool(token)

    def url(self, route: str) -> str:
        from urllib.parse import quote

        return f"http+unix://{quote(os.fsencode(self.place), safe='')}/api/v1/{route}"

    def connect(self) -> socket.socket:
        with contextlib.ExitStack() as stack:
            path = self.place
            if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
                handle = os.open(path, os.O_PATH)
                stack.callback(os.close, handle)
                path = f"/proc/self/fd/{handle}"
            made = socket.socket(socket.AF_UNIX)
            try:
                made.settimeout(None)  # whatever setdefaulttimeout says
                made.connect(path)
            except BaseException:
                made.close()
                raise
            return made


class Connection:
    """One request at a time. Any OSError, also for an answer that is cut short, leaves it unfit."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.status = 0
        self._socket = endpoint.connect()
        self._reader = self._socket.makefile("rb")
        self._left = 0  # of the body, or of its current chunk
        self._chunked = self._closing = False

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            self.close()

    @property
    def reusable(self) -> bool:
        return not (self._left or self._chunked or self._closing)

    def request(self, method: str, route: str, body: bytes | memoryview) -> None:
        head = (
            f"{method} {self.endpoint.prefix}/api/v1/{route} HTTP/1.1\r\n"
            f"Host: {self.endpoint.host}\r\n{self.endpoint.credentials}"
            f"Content-Length: {len(body)}\r\n\r\n"
        ).encode()
        # A server that refuses a request early hangs up, and its answer is still to be read.
        with contextlib.suppress(BrokenPipeError):
            for part in (head + body,) if len(body) < _SMALL_BODY else (head, body):
                self._socket.sendall(part, self.endpoint.send_flags)
        version, _, rest = self._line().partition(b" ")
        if not version.startswith(b"HTTP/") or not rest[:3].isdigit():
            raise ConnectionError("the answer is not HTTP")
        self.status = int(rest[:3])
        while line := self._line().strip().lower():
            name, _, value = line.partition(b":")
            if name == b"content-length":
                self._left = int(value)
            self._chunked |= name == b"transfer-encoding"
            self._closing |= name == b"connection" and b"close" in value

    def _line(self) -> bytes:
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the server hung up")
        return line

    def read_into(self, buffer: memoryview) -> int:
        """Returns 0 at the end of the body."""
        if self._chunked and not self._left:
            self._left = int(self._line().strip() or self._line(), 16)
            if not self._left:
                self._line()
                self._chunked = False
        if not self._left:
            return 0
        count = self._reader.readinto1(buffer[: self._left])
        if not count:
            raise ConnectionResetError("the server hung up")
        self._left -= count
        return count

    def pieces(self) -> Iterator[bytes]:
        buffer = memoryview(bytearray(1 << 14))
        while count := self.read_into(buffer):
            yield bytes(buffer[:count])

    def lines(self) -> Iterator[bytes]:
        rest = b""
        for piece in self.pieces():
            *whole, rest = (rest + piece).split(b"\n")
            yield from filter(None, whole)
