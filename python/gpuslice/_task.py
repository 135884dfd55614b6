"""Task: a function that becomes a workload of its own when another task calls it."""

from __future__ import annotations

import functools
import sys
import typing
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from . import _context, _options
from ._names import import_portable, portable_module
from ._threads import in_thread
from .errors import TaskImportError

if TYPE_CHECKING:
    from typing import ParamSpec

    from ._options import CacheRequest, Duration, RetryStrategy, Timeout
    from ._resources import Resources
else:
    ParamSpec = getattr(typing, "ParamSpec", TypeVar)  # Python 3.9 has none

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

# The flags of a code object, which `inspect` is too slow to import for.
_COROUTINE = 0x80
_GENERATORS = 0x20 | 0x200


def _layers(function: Any) -> Iterator[Any]:
    """A function, and those that it decorates."""
    while function is not None:
        yield function
        function = getattr(function, "__wrapped__", None)


def _flags(function: Any) -> int:
    return function.__code__.co_flags if hasattr(function, "__code__") else 0


class Task(Generic[P, R]):
    """Made by `@env.task`. Outside a run, calling it calls the function."""

    def __init__(self, function: Callable[P, R], environment: str, options: dict[str, Any]) -> None:
        if isinstance(function, Task) or not hasattr(function, "__qualname__"):
            raise TypeError(f"@env.task decorates a function, and {function!r} is none.")
        if _flags(function) & _GENERATORS:
            raise TypeError(f"{function.__name__} yields, and a task returns once. Return a list.")
        functools.update_wrapper(self, function, updated=())
        self.func = function
        self.name = f"{environment}.{function.__name__}"
        self._environment = environment
        self._options = options
        self._is_async = any(_flags(layer) & _COROUTINE for layer in _layers(function))

    @property
    def resources(self) -> Resources:
        resources: Resources = self._options["resources"]
        return resources

    def __repr__(self) -> str:
        return f"<task {self.name}>"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _context.current is None:
            return self.func(*args, **kwargs)
        if self._is_async:
            return self._await_child(args, kwargs, _context.group_path())  # type: ignore[return-value]
        child = _context.current.children.start(self, args, kwargs, _context.group_path())
        return child.wait()  # type: ignore[no-any-return]

    @overload
    def aio(
        self: Task[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...

    @overload
    def aio(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]: ...

    def aio(self, *args: Any, **kwargs: Any) -> Any:
        """The call as a coroutine, so that plain functions too can run side by side."""
        if _context.current is not None:
            return self._await_child(args, kwargs, _context.group_path())
        call = functools.partial(self.func, *args, **kwargs)
        return call() if self._is_async else in_thread(call)

    async def _await_child(self, args: tuple[Any, ...], kwargs: dict[str, Any], group: str) -> Any:
        assert _context.current is not None
        return await _context.current.children.call(self, args, kwargs, group)

    def override(
        self,
        *,
        resources: Resources | None = None,
        env_vars: Mapping[str, str] | None = None,
        short_name: str | None = None,
        cache: CacheRequest | None = None,
        retries: int | RetryStrategy | None = None,
        timeout: Duration | Timeout | None = None,
        interruptible: bool | None = None,
        auto_size: bool | None = None,
        **flyte_options: object,
    ) -> Task[P, R]:
        """A copy with other options. Each is replaced whole, resources too."""
        changes = _options.checked(
            "task.override",
            flyte_options,
            resources=resources,
            env_vars=env_vars,
            short_name=short_name,
            cache=cache,
            retries=retries,
            timeout=timeout,
            interruptible=interruptible,
            auto_size=auto_size,
        )
        return Task(self.func, self._environment, {**self._options, **changes})

    def _address(self) -> str:
        """MODULE:NAME, by which another process finds the function."""
        name = self.func.__qualname__
        module = sys.modules.get(self.func.__module__)
        portable = portable_module(self.func.__module__)
        if module is None or portable == "__main__":
            problem = "is defined in a notebook, a prompt or a string, not in a file"
        elif "<" in name:
            problem = "is a lambda" if name.endswith(">") else "is defined inside a function"
        elif _function_in(module, name) is not self.func:
            problem = f"is no longer what {name} means in its module"
        else:
            return f"{portable}:{name}"
        raise TaskImportError(
            f"The task {self.name} {problem}, so its own process could not import it. Define it at "
            "the top level of a .py file, under a name of its own, and import it from there."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._address(), self._environment, self._options)


def _function_in(module: object, name: str) -> Any:
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return next((layer.func for layer in _layers(found) if isinstance(layer, Task)), found)


def find_function(address: str) -> Any:
    module, _, name = address.rpartition(":")
    function = _function_in(import_portable(module), name)
    if function is None:
        raise TaskImportError(
            f"Importing {module} does not define the task {name}. Define it at the top level, "
            'outside `if __name__ == "__main__":`.'
        )
    return function


def _restore(address: str, environment: str, options: dict[str, Any]) -> Task[..., Any]:
    return Task(find_function(address), environment, options)
