"""Content to and from the server, in pieces, and on from where a restart of the server cut it."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Union

from .errors import RefusedError, SerializationError

if TYPE_CHECKING:
    from ._client import Client
    from ._http import Connection

PIECE_BYTES = 4 << 20
_WORTH_ASKING_BYTES = 1 << 16  # below this, sending costs no more than asking whether to


class Span:
    """Bytes in a file, which is given by its path or is open."""

    def __init__(self, file: str | int, size: int, start: int = 0) -> None:
        self.file, self.size, self.start = file, size, start

    def __len__(self) -> int:
        return self.size

    def read(self, skip: int) -> Iterator[memoryview]:
        with open(self.file, "rb", buffering=0, closefd=isinstance(self.file, str)) as file:
            file.seek(self.start + skip)
            left = self.size - skip
            while left:
                piece = file.read(min(left, 1 << 20))
                if not piece:
                    raise SerializationError(f"{self.file} shrank while it was being sent.")
                left -= len(piece)
                yield memoryview(piece)


Part = Union[bytes, memoryview, Span]


class Content:
    """Parts that are read twice, for their digest and to be sent, and are never held as a whole."""

    def __init__(self, parts: Iterable[Part], what: str) -> None:
        self.parts = list(parts)
        self.what = what
        self.size = sum(map(len, self.parts))
        hasher = hashlib.sha256()
        for run in self._runs(0):
            hasher.update(run)
        self.digest = hasher.hexdigest()

    def _runs(self, skip: int) -> Iterator[memoryview]:
        for part in self.parts:
            if skip < len(part):
                yield from part.read(skip) if isinstance(part, Span) else [memoryview(part)[skip:]]
            skip = max(0, skip - len(part))

    def _pieces(self, offset: int) -> Iterator[memoryview]:
        """Each is valid until the next is taken."""
        piece, filled = memoryview(bytearray(min(PIECE_BYTES, self.size - offset))), 0
        for run in self._runs(offset):
            while run:
                count = min(len(run), len(piece) - filled)
                piece[filled : filled + count] = run[:count]
                run, filled = run[count:], filled + count
                if filled == len(piece):
                    yield piece
                    filled = 0
        yield piece[:filled]

    def _put(self, client: Client, offset: int, piece: bytes | memoryview) -> int | None:
        """Returns where the server wants it to go on, or None once it has all."""
        route = f"blobs/{self.digest}?size={self.size}&offset={offset}"
        try:
            received: int | None = json.loads(client.exchange("PUT", route, piece)).get("received")
        except RefusedError as error:
            cause = "It changed while it was being sent." if error.status == 400 else error
            raise SerializationError(f"Cannot send {self.what}: {cause}") from None
        return received

    def upload(self, client: Client) -> str:
        offset = self._put(client, 0, b"") if self.size > _WORTH_ASKING_BYTES else 0
        while offset is not None:
            for piece in self._pieces(offset):
                expected = offset + len(piece)
                offset = self._put(client, offset, piece)
                if offset is None or offset != expected:
                    break
        return self.digest


class _Download(io.RawIOBase):
    def __init__(self, client: Client, digest: str, start: int, size: int | None) -> None:
        self._client, self._digest, self._start, self._size = client, digest, start, size
        self._position = 0
        self._connection: Connection | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size or 0)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")
        if position != self._position:
            self._release()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if self._size is not None:
            view = view[: max(0, self._size - self._position)]
        while view:
            if self._connection is None:
                route = f"blobs/{self._digest}?offset={self._start + self._position}"
                self._connection = self._client.open("GET", route)
            try:
                count = self._connection.read_into(view)
            except OSError:
                self._release()
                continue
            self._position += count
            return count
        return 0

    def _release(self) -> None:
        if self._connection is not None:
            self._client.release(self._connection)
        self._connection = None

    def close(self) -> None:
        self._release()
        super().close()


def download(
    client: Client, digest: str, start: int = 0, size: int | None = None
) -> io.BufferedReader:
    return io.BufferedReader(_Download(client, digest, start, size), 1 << 16)
