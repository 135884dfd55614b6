"""Values and other people's text, made fit to print."""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from ..io import _Stored

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_DEPTH = 100


def escape(text: str) -> str:
    """One line that a terminal shows, and does not obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def escape_lines(text: str) -> str:
    return "\n".join(map(escape, text.split("\n")))


def clip(line: str, columns: int) -> str:
    used, line = 0, line.expandtabs()
    for index, character in enumerate(line):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used > columns:
            return line[:index]
    return line


def to_data(value: Any, above: tuple[int, ...] = ()) -> Any:
    """What JSON can hold of a value. Anything else becomes its text."""
    if isinstance(value, enum.Enum):
        return to_data(value.value, above)
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if id(value) in above or len(above) == _MAX_DEPTH:
        return "..."
    above = (*above, id(value))
    if isinstance(value, _Stored):
        return value.path
    if isinstance(value, BaseException):
        return {"type": type(value).__name__, "message": str(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(to_data(key)): to_data(item, above) for key, item in value.items()}
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=repr)
    if isinstance(value, (list, tuple)):
        return [to_data(item, above) for item in value]
    return to_data(value.tolist(), above) if hasattr(value, "tolist") else str(value)


def _yaml_scalar(data: Any) -> str:
    # YAML 1.1 takes 1e-05 for a string, and has no surrogate pairs.
    text = json.dumps(data, ensure_ascii=False)
    if isinstance(data, float) and "." not in text:
        return text.replace("e", ".0e")
    unprintable = r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]"
    return re.sub(unprintable, lambda found: f"\\u{ord(found[0]):04x}", text)


def _yaml_lines(data: Any) -> Iterator[str]:
    if not data or not isinstance(data, (dict, list)):
        yield _yaml_scalar(data)
    elif isinstance(data, list):
        for item in data:
            yield from (("  " if i else "- ") + line for i, line in enumerate(_yaml_lines(item)))
    else:
        for key, item in data.items():
            plain = re.fullmatch(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_]+", key)
            head = f"{key if plain else _yaml_scalar(key)}:"
            if item and isinstance(item, (dict, list)):
                yield head
                yield from ("  " + line for line in _yaml_lines(item))
            else:
                yield f"{head} {_yaml_scalar(item)}"


def document(data: Any, style: str) -> str:
    return json.dumps(data, indent=2) if style == "json" else "\n".join(_yaml_lines(data))
