"""Follows a run on stderr: what its tasks print, and a live tree or a line for each change."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator

from .._client import FINAL_STATES, Client
from .._worker import RAISED
from ..errors import RefusedError
from .text import clip, escape
from .tree import Row, Tree, elapsed, remark, title

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.25
_LONGEST_LINE_BYTES = 1 << 16
_BATCH_LINES = 1000

_STDOUT, _STDERR, _OFFSET, _GAP = 1, 2, 6, 7  # kinds of frames


class _Log:
    """What one attempt has printed since we last looked."""

    def __init__(self, workload_id: int, attempt: int) -> None:
        self.attempt = attempt
        self._route = f"workloads/{workload_id}/logs?format=frames&attempt={attempt}"
        self._offset = 0
        self._rest = b""
        self._exception: str | None = None  # the latest line of the traceback that could name it

    def _output(self, client: Client) -> Iterator[bytes]:
        connection, data = client.open("GET", f"{self._route}&offset={self._offset}"), b""
        try:
            for piece in connection.pieces():
                data += piece
                while len(data) >= 4 and len(data) >= (end := 4 + int.from_bytes(data[1:4], "big")):
                    kind, content, data = data[0], data[4:end], data[end:]
                    if kind in (_STDOUT, _STDERR):
                        self._offset += end
                        yield content
                    elif kind == _OFFSET:
                        self._offset = int(content)
                    elif kind == _GAP:
                        yield content.rstrip(b"\n") + b"\n"
        finally:
            client.release(connection)

    def _whole_lines(self, client: Client, to_the_end: bool) -> Iterator[bytes]:
        try:
            for output in self._output(client):
                *whole, rest = (self._rest + output).split(b"\n")
                self._rest = rest[rest.rfind(b"\r", 0, -1) + 1 :]
                yield from whole
                if len(self._rest) > _LONGEST_LINE_BYTES:
                    yield self._rest
                    self._rest = b""
        except RefusedError:  # it has been deleted
            pass
        except OSError:
            yield from self._whole_lines(client, False)
        if to_the_end and self._rest:
            yield self._rest

    def lines(self, client: Client, to_the_end: bool) -> Iterator[str]:
        """Of a progress bar only the last state is given, and of the task's traceback one line."""
        for data in self._whole_lines(client, to_the_end):
            line = data.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="surrogateescape")
            if line.endswith(RAISED):
                self._exception = ""
                yield from filter(None, [line.removesuffix(RAISED)])
            elif self._exception is None:
                yield line
            elif line.startswith("Traceback "):
                self._exception = ""
            elif not self._exception and not line.startswith(" "):
                self._exception = line
        if to_the_end and self._exception:
            yield f"raised {self._exception}"


class Progress:
    def __init__(self, client: Client, root_id: int) -> None:
        self._client, self._root_id = client, root_id
        self._tree = Tree(root_id)
        self._logs: dict[int, _Log] = {}
        self._now_ms = 0
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn: list[str] = []
        self._news: list[str] = []

    def follow(self, between: Callable[[], None] = lambda: None) -> None:
        """Returns when all the tasks have finished."""
        pause_s = _SHORTEST_PAUSE_S
        while True:
            started = time.monotonic()
            changed = self._look()
            self._draw()
            if self._tree.finished:
                return
            pause_s = _SHORTEST_PAUSE_S if changed else min(_LONGEST_PAUSE_S, pause_s * 1.3)
            # However large the run, looking at it takes a small part of the server's time.
            time.sleep(max(pause_s, min(1, 5 * (time.monotonic() - started))))
            between()

    def say(self, line: str) -> None:
        self._news.append(line)
        if len(self._news) == _BATCH_LINES:
            self._draw()

    def _look(self) -> bool:
        since = f"?since={self._now_ms}" if self._now_ms else ""
        answer = self._client.call("GET", f"workloads/{self._root_id}/tree{since}")
        self._now_ms, changed = answer["now_ms"], False
        news = [(self._tree.update(row), row) for row in answer["tasks"]]
        # In the order in which it happened, so that a parent's end comes after its children's.
        news.sort(key=lambda pair: pair[1]["finished_at"] or pair[1]["created_at"])
        for before, row in news:
            if before is not None and before["state"] in FINAL_STATES:
                continue
            differs = before is None or any(before[x] != row[x] for x in ("state", "attempt"))
            changed |= differs
            running = row["state"] in ("Starting", "Running")
            if differs and running:
                self._tell_change(row)
            if differs or running:
                self._show_output(row, before["attempt"] if before else 0, running)
            if differs and not running:
                self._tell_change(row)
        return changed

    def _tell_change(self, row: Row) -> None:
        if not self._live:
            took = elapsed(row, self._now_ms) if row["state"] in FINAL_STATES else ""
            gpu = row["gpu"] if row["state"] == "Running" and row["gpu"] != "-" else ""
            words = [
                title(row),
                row["state"],
                took and f"after {took}",
                gpu and f"with GPU {escape(gpu)}",
            ]
            self.say(" ".join(filter(None, words)) + (f": {why}" if (why := remark(row)) else ""))

    def _show_output(self, row: Row, seen_attempts: int, running: bool) -> None:
        logs = [self._logs.pop(row["id"])] if row["id"] in self._logs else []
        logs += (_Log(row["id"], n) for n in range(seen_attempts + 1, row["attempt"] + 1))
        for log in logs:
            goes_on = running and log.attempt == row["attempt"]
            for line in log.lines(self._client, to_the_end=not goes_on):
                self.say(f"[{title(row)}] {escape(line)}")
            if goes_on:
                self._logs[row["id"]] = log

    def _draw(self) -> None:
        lines: list[str] = []
        if self._live:
            columns, rows = os.get_terminal_size(sys.stderr.fileno())
            lines = self._tree.lines(max(2, (rows or 24) - 4), self._now_ms)
            lines = [clip(line, (columns or 80) - 1) for line in lines]
        if self._news or lines != self._drawn:
            erase = f"\r\x1b[{len(self._drawn)}A\x1b[J" if self._drawn else ""
            sys.stderr.write(erase + "".join(line + "\n" for line in (*self._news, *lines)))
            sys.stderr.flush()
        self._news, self._drawn = [], lines
