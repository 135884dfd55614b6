"""Chooses the source that travels with a run, and sends it as it is at that moment."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterator

from . import _archive, _environment, _names
from ._blobs import Content, Part, Span
from ._client import Client
from ._code import Code
from .errors import SerializationError

MAX_FILES = 20_000
MAX_BYTES = 256 << 20

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_SDK = os.path.dirname(os.path.realpath(__file__))
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__))


def _within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _is_installed(path: str) -> bool:
    by_pip = not {"site-packages", "dist-packages"}.isdisjoint(path.split("/"))
    return by_pip or _within(path, _STANDARD_LIBRARY) or _within(path, _SDK)


def _file_of(module: object) -> str | None:
    # Not getattr, which makes lazy modules load themselves.
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    if not isinstance(path, str) or not path or path.startswith("<") or _is_installed(path):
        return None
    if module is sys.modules["__main__"]:
        path = os.path.realpath(path)  # as Python does for sys.path[0]
    path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return None if _is_installed(path) else path


def _import_root(name: str, path: str) -> str:
    """The folder from which the file is imported under that name."""
    depth = _names.portable_module(name).count(".") + 1
    for _ in range(depth + (os.path.basename(path) == "__init__.py")):
        path = os.path.dirname(path)
    return path


def _project_of(folder: str) -> str:
    above = folder
    while above != "/":
        if any(os.path.exists(os.path.join(above, mark)) for mark in _PROJECT_MARKS):
            return above
        above = os.path.dirname(above)
    return folder


class _Selection:
    """Files by their absolute paths. Source is read at once, and the rest when it is sent."""

    def __init__(self, projects: list[str]) -> None:
        self.projects = projects
        self.files: dict[str, tuple[int, Part]] = {}
        self._bytes = 0
        self._walked: set[str] = set()
        self._imported_words: set[str] = set()
        self._plain_folders: list[str] = []

    def is_local(self, path: str) -> bool:
        inner = (path[len(each) :] for each in self.projects if _within(path, each))
        return any("/." not in rest for rest in inner) and not _is_installed(path)

    def add_file(self, path: str) -> None:
        if path in self.files:
            return
        status = os.stat(path)
        self._bytes += status.st_size
        if len(self.files) == MAX_FILES or self._bytes > MAX_BYTES:
            raise SerializationError(
                f"With {path}, the run's source passes {MAX_FILES:,} files or {MAX_BYTES >> 20} "
                "MiB. Give the script a folder of its own, and pass data as a File or a Dir."
            )
        part: Part = Span(path, status.st_size)
        if path.endswith(".py") or "." not in os.path.basename(path):
            with open(path, "rb") as file:
                part = file.read()
            for line in part.splitlines():
                if b"import" in line:
                    self._imported_words.update(re.findall(r"\w+", line.decode(errors="replace")))
        self.files[path] = 0o755 if status.st_mode & 0o100 else 0o644, part

    def add_modules(self, folder: str) -> None:
        """The modules in a folder, and its packages."""
        real = os.path.realpath(folder)
        if real in self._walked or real == _SDK or not os.access(folder, os.R_OK | os.X_OK):
            return
        self._walked.add(real)
        for name in sorted(os.listdir(folder)):
            path = os.path.join(folder, name)
            if name.endswith((".py", ".so")) and not name.startswith("."):
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    self.add_file(path)
            elif name.isidentifier() and os.path.isdir(path):
                if os.path.exists(os.path.join(path, "__init__.py")):
                    self.add_modules(path)
                else:
                    self._plain_folders.append(path)

    def add_namespace_packages(self) -> None:
        """Any folder could be one, even a million images: take those that an import mentions."""
        while found := [
            path for path in self._plain_folders if os.path.basename(path) in self._imported_words
        ]:
            for path in found:
                self._plain_folders.remove(path)
                if not any(os.path.exists(f"{path}/{x}") for x in ("pyvenv.cfg", "conda-meta")):
                    self.add_modules(path)

    def add_included(self, folder: str, pattern: str) -> None:
        literal = os.path.join(folder, pattern)
        wild = os.path.join(glob.escape(folder), pattern)
        matches = [literal] if os.path.exists(literal) else glob.glob(wild, recursive=True)
        if not matches:
            raise SerializationError(f"include={pattern!r} matches nothing in {folder}.")
        for match in map(os.path.normpath, matches):
            inside = _archive.walk(match) if os.path.isdir(match) else [(match, None)]
            for path, _ in inside:
                if os.path.isfile(path) and "/__pycache__/" not in path:
                    self.add_file(path)


def _loaded() -> Iterator[tuple[str, str]]:
    for name, module in list(sys.modules.items()):
        if (path := _file_of(module)) and os.path.isfile(path):
            yield name, path


def _select(module: str, root_dir: str | None) -> tuple[_Selection, list[str]]:
    """Returns the files, and the path to import from."""
    own = _file_of(sys.modules[module])
    if own and not os.path.isfile(own):
        raise SerializationError(f"{own} has gone since it was imported, so it cannot be sent.")
    # A __main__ such as bin/pytest is a tool, and its folder none of the user's.
    script = _file_of(sys.modules["__main__"]) or ""
    starts = {"__main__": script if script.endswith(".py") else None, module: own}
    roots = [_import_root(name, path) for name, path in starts.items() if path]
    selection = _Selection([*roots, *([root_dir] if root_dir else map(_project_of, roots))])
    search_path = [os.path.realpath(entry) for entry in sys.path if isinstance(entry, str)]
    for name, path in _loaded():
        if selection.is_local(path):
            selection.add_file(path)
            # An editable install may import from a folder that is not on sys.path.
            root = _import_root(name, path)
            if path.startswith(os.path.join(root, *name.split("."))) and selection.is_local(root):
                roots.append(root)
    search_path = list(dict.fromkeys([*search_path, *roots]))
    for folder in filter(selection.is_local, search_path):
        if os.path.isdir(folder):
            selection.add_modules(folder)
    selection.add_namespace_packages()
    for folder, pattern in list(_environment.includes):
        if selection.is_local(folder):
            selection.add_included(folder, pattern)
    return selection, search_path


def take(client: Client, module: str, root_dir: str | None) -> Code:
    """Sends the source that a task of this module may need."""
    try:
        selection, search_path = _select(module, root_dir)
    except OSError as error:
        raise SerializationError(f"Cannot read the run's source: {error}") from None
    travels = [each for each in search_path if selection.is_local(each) and os.path.isdir(each)]
    base = os.path.commonpath([*travels, *map(os.path.dirname, selection.files)] or ["/"])
    files = {os.path.relpath(path, base): file for path, file in sorted(selection.files.items())}
    main = _names.main_name()
    script = _file_of(sys.modules.get("__main__" if main == _names.SCRIPT else _names.SCRIPT))
    script = script and os.path.relpath(script, base)
    data = [(path, part) for path, (_, part) in files.items() if not path.endswith(".py")]
    manifest = {
        "base": base,
        "path": [os.path.relpath(each, base) if each in travels else each for each in search_path],
        "cwd": os.getcwd(),
        "main": main,
        "script": script,
        "data": Content(
            (x for path, part in data if path != script for x in (os.fsencode(path), b"\0", part)),
            "the included files",
        ).digest,
    }
    members = ((path, mode, part) for path, (mode, part) in files.items())
    digest = _archive.pack(members, "the run's source", manifest=manifest).upload(client)
    sources = {path: part for path, (_, part) in files.items() if isinstance(part, bytes)}
    return Code(digest, manifest, sources=sources)
