"""TaskEnvironment: what a set of tasks has in common."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from . import _options
from ._record import wrong_type
from ._resources import Resources
from ._task import P, R, Task

if TYPE_CHECKING:
    from ._options import CacheRequest, Duration, RetryStrategy, Timeout

# The patterns of every include=, each with the folder that it is relative to.
includes: dict[tuple[str, str], None] = {}


def _callers_folder() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return os.path.dirname(os.path.realpath(frame.f_globals.get("__file__") or "unnamed"))


class TaskEnvironment:
    """Resources, an image and variables, for the functions that `@env.task` decorates."""

    def __init__(
        self,
        name: str,
        *,
        resources: Resources | None = None,
        image: str = "auto",
        env_vars: Mapping[str, str] | None = None,
        depends_on: Iterable[TaskEnvironment] | None = None,
        description: str | None = None,
        include: Iterable[str | os.PathLike[str]] = (),
        cache: CacheRequest = "disable",
        interruptible: bool = False,
        auto_size: bool | None = None,
        **flyte_options: object,
    ) -> None:
        if not isinstance(name, str):
            wrong_type("name", name, "a string, such as 'training'")
        plain = name.replace("_", "").replace("-", "")
        if not (plain.isascii() and plain.isalnum() and name[0].isalnum()):
            raise ValueError(f"name={name!r}: use letters and digits, joined by _ or -.")
        self.name = name
        self.description = description
        several = isinstance(depends_on, Iterable)
        self.depends_on = list(depends_on or ()) if several else []
        if not all(isinstance(each, TaskEnvironment) for each in self.depends_on) or (
            depends_on is not None and not several
        ):
            wrong_type("depends_on", depends_on, "a list of TaskEnvironments")
        self._options = _options.checked(
            "TaskEnvironment",
            flyte_options,
            resources=Resources() if resources is None else resources,
            image=image or "auto",
            env_vars=env_vars,
            cache=cache,
            interruptible=interruptible,
            auto_size=auto_size,
        )
        for pattern in _options.strings("include", include or ()):
            includes[_callers_folder(), pattern] = None

    @property
    def resources(self) -> Resources:
        resources: Resources = self._options["resources"]
        return resources

    @property
    def image(self) -> str:
        return str(self._options["image"])

    @property
    def env_vars(self) -> dict[str, str]:
        return dict(self._options.get("env_vars", {}))

    def __repr__(self) -> str:
        return f"TaskEnvironment({self.name!r}, resources={self.resources!r})"

    def clone_with(self, name: str, **changes: Any) -> TaskEnvironment:
        """A copy without the tasks. It takes the constructor's options, and replaces each whole."""
        kept = {"depends_on": self.depends_on, "description": self.description, **self._options}
        stated = {key: value for key, value in changes.items() if value is not None}
        return TaskEnvironment(name, **{**kept, **stated})

    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...

    @overload
    def task(
        self,
        /,
        *,
        short_name: str | None = None,
        cache: CacheRequest | None = None,
        retries: int | RetryStrategy = 0,
        timeout: Duration | Timeout = 0,
        interruptible: bool | None = None,
        auto_size: bool | None = None,
        **flyte_options: object,
    ) -> Callable[[Callable[P, R]], Task[P, R]]: ...

    def task(self, function: Any = None, /, **given: Any) -> Any:
        """Makes a task of a function, async or plain."""
        names = "short_name", "cache", "retries", "timeout", "interruptible", "auto_size"
        ours = {name: given.pop(name, None) for name in names}
        options = {**self._options, **_options.checked("@env.task", given, **ours)}

        def decorate(function: Callable[P, R]) -> Task[P, R]:
            return Task(function, self.name, options)

        return decorate if function is None else decorate(function)
