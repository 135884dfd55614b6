"""What this process is: a task's worker, or anything else."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._record import wrong_type

if TYPE_CHECKING:
    from ._children import Children
    from ._code import Code


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.has_ended = False  # its function has returned or raised

    @property
    def children(self) -> Children:
        # Most tasks call no other, and need not import all this.
        from ._children import children_of

        return children_of(self)


# In a worker: the run's source, from before the task's module is imported.
code: Code | None = None
# In a worker: set once the function is called.
current: Worker | None = None
# Set while `gpuslice run` imports a file to find its tasks.
finding_tasks = False

_group = contextvars.ContextVar("gpuslice.group", default="")


def _leave_run() -> None:
    """A forked process has neither the thread that follows children, nor their numbering."""
    global current
    current = None


os.register_at_fork(after_in_child=_leave_run)


def is_importing() -> bool:
    """Whether the caller is the top level of a module that we, or a task, are importing."""
    if code is None:
        return finding_tasks
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib."):
        frame = frame.f_back
    return frame is not None or current is None


def group_path(inner: str | None = None) -> str:
    if inner is not None and (not isinstance(inner, str) or not inner):
        wrong_type("group", inner, "a name")
    return _group.get() + (f"{inner}/" if inner else "")


@contextlib.contextmanager
def group(name: str) -> Iterator[None]:
    """Labels the tasks that are called inside, as NAME/env.function in the run's tree."""
    token = _group.set(group_path(name))
    try:
        yield
    finally:
        _group.reset(token)
