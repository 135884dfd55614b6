"""Exceptions between processes.

Many do not survive pickle: their constructor takes other arguments than it passes on, they hold a
lock or a socket, or their class is missing on the other side. So each travels in parts as well.
"""

from __future__ import annotations

import contextlib
import io
import os
import traceback
from typing import Any

from . import _context, _names
from ._client import Client
from ._values import Pickler, Unpickler
from .errors import BaseRuntimeError, RemoteTraceback

_MAX_PART_BYTES = 16 << 20


def describe(error: BaseException) -> str:
    """The traceback, without our own frames, and with the submitter's paths."""
    frames = error.__traceback__
    while frames and frames.tb_next and _is_machinery(frames.tb_frame.f_globals):
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    _drop_our_frames(summary, error)
    text = "".join(summary.format()).rstrip()
    code = _context.code
    return (
        text.replace(f"{code.folder}/", os.path.join(code.manifest["base"], "")) if code else text
    )


def _is_machinery(variables: dict[str, Any]) -> bool:
    return variables.get("__name__", "").partition(".")[0] in ("gpuslice", "asyncio", "importlib")


def _drop_our_frames(summary: Any, error: Any) -> None:
    """They stay for an exception that we did not mean to raise, which may be a fault of ours."""
    ours = os.path.join(os.path.dirname(__file__), "")
    while summary is not None:
        if isinstance(error, BaseRuntimeError) or isinstance(error.__cause__, RemoteTraceback):
            summary.stack[:] = [x for x in summary.stack if not x.filename.startswith(ours)]
        link = "__cause__" if summary.__cause__ is not None else "__context__"
        summary, error = getattr(summary, link), getattr(error, link)


def _text(value: object, show: Any = str) -> str:
    try:
        return str(show(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def pack(error: Exception, client: Client, blobs: set[str]) -> dict[str, Any]:
    """Returns only strings and bytes, which can be loaded anywhere."""

    def dump(value: object) -> bytes | None:
        buffer = io.BytesIO()
        try:
            Pickler(buffer, client, blobs).dump(value)
        except Exception:
            return None
        return buffer.getvalue() if buffer.tell() <= _MAX_PART_BYTES else None

    def part(value: object) -> tuple[bytes | None, str]:
        return dump(value), _text(value, repr)[:1000]

    return {
        "whole": dump(error),
        "classes": [(kind.__module__, kind.__qualname__) for kind in type(error).__mro__],
        "args": [part(value) for value in error.args],
        "attributes": {name: part(value) for name, value in vars(error).items()},
        "message": _text(error),
        "traceback": describe(error),
    }


def _load(data: bytes | None, otherwise: object) -> Any:
    with contextlib.suppress(Exception):
        if data is not None:
            return Unpickler(io.BytesIO(data)).load()
    return otherwise


def _find_class(module: str, name: str) -> type[Exception] | None:
    try:
        found: Any = _names.import_portable(module)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception:
        return None
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _assemble(kind: type[Exception], packed: dict[str, Any]) -> Exception:
    """Leaves the constructor out."""
    args = tuple(_load(*part) for part in packed["args"])
    try:
        error = kind.__new__(kind, *args)
    except TypeError:
        builtin: Any = next(x for x in kind.__mro__ if x.__module__ == "builtins")
        error = builtin.__new__(kind)
    # Not by assignment, which a frozen dataclass refuses.
    BaseException.__setattr__(error, "args", args)
    vars(error).update({name: _load(*part) for name, part in packed["attributes"].items()})
    return error


def _rebuild(packed: dict[str, Any]) -> Exception:
    whole = _load(packed["whole"], None)
    if isinstance(whole, Exception) and _text(whole) == packed["message"]:
        return whole
    module, name = packed["classes"][0]
    for index, each in enumerate(packed["classes"]):
        if (kind := _find_class(*each)) is None:
            continue
        with contextlib.suppress(Exception):
            if index == 0:
                error = _assemble(kind, packed)
                # A message may differ by an address in it, and then pickle's copy is the better.
                if isinstance(whole, kind) and _text(error) != packed["message"]:
                    return whole
                if str(error) or not packed["message"]:
                    return error
            members = {"__module__": module, "__str__": lambda _: packed["message"]}
            return _assemble(type(name.rpartition(".")[2], (kind,), members), packed)
    return Exception(packed["message"])


def unpack(packed: dict[str, Any], workload: str) -> Exception:
    error = _rebuild(packed)
    cause = RemoteTraceback(f"in {workload}\n{packed['traceback']}")
    BaseException.__setattr__(error, "__cause__", cause)
    return error
