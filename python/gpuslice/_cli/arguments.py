"""A task's arguments from the command line, converted as its annotations say."""

from __future__ import annotations

import collections.abc
import dataclasses
import datetime
import difflib
import enum
import inspect
import json
import pathlib
import sys
import types
import typing
from typing import Any

from .._task import Task
from ..io import _Stored

_WORDS = {"true": True, "yes": True, "on": True, "1": True}
_WORDS |= {"false": False, "no": False, "off": False, "0": False}
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_EMPTY = inspect.Parameter.empty
_ANYTHING = (Any, object, _EMPTY)
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}


class UsageError(Exception):
    pass


def _resolve(annotation: Any, module: str) -> Any:
    """One at a time, so that a name imported only for type checkers spoils just its own."""
    holder = types.SimpleNamespace(__annotations__={"x": annotation})
    try:
        return typing.get_type_hints(holder, vars(sys.modules[module]))["x"]
    except Exception:
        # Python 3.9 cannot evaluate `int | None`.
        if isinstance(annotation, str) and annotation.endswith("| None"):
            return typing.Optional[_resolve(annotation[:-6].strip(), module)]
        return Any


def _is_a(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _choices(kind: Any) -> dict[str, Any]:
    if typing.get_origin(kind) is typing.Literal:
        return {str(value): value for value in typing.get_args(kind)}
    if _is_a(typing.get_origin(kind) or kind, enum.Enum):
        return dict(kind.__members__)
    return {}


def _is_structured(kind: Any) -> bool:
    base = typing.get_origin(kind) or kind
    if _is_a(base, (str, bytes, enum.Enum)):
        return False
    holds_items = _is_a(base, collections.abc.Collection) or base is collections.abc.Iterable
    return holds_items or dataclasses.is_dataclass(base)


def _from_union(kinds: tuple[Any, ...], value: Any, convert: Any) -> Any:
    problems = []
    # A string is tried last, since anything is one.
    for kind in sorted((x for x in kinds if x is not type(None)), key=lambda x: x is str):
        try:
            return convert(kind, value)
        except ValueError as error:
            problems.append(str(error))
    raise ValueError("; or ".join(problems))


def from_text(kind: Any, text: str) -> Any:
    """Raises ValueError with what was expected."""
    kind = getattr(kind, "__supertype__", kind)  # of a NewType
    base, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if base in _UNIONS:
        optional = type(None) in inner and text in ("None", "null")
        return None if optional else _from_union(inner, text, from_text)
    if choices := _choices(kind):
        by_value = {str(getattr(each, "value", each)): each for each in choices.values()}
        known = {name.lower(): each for name, each in choices.items()} | by_value | choices
        if text not in known:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return known[text]
    if kind in _ANYTHING or kind is str:
        return text
    if kind in _NAMES:
        try:
            return _WORDS[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise ValueError(f"expected {_NAMES[kind]}") from None
    if _is_structured(kind):
        try:
            return _from_json(kind, json.loads(text))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"expected JSON ({error})") from None
    return _object_from_text(base, text)


def _object_from_text(kind: Any, text: str) -> Any:
    if _is_a(kind, _Stored):
        try:
            stored = text.startswith("gpuslice://")
            return kind.from_existing_remote(text) if stored else kind.from_local_sync(text)
        except (OSError, NotImplementedError) as error:
            raise ValueError(str(error).rstrip(".")) from None
    if _is_a(kind, pathlib.PurePath):
        return kind(text)
    if _is_a(kind, (datetime.date, datetime.time)):
        return kind.fromisoformat(text)
    if kind is datetime.timedelta:
        return datetime.timedelta(seconds=from_text(float, text))
    if kind is bytes:
        return text.encode(errors="surrogateescape")
    raise ValueError(f"{type_name(kind)} cannot be given on the command line; pass it to run()")


def _from_json(kind: Any, data: Any) -> Any:
    base, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind in _ANYTHING or (data is None and type(None) in inner):
        return data
    if base in _UNIONS:
        return data if type(data) in inner else _from_union(inner, data, _from_json)
    if not _is_structured(kind):
        if isinstance(data, (list, dict, type(None))) or (kind is str and type(data) is not str):
            raise ValueError(
                f"expected {_NAMES.get(kind, type_name(kind))}, not {json.dumps(data)}"
            )
        return from_text(kind, str(data))
    if dataclasses.is_dataclass(base) or (hasattr(base, "_fields") and isinstance(data, dict)):
        return _record_from_json(base, data)
    if _is_a(base, collections.abc.Mapping):
        if not isinstance(data, dict):
            raise ValueError(f"expected a JSON object, not {json.dumps(data)}")
        keys, values = inner if len(inner) == 2 else (Any, Any)
        return {from_text(keys, key): _from_json(values, item) for key, item in data.items()}
    if not isinstance(data, list):
        raise ValueError(f"expected a JSON array, not {json.dumps(data)}")
    if hasattr(base, "_fields"):
        return _record_from_json(base, dict(zip((*base._fields, "..."), data)))
    if base is tuple and inner and ... not in inner:
        if len(data) != len(inner):
            raise ValueError(f"expected {len(inner)} items, not {len(data)}")
        return tuple(map(_from_json, inner, data))
    if base.__module__ == "numpy":
        return sys.modules["numpy"].array(data)
    items = [_from_json(inner[0] if inner else Any, item) for item in data]
    return items if inspect.isabstract(base) else base(items)


def _record_from_json(kind: Any, data: Any) -> Any:
    if not isinstance(data, dict):
        raise ValueError(f"expected a JSON object with the fields of {kind.__name__}")
    fields, values = inspect.signature(kind).parameters, {}
    for name, item in data.items():
        if name not in fields:
            raise ValueError(f"{kind.__name__} has no field {name!r}, only {', '.join(fields)}")
        try:
            values[name] = _from_json(_resolve(fields[name].annotation, kind.__module__), item)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    try:
        return kind(**values)
    except TypeError as error:
        raise ValueError(str(error)) from None


def type_name(kind: Any) -> str:
    base = typing.get_origin(kind) or kind
    if base in _UNIONS:
        return "|".join(type_name(x) for x in typing.get_args(kind) if x is not type(None))
    if choices := _choices(kind):
        return "|".join(choices)
    if _is_structured(kind):
        return "JSON"
    return "STR" if kind in _ANYTHING else getattr(base, "__name__", str(kind)).upper()


class Parameters:
    def __init__(self, task: Task[..., Any]) -> None:
        self._task = task
        everything = inspect.signature(task.func).parameters.values()
        self._named = {
            x.name: x for x in everything if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        }
        self._kinds = {name: self._kind_of(each) for name, each in self._named.items()}

    def _kind_of(self, parameter: inspect.Parameter) -> Any:
        if parameter.annotation is not _EMPTY:
            return _resolve(parameter.annotation, self._task.func.__module__)
        default = parameter.default
        return Any if default is None or default is _EMPTY else type(default)

    def takes(self, flag: str) -> bool:
        return flag.startswith("--") and self._name_of(flag) is not None

    def _name_of(self, flag: str) -> str | None:
        name = flag[2:].partition("=")[0].replace("-", "_")
        if name.startswith("no_") and name not in self._named and self._is_switch(name[3:]):
            return name[3:]
        return name if name in self._named else None

    def _is_switch(self, name: str) -> bool:
        return name in self._kinds and type_name(self._kinds[name]) == "BOOL"

    def read(self, words: list[str], values: dict[str, Any]) -> None:
        """Takes one argument off the front of `words`."""
        flag, equals, text = words.pop(0).partition("=")
        name = self._name_of(flag)
        assert name is not None
        if flag[2:].replace("-", "_") != name:
            if equals:
                raise UsageError(f"{flag} takes no value.")
            text = "false"
        elif not equals and self._is_switch(name):
            text = words.pop(0) if words and words[0].lower() in _WORDS else "true"
        elif not equals:
            if not words or self.takes(words[0]):
                raise UsageError(f"{flag} needs a value: {type_name(self._kinds[name])}.")
            text = words.pop(0)
        if name in values:
            raise UsageError(f"{flag} is given twice. A list is written as JSON: '[1, 2]'.")
        try:
            values[name] = from_text(self._kinds[name], text)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{flag} {text[:200]}: {error}.") from None

    def refuse(self, word: str) -> UsageError:
        flags = [_flag(name) for name in self._named]
        near = difflib.get_close_matches(word.partition("=")[0], flags, 1)
        hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(flags) or 'none'}."
        return UsageError(f"{self._task.name} has no argument {word[:200]}. {hint}")

    def complete(self, values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        missing = [x for x in self._named.values() if x.default is _EMPTY and x.name not in values]
        if missing:
            needs = " ".join(f"{_flag(x.name)} {type_name(self._kinds[x.name])}" for x in missing)
            raise UsageError(f"{self._task.name} needs {needs}.")
        by_place = [x for x in self._named.values() if x.kind is x.POSITIONAL_ONLY]
        return tuple(values.pop(x.name, x.default) for x in by_place), values

    def help_rows(self) -> list[tuple[str, str]]:
        rows = []
        for name, parameter in self._named.items():
            flag, default = _flag(name), parameter.default
            form = f"{flag} {type_name(self._kinds[name])}"
            shown = default.name if isinstance(default, enum.Enum) else repr(default)
            rows.append(
                (
                    f"{flag}, --no-{flag[2:]}" if self._is_switch(name) else form,
                    "required" if default is _EMPTY else f"default: {shown}",
                )
            )
        return rows


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
