"""Files and folders as arguments and results. Their content travels, with names and modes.

As in Flyte, each method that reads or writes is async and has a twin that ends in `_sync`.
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
from collections.abc import AsyncIterator, Iterator
from typing import IO, TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, Union

from . import _context, _unsupported
from ._threads import in_thread

if TYPE_CHECKING:
    from ._blobs import Content
    from ._client import Client

__all__ = ["Dir", "File"]

Format = TypeVar("Format")  # only for the reader, as in File[pandas.DataFrame]
Self = TypeVar("Self", bound="_Stored")
Path = Union[str, "os.PathLike[str]"]

_SCHEME = "gpuslice://"


def _missing_name(name: str) -> NoReturn:
    if name == "DataFrame":
        _unsupported.refuse("flyte.io.DataFrame", name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Hidden from type checkers, as in the package itself.
globals()["__getattr__"] = _missing_name


def _new_folder() -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="gpuslice-", dir=os.environ.get("GPUSLICE_SCRATCH"))


def _restore(kind: type[Self], path: str, name: str, travels: bool) -> Self:
    made = kind(path, name)
    made._travels = travels
    return made


class _Stored:
    """Either on this machine, or in a blob, with the path gpuslice://DIGEST/START/SIZE/MODE/NAME."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        text = os.fspath(path)
        self._place: tuple[str, int, int, int] | None = None
        if text.startswith(_SCHEME):
            digest, start, size, mode, own_name = text[len(_SCHEME) :].split("/", 4)
            self._place = bytes.fromhex(digest).hex(), int(start), int(size), int(mode, 8)
        elif "://" in text and text.partition("://")[0].isalnum() and not text.startswith("file:"):
            _unsupported.refuse(f"object stores and URLs ({text}). Download it in a task", "")
        else:
            text = os.path.abspath(text.removeprefix("file://"))
            own_name = os.path.basename(text) or "root"
        self.path = text
        self.name = own_name if name is None else name
        if self.name in ("", ".", "..") or "/" in self.name or "\0" in self.name:
            raise ValueError(f"{self.name!r} cannot be the name of a file: it is not one name.")
        self._travels = True
        self._copy: str | None = None
        self._hashed: tuple[object, Content] | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (self.path, self.name) == (other.path, other.name)

    def __hash__(self) -> int:
        return hash(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.path, self.name, self._travels)

    def __fspath__(self) -> str:
        return self.download_sync()

    @classmethod
    def from_local_sync(cls: type[Self], local_path: Path) -> Self:
        """In a task it is sent at once, and may then be deleted; elsewhere, when a run needs it."""
        made = cls(local_path)
        if not made.exists_sync():
            what = "file" if issubclass(cls, File) else "folder"
            raise FileNotFoundError(f"{made.path} is no {what}, so it cannot be a {cls.__name__}.")
        return made._send(_server()) if _context.current else made

    @classmethod
    async def from_local(cls: type[Self], local_path: Path) -> Self:
        return await in_thread(lambda: cls.from_local_sync(local_path))

    @classmethod
    def from_existing_remote(cls: type[Self], remote_path: Path) -> Self:
        """Refers to the `path` of a stored one, or to a path that all tasks see. Copies nothing."""
        return _restore(cls, os.fspath(remote_path), cls(remote_path).name, False)

    def exists_sync(self) -> bool:
        if self._place is None:
            return (os.path.isfile if isinstance(self, File) else os.path.isdir)(self.path)
        from .errors import RefusedError

        try:
            _server().open("GET", f"blobs/{self._place[0]}").close()
        except RefusedError:
            return False
        return True

    async def exists(self) -> bool:
        return await in_thread(self.exists_sync)

    def download_sync(self, local_path: Path | None = None) -> str:
        """Returns a path on this machine: `local_path`, or else one that ends in the name."""
        if local_path is not None:
            return self._write_to(os.fspath(local_path))
        if self._place is None:
            os.stat(self.path)
            return self.path
        if self._copy is None or not os.path.exists(self._copy):
            self._copy = self._write_to(os.path.join(_new_folder(), self.name))
        return self._copy

    async def download(self, local_path: Path | None = None) -> str:
        return await in_thread(lambda: self.download_sync(local_path))

    def _write_to(self, path: str) -> str:
        raise NotImplementedError

    def _content(self) -> Content:
        raise NotImplementedError

    def _stored(self: Self) -> Self:
        """What it is once it has been sent."""
        if self._place or not self._travels:
            return self
        content, mode = self._content(), os.stat(self.path).st_mode & 0o777
        return type(self)(f"{_SCHEME}{content.digest}/0/{content.size}/{mode:o}/{self.name}")

    def _send(self: Self, client: Client) -> Self:
        stored = self._stored()
        if stored is not self and self._hashed:
            self._hashed[1].upload(client)
        return stored

    def _identity(self) -> tuple[str, str]:
        return self._stored().path, self.name

    def _read(self) -> io.BufferedReader:
        from ._blobs import download

        assert self._place is not None
        return download(_server(), *self._place[:3])


