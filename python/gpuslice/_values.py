"""Arguments and results, as pickles in blobs."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from types import CoroutineType
from typing import IO, Any

from . import _blobs, _names
from ._blobs import Content, Part, Span
from ._client import Client
from .errors import BaseRuntimeError, SerializationError
from .io import _Stored

PROTOCOL = 5  # the first in which NumPy hands over an array's memory, rather than a copy


class _Sink:
    """Keeps arrays by reference, and the rest in memory until it is large, and then in a file."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._held_bytes = 0
        self._spill: IO[bytes] | None = None

    def write(self, data: Any) -> None:
        if isinstance(data, pickle.PickleBuffer):
            self.parts.append(data.raw())
        elif self._held_bytes + len(data) <= _blobs.PIECE_BYTES:
            self._held_bytes += len(data)
            self.parts.append(bytes(data))
        else:
            if self._spill is None:
                import tempfile

                self._spill = tempfile.TemporaryFile(dir=os.environ.get("GPUSLICE_SCRATCH"))  # noqa: SIM115
            self.parts.append(Span(self._spill.fileno(), len(data), self._spill.seek(0, 2)))
            self._spill.write(data)
            self._spill.flush()

    def close(self) -> None:
        if self._spill is not None:
            self._spill.close()


class Pickler(pickle.Pickler):
    """Sends each File and Dir that it meets, and notes their blobs."""

    def __init__(self, file: Any, client: Client, blobs: set[str]) -> None:
        super().__init__(file, PROTOCOL)
        self._client, self._blobs = client, blobs

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CoroutineType):
            raise TypeError("it has a call that was never awaited. Put `await` before the call.")
        if not isinstance(value, _Stored):
            return NotImplemented
        sent = value._send(self._client)
        if sent._place:
            self._blobs.add(sent._place[0])
        return sent.__reduce__()


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("__main__", _names.SCRIPT, _names.main_name()):
            module = _names.import_portable(module).__name__
        return super().find_class(module, name)


def send(client: Client, value: object, what: str, blobs: set[str]) -> str:
    """Returns the value's digest, and adds to `blobs` those that it refers to."""
    sink = _Sink()
    try:
        _guarded(lambda: Pickler(sink, client, blobs).dump(value), f"Cannot send {what}")
        return Content(sink.parts, what).upload(client)
    finally:
        sink.close()


def fetch(client: Client, digest: str, what: str) -> Any:
    with _blobs.download(client, digest) as source:
        return _guarded(Unpickler(source).load, f"Cannot load {what}")


def _guarded(action: Callable[[], Any], failure: str) -> Any:
    try:
        return action()
    except (BaseRuntimeError, MemoryError):
        raise
    except Exception as error:
        raise SerializationError(f"{failure}: {type(error).__name__}: {error}") from error
