"""The options of a task, which it takes from its environment, its decorator and its overrides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Union

from . import _unsupported
from ._record import Record, switch, whole_number, wrong_type
from ._resources import Resources

if TYPE_CHECKING:
    from datetime import timedelta

    Duration = Union[float, timedelta]
    CacheRequest = Union[Literal["auto", "override", "disable"], bool, "Cache"]


class Timeout(Record):
    """How long each attempt may run, in seconds or as a timedelta. 0 means no limit."""

    def __init__(
        self,
        max_runtime: Duration | None = None,
        max_queued_time: Duration | None = None,
        deadline: Duration | None = None,
    ) -> None:
        others = {"max_queued_time": max_queued_time, "deadline": deadline}
        _unsupported.check("Timeout", others, "max_queued_time deadline")
        self.max_runtime = max_runtime
        self._milliseconds()

    def _milliseconds(self) -> int | None:
        given: Any = self.max_runtime or 0
        seconds = given.total_seconds() if hasattr(given, "total_seconds") else given
        if isinstance(seconds, bool) or not isinstance(seconds, (int, float)):
            wrong_type("timeout", given, "seconds, a timedelta or a Timeout")
        if not 0 <= seconds < float("inf"):
            raise ValueError(f"timeout={given!r}: expected a time from 0 up; 0 means none.")
        return max(1, round(seconds * 1000)) if seconds else None


class RetryStrategy(Record):
    def __init__(self, count: int, backoff: None = None) -> None:
        _unsupported.check("RetryStrategy", {"backoff": backoff}, "backoff")
        self.count = whole_number("retries", count)


class Cache(Record):
    """`auto` keys results on the task's code, and `override` on `version_override` instead."""

    def __init__(
        self,
        behavior: Literal["auto", "override", "disable"] = "auto",
        version_override: str | None = None,
        serialize: bool = False,
        ignored_inputs: str | Iterable[str] = (),
        salt: str = "",
        policies: None = None,
    ) -> None:
        others = {"serialize": serialize, "policies": policies}
        _unsupported.check("Cache", others, "serialize policies")
        if behavior not in ("auto", "override", "disable"):
            raise ValueError(f"cache={behavior!r}: expected 'auto', 'disable' or a Cache.")
        if behavior == "override" and not version_override:
            raise ValueError("cache='override' needs a version: Cache('override', 'v1').")
        self.behavior = behavior
        self.version_override = version_override
        self.ignored_inputs = strings("ignored_inputs", ignored_inputs)
        self.salt = salt


def strings(name: str, value: object) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    items = tuple(value) if several else (value,)  # type: ignore[arg-type]
    if not all(isinstance(item, str) or hasattr(item, "__fspath__") for item in items):
        wrong_type(name, value, "a string, or a list of strings")
    return tuple(map(str, items))


def _variables(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        wrong_type(name, value, "a dict of strings")
    for key, text in value.items():
        if not isinstance(key, str) or not key or "=" in key:
            raise ValueError(f"{name}: {key!r} cannot be the name of a variable.")
        if not isinstance(text, str):
            wrong_type(f"{name}[{key!r}]", text, "a string")
    return dict(value)


def _resources(name: str, value: object) -> Resources:
    return value if isinstance(value, Resources) else wrong_type(name, value, "Resources(...)")


def _text(name: str, value: object) -> str:
    return value if isinstance(value, str) and value else wrong_type(name, value, "a name")


def _cache(_: str, value: Any) -> Cache:
    if isinstance(value, bool):
        value = "auto" if value else "disable"
    return value if isinstance(value, Cache) else Cache(value)


_CONVERTERS: dict[str, Any] = {
    "resources": _resources,
    "image": _text,
    "short_name": _text,
    "project": _text,
    "name": _text,
    "env_vars": _variables,
    "cache": _cache,
    "retries": lambda _, value: value if isinstance(value, RetryStrategy) else RetryStrategy(value),
    "timeout": lambda _, value: value if isinstance(value, Timeout) else Timeout(value),
    "interruptible": switch,
    "auto_size": switch,
    "priority": whole_number,
}

_FLYTES = (
    "docs links max_inline_io_bytes plugin_config pod_template queue report reusable secrets "
    "task_resolver triggers"
)
_OF_ENVIRONMENTS = ("resources", "image", "env_vars")


def checked(where: str, others: Mapping[str, object], **options: object) -> dict[str, Any]:
    """Returns those of `options` that are stated, each in its one form."""
    for name in _OF_ENVIRONMENTS:
        if name in others:
            way = "clone_with()" if name == "image" else f"task.override({name}=...)"
            raise TypeError(f"{where} takes no {name}. State it in the TaskEnvironment, or {way}.")
    _unsupported.check(where, others, _FLYTES, options)
    stated = ((name, value) for name, value in options.items() if value is not None)
    return {name: _CONVERTERS[name](name, value) for name, value in stated}