def _server() -> Client:
    from . import _client

    return _client.current()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """While this stays the same, a file is not hashed again."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class AsyncFile:
    """What `async with file.open()` gives."""

    def __init__(self, file: IO[Any]) -> None:
        self._file = file

    async def read(self, size: int = -1) -> Any:
        return await in_thread(lambda: self._file.read(size))

    async def readline(self) -> Any:
        return self._file.readline()

    async def write(self, data: Any) -> int:
        return self._file.write(data)

    async def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    async def __aiter__(self) -> AsyncIterator[Any]:
        for line in self._file:
            yield line


class File(_Stored, Generic[Format]):
    """A file. `File(path)` is sent, as it then is, when it is passed to a task or returned."""

    @classmethod
    def new_remote(cls, file_name: str | None = None) -> File[Format]:
        """A new file, to be opened for writing, and then passed or returned."""
        name = file_name or "file"
        return cls(os.path.join(_new_folder(), name), name)

    def open_sync(self, mode: str = "rb", encoding: str | None = None) -> IO[Any]:
        """A stored file is streamed, and can only be read."""
        if self._place is None:
            return open(self.path, mode, encoding=encoding)
        if mode not in ("r", "rb", "rt"):
            raise io.UnsupportedOperation(
                f"{self.name} is stored, and never changes. Write to a File.new_remote()."
            )
        return self._read() if "b" in mode else io.TextIOWrapper(self._read(), encoding)

    @contextlib.asynccontextmanager
    async def open(self, mode: str = "rb", encoding: str | None = None) -> AsyncIterator[AsyncFile]:
        with self.open_sync(mode, encoding) as file:
            yield AsyncFile(file)

    def _write_to(self, path: str) -> str:
        from ._archive import write_file

        if path.endswith("/") or os.path.isdir(path):
            path = os.path.join(path, self.name)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        if self._place:
            size, mode = self._place[2:]
        else:
            size, mode = os.stat(self.path).st_size, os.stat(self.path).st_mode
        with self.open_sync() as source:
            write_file(source, path, mode, size)
        return path

    def _content(self) -> Content:
        from ._blobs import Content, Span

        status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{self.path} is not a regular file. A folder is a Dir.")
        if self._hashed is None or self._hashed[0] != _stamp(status):
            self._hashed = _stamp(status), Content([Span(self.path, status.st_size)], self.path)
        return self._hashed[1]


class Dir(_Stored, Generic[Format]):
    """A folder with all that is below it. Links are followed."""

    @classmethod
    def new_remote(cls, dir_name: str | None = None) -> Dir[Format]:
        """A new empty folder, to be filled at its `path`, and then passed or returned."""
        name = dir_name or "folder"
        made = cls(os.path.join(_new_folder(), name), name)
        os.mkdir(made.path)
        return made

    def _files(self) -> Iterator[tuple[str, File[Format]]]:
        from . import _archive

        if self._place is None:
            found = (x for x, status in _archive.walk(self.path) if stat.S_ISREG(status.st_mode))
            for path in sorted(found):
                file = _restore(File, path, os.path.basename(path), self._travels)
                yield os.path.relpath(path, self.path), file
            return
        with self._read() as source:
            entries, start = _archive.read_index(source)["entries"], source.tell()
        for path, mode, size in entries:
            if size is not None:
                name = os.path.basename(path)
                yield path, File(f"{_SCHEME}{self._place[0]}/{start}/{size}/{mode:o}/{name}")
                start += size

    def walk_sync(self, recursive: bool = True) -> Iterator[File[Format]]:
        """Its files, by their paths. Nothing is downloaded."""
        return (file for path, file in self._files() if recursive or "/" not in path)

    async def walk(self, recursive: bool = True) -> AsyncIterator[File[Format]]:
        for file in await in_thread(lambda: list(self.walk_sync(recursive))):
            yield file

    def list_files_sync(self) -> list[File[Format]]:
        """The files at its top level."""
        return list(self.walk_sync(recursive=False))

    async def list_files(self) -> list[File[Format]]:
        return await in_thread(self.list_files_sync)

    def get_file_sync(self, file_name: str) -> File[Format] | None:
        """The file at this path inside, if there is one."""
        wanted = os.path.normpath(file_name)
        return next((file for path, file in self._files() if path == wanted), None)

    async def get_file(self, file_name: str) -> File[Format] | None:
        return await in_thread(lambda: self.get_file_sync(file_name))

    def _write_to(self, path: str) -> str:
        if self._place:
            from ._archive import unpack

            with self._read() as source:
                unpack(source, path)
        elif os.path.realpath(path) != os.path.realpath(self.path):
            import shutil

            shutil.copytree(self.path, path, dirs_exist_ok=True)
        return path

    def _content(self) -> Content:
        from . import _archive
        from ._blobs import Span

        found = list(_archive.walk(self.path))
        stamps = [(path, _stamp(status)) for path, status in found]
        if self._hashed is None or self._hashed[0] != stamps:
            members = (
                (
                    os.path.relpath(path, self.path),
                    status.st_mode & 0o777,
                    Span(path, status.st_size) if stat.S_ISREG(status.st_mode) else None,
                )
                for path, status in found
            )
            self._hashed = stamps, _archive.pack(members, self.path)
        return self._hashed[1]
