"""Reports a job's progress to gpuslice, with the standard library alone."""

from __future__ import annotations

import collections
import http.client
import json
import math
import os
import socket
import ssl
import sys
import threading
import time
import urllib.parse
from typing import Any

INTERVAL_S = 2
MOST_AT_ONCE = 100
TIMEOUT_S = 10


class UnixConnection(http.client.HTTPConnection):
    def connect(self) -> None:
        # A socket's path may have only 107 bytes, so it is reached through its folder.
        parent, name = os.path.split(os.environ["GPUSLICE_JOB_SOCKET"])
        folder = os.open(parent, os.O_PATH)
        try:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(TIMEOUT_S)
            self.sock.connect(f"/proc/self/fd/{folder}/{name}")
        finally:
            os.close(folder)


def post(reports: list[dict[str, Any]]) -> tuple[int, str]:
    url = urllib.parse.urlsplit(os.environ.get("GPUSLICE_JOB_URL", ""))
    connection: http.client.HTTPConnection
    if url.scheme == "https":
        trust = ssl.create_default_context(cadata=os.environ.get("GPUSLICE_JOB_CA"))
        connection = http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT_S, context=trust)
    elif url.scheme:
        connection = http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_S)
    else:
        connection = UnixConnection("gpuslice")
    headers = {
        "Authorization": f"Bearer {os.environ['GPUSLICE_JOB_TOKEN']}",
        "Content-Type": "application/json",
    }
    try:
        path = f"{url.path.rstrip('/')}/api/v1/progress"
        connection.request("POST", path, json.dumps(reports), headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    finally:
        connection.close()


class Reporter:
    """Sends in the background: a server that is slow or restarting never holds up training."""

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled and "GPUSLICE_JOB_TOKEN" in os.environ
        self._queue: collections.deque[dict[str, Any]] = collections.deque(maxlen=10_000)
        self._batch: list[dict[str, Any]] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)
        self._thread.start()

    def report(self, metrics: dict[str, float] | None = None, **fields: int | str | None) -> None:
        finite = {k: v if math.isfinite(v) else None for k, v in (metrics or {}).items()}
        if self._enabled:
            self._queue.append({**fields, "metrics": finite})

    def close(self) -> None:
        """Waits a while for the last reports to arrive."""
        self._closing.set()
        self._thread.join(3 * TIMEOUT_S)

    def _keep_sending(self) -> None:
        while not self._closing.wait(INTERVAL_S):
            self._send()
        while not self._send():
            time.sleep(INTERVAL_S)

    def _send(self) -> bool:
        """Returns whether nothing is left to send."""
        while self._batch or self._queue:
            while self._queue and len(self._batch) < MOST_AT_ONCE:
                self._batch.append(self._queue.popleft())
            try:
                status, answer = post(self._batch)
            except (OSError, http.client.HTTPException):
                return False
            if status == 429 or status >= 500:
                return False
            if status != 204:
                print(f"gpuslice refused a progress report: {answer}", file=sys.stderr)
            self._batch = []
        return True
