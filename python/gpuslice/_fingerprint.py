"""A digest that is the same for equal values, in any process.

A pickle's bytes are not: they depend on the order of sets, which differs from one process to the
next, and on which equal objects happen to be one object.
"""

from __future__ import annotations

import copyreg
import hashlib
import marshal
import pickle
import types
from collections.abc import Iterable
from typing import Any

from ._names import portable_module
from ._task import Task
from ._values import PROTOCOL
from .io import _Stored

_PLAIN = {type(None), bool, int, float, complex, str}
_MARSHAL_VERSION = 2  # the last that writes neither identity nor interning
_STRIDE = 1 << 14
_MAX_CYCLES = 1 << 18  # the paths through a dense graph are too many to walk


def fingerprint(value: object, code: set[str] | None = None) -> bytes:
    """Classes, functions and tasks count by their names, which are added to `code`.

    Raises RecursionError for a value that is too deep or too tangled.
    """
    return _Walk(set() if code is None else code).digest(value)


def _hash(kind: str, pieces: Iterable[Any]) -> bytes:
    hasher = hashlib.sha256(kind.encode() + b"\0")
    for piece in pieces:
        hasher.update(piece)
    return hasher.digest()


def _text_length(items: Iterable[object]) -> int:
    return sum(len(item) for item in items if isinstance(item, str))


class _Walk:
    def __init__(self, code: set[str]) -> None:
        self._code = code
        self._depths: dict[int, int] = {}  # of the objects that are being walked
        self._known: dict[int, tuple[bytes, object]] = {}  # the object keeps its id taken
        self._cycles = self._steps = 0

    def digest(self, value: Any) -> bytes:
        kind = type(value)
        self._steps += 1
        if kind is str:
            cuts = range(0, len(value), 1 << 20)
            return _hash(
                "str", (value[i : i + (1 << 20)].encode(errors="surrogatepass") for i in cuts)
            )
        if kind in _PLAIN:
            return _hash("plain", [marshal.dumps(value, _MARSHAL_VERSION)])
        if kind in (bytes, bytearray, pickle.PickleBuffer):
            return _hash(kind.__name__, [value.raw() if kind is pickle.PickleBuffer else value])
        if id(value) in self._known:
            return self._known[id(value)][0]
        if id(value) in self._depths:
            self._cycles += 1
            return _hash(f"cycle {len(self._depths) - self._depths[id(value)]}", [])
        cycles, steps = self._cycles, self._steps
        self._depths[id(value)] = len(self._depths)
        digest = self._compound(value, kind)
        del self._depths[id(value)]
        # Remembering what was much work spares walking shared parts again, at little memory.
        if self._steps - steps > 64 and cycles == self._cycles:
            self._known[id(value)] = digest, value
        if self._cycles > _MAX_CYCLES:
            raise RecursionError("too many ways lead through this value's cycles")
        return digest

    def _compound(self, value: Any, kind: type) -> bytes:
        if kind in (list, tuple):
            strides = (value[i : i + _STRIDE] for i in range(0, len(value), _STRIDE))
            return _hash(kind.__name__, map(self._stride, strides))
        if kind is dict:
            return _hash("dict", sorted(self.digest(k) + self.digest(v) for k, v in value.items()))
        if isinstance(value, (set, frozenset)):
            head = self.digest((kind, getattr(value, "__dict__", None)))
            return _hash("set", [head, *sorted(map(self.digest, value))])
        if isinstance(value, (type, types.FunctionType)):
            self._code.add(address := f"{portable_module(value.__module__)}:{value.__qualname__}")
            return _hash(f"global {address}", [])
        if isinstance(value, Task):
            self._code.add(value._address())
        if isinstance(value, _Stored):
            return _hash(kind.__name__, [self.digest(value._identity())])
        reducer: Any = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(PROTOCOL)
        if isinstance(reduced, str):
            return _hash(f"global {getattr(value, '__module__', '')} {reduced}", [])
        # The fourth and fifth are iterators, over the items of a list and of a dict.
        fields = [list(x) if i in (3, 4) and x is not None else x for i, x in enumerate(reduced)]
        return _hash("object", map(self.digest, fields))

    def _stride(self, items: Any) -> bytes:
        kinds = set(map(type, items))
        if kinds <= _PLAIN and (str not in kinds or _text_length(items) < 1 << 22):
            self._steps += len(items)
            return _hash("plain items", [marshal.dumps(items, _MARSHAL_VERSION)])
        return _hash("items", map(self.digest, items))
