"""Turns the call of a task into a workload."""

from __future__ import annotations

import functools
import inspect
import json
import os
import re
from typing import TYPE_CHECKING, Any

from . import _context, _values
from ._blobs import Content
from ._client import Client, to_text
from ._fingerprint import fingerprint
from ._wording import in_python_terms
from .errors import RefusedError

if TYPE_CHECKING:
    from ._code import Code
    from ._task import Task

SDK_FOLDER = os.path.dirname(os.path.abspath(__file__))

_MAX_NAME = 50  # of 63, which leaves room for the suffix
_MAX_LABEL = 200

# Where this package may be missing: fetch it, and go on as _start.py would.
_BOOTSTRAP = """\
import json, os, socket, sys, time
if sys.version_info < (3, 9): sys.exit("gpuslice: a task's image needs Python 3.9 or later")
env = os.environ
def connect():
    if "GPUSLICE_JOB_SOCKET" in env:
        s = socket.socket(socket.AF_UNIX)
        s.connect(env["GPUSLICE_JOB_SOCKET"])
        return s, "", "localhost"
    import ssl, urllib.parse
    url = urllib.parse.urlsplit(env["GPUSLICE_JOB_URL"])
    port = url.port or (443 if url.scheme == "https" else 80)
    s = socket.create_connection((url.hostname, port), 30)
    if url.scheme == "https":
        trust = ssl.create_default_context(cadata=env.get("GPUSLICE_JOB_CA"))
        s = trust.wrap_socket(s, server_hostname=url.hostname)
    return s, url.path.rstrip("/"), url.netloc
tries = 0
while True:
    try:
        s, prefix, host = connect()
        with s:
            s.sendall(("GET %s/api/v1/blobs/%s HTTP/1.0\\r\\nHost: %s\\r\\n"
                       "Authorization: Bearer %s\\r\\n\\r\\n"
                       % (prefix, sys.argv[1], host, env["GPUSLICE_JOB_TOKEN"])).encode())
            answer = json.loads(s.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2])
        break
    except (OSError, ValueError) as error:
        tries += 1
        if tries == 25: print("gpuslice: waiting for the server:", error, file=sys.stderr)
        time.sleep(0.2)
folder = env["GPUSLICE_SCRATCH"] + "/.gpuslice/sdk/gpuslice/"
os.makedirs(folder)
for name, text in answer.get("files") or sys.exit("gpuslice: %s" % answer):
    with open(folder + name, "w", encoding="utf-8") as file: file.write(text)
os.execv(sys.executable, [sys.executable, folder + "_start.py", "image"] + sys.argv[2:])
"""


@functools.cache
def _sdk() -> Content:
    files = []
    for name in sorted(os.listdir(SDK_FOLDER)):
        if name.endswith(".py"):
            with open(os.path.join(SDK_FOLDER, name), encoding="utf-8") as file:
                files.append((name, file.read()))
    return Content([json.dumps({"files": files}).encode()], "this package")


