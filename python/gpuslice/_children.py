"""The calls that a task makes. One thread and one connection follow them all."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _client, _context, _outcome
from ._calls import Call
from ._client import FINAL_STATES
from ._threads import Turns, waker
from .errors import RefusedError

if TYPE_CHECKING:
    from ._http import Connection
    from ._task import Task

_END_FIELDS = ("id", "name", "state", "reason", "message", "exit_code", "result")

# Starting and cancelling block on the server. They stay on the loop's thread all the same, since
# on another the caller could change an argument while it is being sent.
_starts = Turns()
# From the back, so that those which wait do not start in the room that the first leave.
_cancellations = Turns(latest_first=True)


class Child:
    def __init__(self, client: _client.Client, workload: dict[str, Any]) -> None:
        self._client = client
        self.id: int = workload["id"]
        self.name: str = workload["name"]
        self.end: dict[str, Any] | Exception | None = None
        self._wake: Callable[[], None] = lambda: None

    def finish(self, end: dict[str, Any] | Exception) -> None:
        self.end = end if isinstance(end, Exception) else {key: end[key] for key in _END_FIELDS}
        self._wake()

    def notify(self, wake: Callable[[], None]) -> None:
        """Calls `wake` at least once after the end, on any thread."""
        self._wake = wake
        if self.end is not None:
            wake()

    def cancel(self) -> None:
        # As its loop closes, asyncio cancels every call that is left. Those are the server's to
        # cancel, which keeps them if there is another attempt.
        if self.end is None and not (_context.current and _context.current.has_ended):
            self._client.cancel(self.id)

    def value(self) -> Any:
        assert self.end is not None
        if isinstance(self.end, Exception):
            raise self.end
        return _outcome.value_of(self._client, self.end)

    def wait(self) -> Any:
        done = threading.Event()
        self.notify(done.set)
        try:
            done.wait()
        finally:
            self.cancel()
        return self.value()

    async def wait_async(self) -> Any:
        from asyncio import CancelledError

        done, wake = waker()
        self.notify(wake)
        try:
            await done.wait()
        except CancelledError:
            await _cancellations.take()
            raise
        finally:
            self.cancel()
        return self.value()


class Children:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._client = _client.current()
        self._settings = settings
        self._calls_made: dict[bytes, int] = {}
        self._awaited: dict[int, Child] = {}
        self._following = False
        # Held from a child's posting until it is awaited, since its end may be told in between.
        self._lock = threading.Lock()

    def start(self, task: Task[..., Any], args: Any, kwargs: Any, group: str) -> Child:
        assert _context.code is not None
        call = Call(self._client, _context.code, self._settings, task, (args, kwargs), group)
        identity = call.identity[:16]
        with self._lock:
            if not self._following:
                stream = self._client.open("GET", "task/ends")
                threading.Thread(target=self._follow, args=[stream], daemon=True).start()
                self._following = True
            # Equal calls can stand for each other, so a retried parent may make them in any order.
            number = self._calls_made[identity] = self._calls_made.get(identity, 0) + 1
            workload = call.post(f"{identity.hex()}-{number}")
            child = self._awaited[workload["id"]] = Child(self._client, workload)
            self._note(workload)
        return child

    async def call(self, task: Task[..., Any], args: Any, kwargs: Any, group: str) -> Any:
        await _starts.take()
        return await self.start(task, args, kwargs, group).wait_async()

    def _note(self, workload: dict[str, Any]) -> None:
        if workload["state"] in FINAL_STATES and workload["id"] in self._awaited:
            self._awaited.pop(workload["id"]).finish(workload)

    def _follow(self, stream: Connection) -> None:
        try:
            while True:
                with contextlib.suppress(OSError), contextlib.closing(stream):
                    for line in stream.lines():
                        with self._lock:
                            self._note(json.loads(line))
                stream = self._client.open("GET", "task/ends")
                with self._lock:
                    self._catch_up()
        except Exception as error:
            with self._lock:
                self._following = False
                while self._awaited:
                    self._awaited.popitem()[1].finish(error)

    def _catch_up(self) -> None:
        """The stream does not repeat the ends that it told while we were away."""
        for child in list(self._awaited.values()):
            try:
                self._note(self._client.call("GET", f"workloads/{child.id}"))
            except RefusedError as error:
                self._awaited.pop(child.id).finish(error)


_made: dict[_context.Worker, Children] = {}


def children_of(worker: _context.Worker) -> Children:
    # setdefault, so that threads which make their first calls at once share one.
    return _made.get(worker) or _made.setdefault(worker, Children(worker.settings))
