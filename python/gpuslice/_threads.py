"""Bridges between blocking code and asyncio."""

from __future__ import annotations

import contextlib
import contextvars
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
