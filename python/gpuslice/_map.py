"""map: one call for each input, with results in order, and memory that does not grow."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _context
from ._record import whole_number
from ._task import T, Task
from ._threads import finish, waker

if TYPE_CHECKING:
    from ._children import Child

    Mapped = Callable[..., Coroutine[Any, Any, T]]

# How far the inputs may be ahead of the results, unless twice the concurrency is more.
WINDOW = 256


class _Calls:
    """The calls of one map that have been made, and have yet to be yielded."""

    def __init__(
        self,
        function: Any,
        iterables: tuple[Iterable[Any], ...],
        group_name: str | None = None,
        concurrency: int = 0,
        return_exceptions: bool = True,
    ) -> None:
        bound = function if isinstance(function, functools.partial) else None
        task = bound.func if bound else function
        if not isinstance(task, Task):
            raise TypeError(f"map takes a task, or a functools.partial of one, not {function!r}.")
        if not iterables:
            raise TypeError("map takes an iterable for each argument of the task, and got none.")
        self.task: Task[..., Any] = task
        first = bound.args if bound else ()
        self.inputs = ((*first, *rest) for rest in zip(*iterables))
        self.keywords = bound.keywords if bound else {}
        self._group = _context.group_path(group_name)
        self._concurrency = whole_number("concurrency", concurrency) or WINDOW
        self._window = max(WINDOW, 2 * concurrency)
        self.yielded_errors = Exception if return_exceptions else ()
        self._children: deque[Child] = deque()

    def steps(self, wake: Callable[[], None]) -> Iterator[Child | Literal["wait", "posted"]]:
        """Yields each child in its turn once it has finished, and "wait" to wait for `wake`."""
        assert _context.current is not None
        start, children, more = _context.current.children.start, self._children, True
        while more or children:
            # A finished call is yielded first, unless that would leave a stated concurrency unused.
            ready = bool(children) and children[0].end is not None
            if more and self._has_room() and not (ready and self._concurrency == WINDOW):
                if (args := next(self.inputs, None)) is None:
                    more = False
                    continue
                children.append(start(self.task, args, self.keywords, self._group))
                children[-1].notify(wake)
                yield "posted"
            else:
                yield children.popleft() if ready else "wait"

    def _has_room(self) -> bool:
        if len(self._children) < self._concurrency:
            return True
        if len(self._children) >= self._window:
            return False
        return sum(child.end is None for child in self._children) < self._concurrency

    def result(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except self.yielded_errors as error:
            return error

    def cancel(self) -> None:
        # From the back, so that those which wait do not start in the room that the first leave.
        while self._children:
            self._children.pop().cancel()


def _iterate(calls: _Calls) -> Iterator[Any]:
    if _context.current is None:
        for args in calls.inputs:
            yield calls.result(lambda: finish(calls.task(*args, **calls.keywords)))  # noqa: B023
        return
    import threading

    changed = threading.Event()
    try:
        for step in calls.steps(changed.set):
            if step == "wait":
                changed.wait()
                changed.clear()
            elif step != "posted":
                yield calls.result(step.value)
    finally:
        calls.cancel()


async def _iterate_async(calls: _Calls) -> AsyncIterator[Any]:
    import asyncio

    if _context.current is None:
        for args in calls.inputs:
            try:
                value = await calls.task.aio(*args, **calls.keywords)
            except calls.yielded_errors as error:
                value = error
            yield value
        return
    changed, wake = waker()
    try:
        for step in calls.steps(wake):
            if step == "wait":
                await changed.wait()
                changed.clear()
            elif step == "posted":
                await asyncio.sleep(0)
            else:
                yield calls.result(step.value)
    finally:
        calls.cancel()


class _Map:
    """Calls a task with an item of each iterable, and yields the results in order.

    At most `concurrency` calls are unfinished at once. A call that fails yields its exception,
    or raises it if `return_exceptions` is false. Closing the iterator cancels what is left.
    """

    # fmt: off
    @overload
    def __call__(self, task: Mapped[T], /, *iterables: Iterable[Any], group_name: str | None = None,
                 concurrency: int = 0, return_exceptions: Literal[False]) -> Iterator[T]: ...
    @overload
    def __call__(self, task: Callable[..., T], /, *iterables: Iterable[Any],
                 group_name: str | None = None, concurrency: int = 0,
                 return_exceptions: Literal[False]) -> Iterator[T]: ...
    @overload
    def __call__(self, task: Mapped[T], /, *iterables: Iterable[Any], group_name: str | None = None,
                 concurrency: int = 0, return_exceptions: bool = True,
                 ) -> Iterator[T | Exception]: ...
    @overload
    def __call__(self, task: Callable[..., T], /, *iterables: Iterable[Any],
                 group_name: str | None = None, concurrency: int = 0,
                 return_exceptions: bool = True) -> Iterator[T | Exception]: ...
    def __call__(self, task: Any, /, *iterables: Iterable[Any], **options: Any) -> Any:
        return _iterate(_Calls(task, iterables, **options))

    @overload
    def aio(self, task: Mapped[T], /, *iterables: Iterable[Any], group_name: str | None = None,
            concurrency: int = 0, return_exceptions: Literal[False]) -> AsyncIterator[T]: ...
    @overload
    def aio(self, task: Callable[..., T], /, *iterables: Iterable[Any],
            group_name: str | None = None, concurrency: int = 0,
            return_exceptions: Literal[False]) -> AsyncIterator[T]: ...
    @overload
    def aio(self, task: Mapped[T], /, *iterables: Iterable[Any], group_name: str | None = None,
            concurrency: int = 0, return_exceptions: bool = True,
            ) -> AsyncIterator[T | Exception]: ...
    @overload
    def aio(self, task: Callable[..., T], /, *iterables: Iterable[Any],
            group_name: str | None = None, concurrency: int = 0,
            return_exceptions: bool = True) -> AsyncIterator[T | Exception]: ...
    def aio(self, task: Any, /, *iterables: Iterable[Any], **options: Any) -> Any:
        """The same, for `async for`."""
        return _iterate_async(_Calls(task, iterables, **options))
    # fmt: on


map = _Map()
