"""Bridges between blocking code and asyncio."""

from __future__ import annotations

import contextlib
import contextvars
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


def waker() -> tuple[asyncio.Event, Callable[[], None]]:
    """An event of the running loop, and a function that sets it from any thread."""
    import asyncio

    loop, event = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed meanwhile
            loop.call_soon_threadsafe(event.set)

    return event, wake


class Turns:
    """Lets one coroutine pass in each round of its loop, so that the others run in between."""

    def __init__(self, *, latest_first: bool = False) -> None:
        self._latest_first = latest_first
        self._queues: dict[asyncio.AbstractEventLoop, deque[asyncio.Future[None]]] = {}

    async def take(self) -> None:
        """Does not yield if nobody has passed in this round."""
        import asyncio

        loop = asyncio.get_running_loop()
        if loop in self._queues:
            self._queues[loop].append(turn := loop.create_future())
            await turn
        else:
            self._queues[loop] = deque()
            loop.call_soon(self._give_next, loop)

    def _give_next(self, loop: asyncio.AbstractEventLoop) -> None:
        queue = self._queues[loop]
        while queue:
            turn = queue.pop() if self._latest_first else queue.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                loop.call_soon(self._give_next, loop)
                return
        del self._queues[loop]


def _start(call: Callable[[], T], then: Callable[[], None]) -> Callable[[], T]:
    """The thread is a daemon: one of asyncio's own would keep an interrupted program alive."""
    import threading
    from concurrent.futures import Future

    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        then()

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return future.result


async def in_thread(call: Callable[[], T]) -> T:
    done, wake = waker()
    result = _start(call, wake)
    await done.wait()
    return result()


def finish(value: Any) -> Any:
    """What a call comes to, be it of a plain function or an async one, even inside a loop."""
    if not isinstance(value, Coroutine):
        return value
    import asyncio

    if asyncio._get_running_loop() is None:
        return asyncio.run(value)
    return _start(lambda: asyncio.run(value), lambda: None)()