@functools.lru_cache(maxsize=256)
def _signature(function: Any, follow_wrapped: bool) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def named_arguments(task: Task[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    """The same whichever way they are passed. Raises TypeError as the call itself would."""
    try:
        try:
            bound = _signature(task.func, True).bind(*args, **kwargs)
        except TypeError:  # a decorator may supply some of them
            bound = _signature(task.func, False).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{task.name}(): {error}") from None
    defaults = {
        name: parameter.default
        for name, parameter in bound.signature.parameters.items()
        if isinstance(parameter.default, (type(None), int, float, str))
    }
    return {**defaults, **bound.arguments}


def _workload_fields(task: Task[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    options = task._options
    variables = {**options.get("env_vars", {}), **settings["env_vars"]}
    name = f"{task._environment}.{options['short_name']}" if "short_name" in options else task.name
    interruptible = settings["interruptible"]
    # From another machine, no Python is known, and the project's image is as good as any.
    automatic_image = "none" if settings["python"] else None
    auto_size = options.get("auto_size", task.resources.auto_size)
    return {
        "name": re.sub(r"[^A-Za-z0-9._-]", "_", name)[:_MAX_NAME],
        "suffix": True,
        "config": task.resources.config,
        "config_option": task.resources.config_option,
        "resources": task.resources._document(bool(auto_size)),
        "image": automatic_image if options["image"] == "auto" else options["image"],
        "env": [to_text(f"{key}={value}") for key, value in sorted(variables.items())],
        "retries": options["retries"].count if "retries" in options else 0,
        "timeout_ms": options["timeout"]._milliseconds() if "timeout" in options else None,
        "preemptible": options.get("interruptible") if interruptible is None else interruptible,
        "auto_size": auto_size,
    }


def _is_cached(task: Task[..., Any]) -> bool:
    return "cache" in task._options and task._options["cache"].behavior != "disable"


def _cache_key(task: Task[..., Any], code: Code, inputs: dict[str, Any], fields: Any) -> str | None:
    if not _is_cached(task):
        return None
    cache = task._options["cache"]
    for name in cache.ignored_inputs:
        if name not in inputs and name not in _signature(task.func, True).parameters:
            raise ValueError(f"ignored_inputs names {name!r}, which {task.name} does not take.")
    counted = {name: each for name, each in inputs.items() if name not in cache.ignored_inputs}
    if cache.behavior == "override":
        version = cache.version_override
    else:
        from ._version import version_of

        passed = (address for _, addresses in counted.values() for address in addresses)
        version = version_of(code, task._address(), passed), fields["image"], fields["env"]
    return fingerprint((task.name, version, cache.salt, counted)).hex()


def _describe_input(value: object, blob: str) -> tuple[bytes | str, set[str]]:
    """Its digest, and the names of the classes and functions in it."""
    addresses: set[str] = set()
    try:
        return fingerprint(value, addresses), addresses
    except RecursionError:
        return blob, addresses  # which may differ for equal values, but never the reverse


class Call:
    """A call whose arguments have been sent. Equal calls in a task have one `identity`."""

    def __init__(
        self,
        client: Client,
        code: Code,
        settings: dict[str, Any],
        task: Task[..., Any],
        arguments: tuple[tuple[Any, ...], dict[str, Any]],
        group: str = "",
    ) -> None:
        address, named = task._address(), named_arguments(task, *arguments)
        self._client, self._name = client, task.name
        self.fields = fields = _workload_fields(task, settings)
        blobs = {code.digest}
        sent = _values.send(client, (settings, *arguments), f"the arguments of {task.name}", blobs)
        # Reading a large value once more is of no use to a run's first task, unless it is cached.
        needed = named if _context.current is not None or _is_cached(task) else {}
        inputs = {name: _describe_input(value, sent) for name, value in needed.items()}
        self.identity = fingerprint((address, group, fields, inputs))
        cache_key = _cache_key(task, code, inputs, fields)

        if fields["image"] == "none" and settings["python"]:
            start = [settings["python"], os.path.join(settings["sdk"], "_start.py"), "host"]
            # The worker goes to the submitter's folder itself, and does without if that has gone.
            fields["working_dir"] = "/"
        else:
            blobs.add(_sdk().upload(client))
            start = ["python3", "-c", _BOOTSTRAP, _sdk().digest]
            fields["replace_entrypoint"] = True
        fields["command"] = [to_text(word) for word in (*start, address, code.digest, sent)]
        label = (group + task._options.get("short_name", task.name)).encode(errors="replace")
        fields["task"] = {
            "name": label[-_MAX_LABEL:].decode(errors="ignore"),
            "cache_key": cache_key,
            "blobs": sorted({*blobs, sent}),
        }

    def post(self, key: str) -> dict[str, Any]:
        """Returns the workload, which may have finished already."""
        self.fields["task"]["key"] = key
        try:
            workload: dict[str, Any] = self._client.call("POST", "workloads", self.fields)
        except RefusedError as error:
            error.args = (f"{self._name}: {in_python_terms(str(error))}",)
            raise
        return workload
