"""The server's messages name flags and fields. Here they get the names that a pipeline uses."""

from __future__ import annotations

import json
import re

_OPTION = r"--(gpu|cpu|memory|disk|shm|timeout|priority)"
_VALUE = r"'[^']*'|(?:[\w-]+:)?\d(?:[\w.+-]*\w)?"
_FLAG = rf"{_OPTION}((?:-portion|-memory)?-limit)? ({_VALUE})"

# Advice that Resources cannot follow.
_ONLY_FOR_COMMANDS = (
    r", or a part of each with --gpu-devices-request \d+ --gpu-portion-request [\d.]*\d",
    r" If the program takes its own fraction .*? add --gpu-view card\.",
)


def _literal(value: str) -> str:
    return value if re.fullmatch(r"\d+(\.\d+)?", value) else json.dumps(value.strip("'"))


def _keywords(flags: re.Match[str]) -> str:
    """A request and a limit that differ become a pair."""
    stated: dict[str, list[str]] = {}
    for name, _, value in re.findall(_FLAG, flags[0]):
        values = stated.setdefault(name, [])
        if _literal(value) not in values:
            values.append(_literal(value))
    return ", ".join(
        f"{name}={values[0]}" if len(values) == 1 else f"{name}=({', '.join(values)})"
        for name, values in stated.items()
    )


def _as_keywords(sentence: re.Match[str]) -> str:
    """A limit is stated only with its request, which the sentence names too."""
    return re.sub(r", --[\w-]+-limit", "", sentence[0]).replace("--auto-size", "auto_size")


def in_python_terms(message: str) -> str:
    for advice in _ONLY_FOR_COMMANDS:
        message = re.sub(advice, "", message)
    message = message.replace("--config-option", "config_option")
    message = message.replace("with --config ", "with Resources(config=...) ")
    message = re.sub(r"so leave out .*?\. ", _as_keywords, message)
    message = re.sub(rf"{_FLAG}(?: {_FLAG})*", _keywords, message)
    message = re.sub(rf"(?<=with ){_OPTION}(?![\w-])", r"\1=...", message)
    message = re.sub(rf"{_OPTION}(?![\w-])", r"\1", message)
    message = re.sub(r"resources\.(\w+)\.(?:\w+_)?(request|limit)\w*", r"the \1 \2", message)
    message = re.sub(r"resources\.(gpu|cpu|memory|disk|shm)(?:\.\w+)?", r"\1", message)
    return message.replace("--auto-size", "auto_size").replace("--image none", 'image="auto"')
