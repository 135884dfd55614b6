"""What the end of a task means to its caller: a value, or which exception."""

from __future__ import annotations

from typing import Any

from . import _values, errors
from ._client import Client, from_text
from ._wording import in_python_terms

_BY_REASON: dict[str, type[errors.BaseRuntimeError]] = {
    "OOMKilled": errors.OOMError,
    "GPUOutOfMemory": errors.OOMError,
    "GPULimitExceeded": errors.OOMError,
    "DiskLimitExceeded": errors.TaskFailedError,
    "Timeout": errors.TaskTimeoutError,
    "Deadlock": errors.DeadlockError,
}


def value_of(client: Client, end: dict[str, Any]) -> Any:
    """`end` is a finished workload."""
    returned, content = False, None
    if end["result"] and end["state"] != "Cancelled":
        returned, content = _values.fetch(client, end["result"], f"the result of {end['name']}")
    if returned and end["state"] == "Succeeded":
        return content
    raised = None
    if content is not None and not returned:
        from ._exceptions import unpack

        raised = unpack(content, end["name"])
    kind = (
        errors.TaskCancelledError if end["state"] == "Cancelled" else _BY_REASON.get(end["reason"])
    )
    if kind is None and raised is not None:
        raise raised from raised.__cause__
    if end["state"] == "Succeeded":
        message = "it exited with status 0 before its function had returned."
    else:
        message = in_python_terms(from_text(end["message"] or end["reason"]))
    error = (kind or errors.TaskFailedError)(f"{end['name']}: {message}")
    error.workload_id, error.reason, error.exit_code = end["id"], end["reason"], end["exit_code"]
    raise error from raised or (None if kind else _last_words(client, end))


def _last_words(client: Client, end: dict[str, Any]) -> errors.RemoteTraceback | None:
    try:
        log = client.exchange("GET", f"workloads/{end['id']}/logs?tail=20")
    except errors.RefusedError:
        return None
    text = log[-4096:].decode(errors="replace").rstrip()
    return errors.RemoteTraceback(f"the last output of {end['name']}\n{text}") if text else None
