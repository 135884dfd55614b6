#!/usr/bin/env python3
"""Sends one large blob to a server of its own and reads it back. See docs/blobs.md."""

import hashlib
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.server import Connection, Gpuslice  # type: ignore[import-not-found]

PIECE = os.urandom(4 * 2**20)
N_PIECES = 512
SIZE = N_PIECES * len(PIECE)


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def send(gs: Gpuslice, digest: str) -> None:
    connection = Connection(gs.home)
    for offset in range(0, SIZE, len(PIECE)):
        connection.request("PUT", f"/api/v1/blobs/{digest}?size={SIZE}&offset={offset}", PIECE)
        answer = json.load(connection.getresponse())
    assert answer == {"digest": digest, "size": SIZE}, answer


def receive(gs: Gpuslice, digest: str) -> None:
    connection = Connection(gs.home)
    connection.request("GET", f"/api/v1/blobs/{digest}")
    response, buffer = connection.getresponse(), bytearray(2**20)
    assert sum(iter(lambda: response.readinto(buffer), 0)) == SIZE


def milliseconds(gs: Gpuslice, method: str, path: str, body: bytes | None = None) -> float:
    start = time.perf_counter()
    assert gs.request(method, path, body).status < 300
    return (time.perf_counter() - start) * 1000


def measure(gs: Gpuslice, transfer: Callable[[Gpuslice, str], None], digest: str) -> None:
    waits = []
    thread = threading.Thread(target=transfer, args=(gs, digest))
    start = time.perf_counter()
    thread.start()
    while thread.is_alive():
        waits.append(milliseconds(gs, "GET", "settings"))
        thread.join(0.01)
    rate = SIZE / 2**20 / (time.perf_counter() - start)
    print(
        f"{transfer.__name__}: {rate:.0f} MiB/s; other requests take {statistics.median(waits):.1f}"
        f" ms, {max(waits):.0f} at most; the server's peak is {peak_mib(gs.server_pid()):.1f} MiB"
    )


def main() -> None:
    whole = hashlib.sha256()
    for _ in range(N_PIECES):
        whole.update(PIECE)
    with tempfile.TemporaryDirectory() as folder:
        gs = Gpuslice(folder, "A100:1")
        try:
            print(f"idle: {peak_mib(gs.json('server', 'start')['pid']):.1f} MiB")
            for transfer in send, receive:
                measure(gs, transfer, whole.hexdigest())
            small = [os.urandom(200) for _ in range(500)]
            paths = [f"blobs/{hashlib.sha256(data).hexdigest()}" for data in small]
            times = [milliseconds(gs, "PUT", *put) for put in zip(paths, small, strict=True)]
            print(f"a blob of 200 bytes: {statistics.median(times):.2f} ms")
        finally:
            gs.close()


if __name__ == "__main__":
    main()
