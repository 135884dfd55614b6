"""Small values with named fields. A dataclass would add milliseconds to the start of every task."""

from __future__ import annotations

from typing import NoReturn


class Record:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        stated = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(stated)})"


def wrong_type(name: str, value: object, expected: str) -> NoReturn:
    raise TypeError(f"{name}={value!r}: expected {expected}.")


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        wrong_type(name, value, "a whole number")
    if value < 0:
        raise ValueError(f"{name}={value}: must not be negative.")
    return value


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        wrong_type(name, value, "True or False")
    return value
