"""The process of one task: fetch the source and the arguments, call, and store what came of it."""

from __future__ import annotations

import os
import sys
from collections.abc import Coroutine
from typing import Any

from . import _archive, _blobs, _client, _context, _values
from ._code import Code
from ._task import find_function
from ._threads import finish
from .errors import NonRecoverableError

# Stands in the log before the traceback, which `gpuslice run` shows once, at the end.
RAISED = "gpuslice: the task raised an exception."


def _enter_code(client: _client.Client, digest: str, on_host: bool) -> None:
    folder = os.path.join(os.environ["GPUSLICE_SCRATCH"], ".gpuslice", "code")
    with _blobs.download(client, digest) as source:
        manifest = _archive.unpack(source, folder)["manifest"]
    _context.code = Code(digest, manifest, folder)
    kept = [entry for entry in manifest["path"] if on_host or not os.path.isabs(entry)]
    mapped = [os.path.normpath(os.path.join(folder, entry)) for entry in kept]
    sys.path[:] = mapped if on_host else mapped + sys.path

    inside = os.path.relpath(manifest["cwd"], manifest["base"])
    copy = folder if inside.startswith("..") else os.path.join(folder, inside)
    for place in manifest["cwd"] if on_host else copy, folder:
        try:
            os.chdir(place)
        except OSError:
            continue
        os.environ["PWD"] = os.getcwd()
        break


async def _to_its_end(worker: _context.Worker, call: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await call
    finally:
        worker.has_ended = True


def _call(client: _client.Client, address: str, inputs: str) -> Any:
    function = find_function(address)
    settings, args, kwargs = _values.fetch(client, inputs, f"the arguments of {address}")
    worker = _context.current = _context.Worker(settings)
    value = function(*args, **kwargs)
    return finish(_to_its_end(worker, value)) if isinstance(value, Coroutine) else value


def main(place: str, address: str, code: str, inputs: str) -> int:
    client, pid = _client.current(), os.getpid()
    blobs: set[str] = set()
    status, final = 0, False
    del sys.argv[1:]  # a module that parses its arguments should find none
    try:
        _enter_code(client, code, place == "host")
        value = _call(client, address, inputs)
        if os.getpid() != pid:  # a fork that returned as well
            return 0
        digest = _values.send(client, (True, value), f"the result of {address}", blobs)
    except Exception as error:
        if os.getpid() != pid:
            raise
        from ._exceptions import pack

        packed = pack(error, client, blobs)
        os.write(2, f"{RAISED}\n{packed['traceback']}\n".encode(errors="backslashreplace"))
        digest = _values.send(client, (False, packed), f"the exception of {address}", blobs)
        status, final = 1, isinstance(error, NonRecoverableError)
    client.call("PUT", "task/result", {"blob": digest, "blobs": sorted(blobs), "final": final})
    return status
