"""Many files as one blob, for the source and for a Dir. Equal files give equal bytes.

It is a line of JSON, {"entries": [[path, mode, size], ...], ...}, and then the files' contents in
that order. A folder's size is null. Unlike tar and zip it takes no time to import, and with the
index in front, one file can be fetched without the others.
"""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any, Optional

from ._blobs import Content, Part
from .errors import SerializationError

Entry = tuple[str, int, Optional[int]]

_MAX_INDEX_BYTES = 256 << 20


def pack(members: Iterable[tuple[str, int, Part | None]], what: str, **extras: object) -> Content:
    ordered = sorted(members, key=lambda member: member[0])
    entries = [(path, mode, None if part is None else len(part)) for path, mode, part in ordered]
    index = json.dumps({"entries": entries, **extras}, separators=(",", ":")).encode() + b"\n"
    if len(index) > _MAX_INDEX_BYTES:
        raise SerializationError(f"Cannot send {what}: the names of its files pass 256 MiB.")
    return Content([index, *(part for _, _, part in ordered if part is not None)], what)


def walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """The files and folders below, with links followed, since their targets do not travel."""
    real = os.path.realpath(folder)
    if real in above:
        raise SerializationError(f"{folder} is a link to a folder that it lies in.")
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise SerializationError(f"{path} is neither a file nor a folder, and cannot be sent.")
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(path, (*above, real))


def check_path(path: str) -> str:
    if "\0" in path or any(part in ("", ".", "..") for part in path.split("/")):
        raise SerializationError(f"The stored path {path!r} would lead out of its folder.")
    return path


def read_index(source: IO[bytes]) -> dict[str, Any]:
    index: dict[str, Any] = json.loads(source.readline(_MAX_INDEX_BYTES))
    for path, _, _ in index["entries"]:
        check_path(path)
    return index


def write_file(source: IO[bytes], path: str, mode: int, size: int) -> None:
    """Replaces what is there, even a link, and only once the new file is whole."""
    partial = os.path.join(os.path.dirname(path), f".gpuslice-{os.urandom(8).hex()}")
    with open(partial, "xb") as file:
        try:
            os.fchmod(file.fileno(), mode & 0o777)
            while size:
                piece = source.read(min(size, 1 << 20))
                if not piece:
                    raise SerializationError(f"The stored copy of {path} is cut short.")
                size -= file.write(piece)
            file.flush()
            os.replace(partial, path)
        except BaseException:
            os.unlink(partial)
            raise


def unpack(source: IO[bytes], folder: str) -> dict[str, Any]:
    """Returns the index."""
    index = read_index(source)
    os.makedirs(folder, exist_ok=True)
    made = {""}

    def make(relative: str) -> None:
        if relative not in made:
            make(os.path.dirname(relative))
            path = os.path.join(folder, relative)
            if os.path.islink(path):
                raise SerializationError(f"{path} is a link, which could lead out of {folder}.")
            os.makedirs(path, exist_ok=True)
            made.add(relative)

    for path, mode, size in index["entries"]:
        make(path if size is None else os.path.dirname(path))
        if size is not None:
            write_file(source, os.path.join(folder, path), mode, size)
    # Last, and from the inside out, since a folder may be read-only.
    for path, mode, size in reversed(index["entries"]):
        if size is None:
            os.chmod(os.path.join(folder, path), mode & 0o777)
    return index
