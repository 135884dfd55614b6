"""The parts of Flyte that gpuslice lacks. Each is refused by name, rather than ignored."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NoReturn

from .errors import UnsupportedError

_NVIDIA = "Only NVIDIA GPUs are scheduled, as in gpu='A100:1'."
_SECRETS = "A task on the host has your environment; give one in an image env_vars."
_PODS = "Tasks are processes or containers, not pods."
_REUSE = "Each call is a process of its own."
_QUEUES = "Choose a project instead, with init(project=...)."
_SERVER = "The server is the one that the gpuslice command uses; see GPUSLICE_HOME."
_WAITING = "Put asyncio.wait_for around the call, which cancels it."

_ADVICE = {
    "AMD_GPU": _NVIDIA,
    "Device": _NVIDIA,
    "HABANA_GAUDI": _NVIDIA,
    "Neuron": _NVIDIA,
    "TPU": _NVIDIA,
    "Secret": _SECRETS,
    "secrets": _SECRETS,
    "PodTemplate": _PODS,
    "pod_template": _PODS,
    "ReusePolicy": _REUSE,
    "reusable": _REUSE,
    "queue": _QUEUES,
    "domain": _QUEUES,
    "org": _QUEUES,
    "endpoint": _SERVER,
    "api_key": _SERVER,
    "path_or_config": _SERVER,
    "max_queued_time": _WAITING,
    "deadline": _WAITING,
    "Backoff": "The pause before a retry starts at 1 s and doubles up to 5 min.",
    "backoff": "The pause before a retry starts at 1 s and doubles up to 5 min.",
    "Image": "Build the image with podman or docker, and pass its name as image=.",
    "DataFrame": "Pass the data frame itself, or a File.",
    "trace": "Make the function a task, whose result a retried parent finds again.",
    "overwrite_cache": "Change the salt of the task's Cache.",
    "ctx": "A task has GPUSLICE_WORKLOAD and GPUSLICE_ATTEMPT in its environment.",
    "remote": "Find a run with get_run(id).",
    "deploy": "Nothing needs deploying: run() sends the source.",
}

_NAMES = (
    "AMD_GPU Backoff Cron Device FixedRate HABANA_GAUDI Image Neuron PodTemplate ReusePolicy "
    "Secret TPU Trigger app build ctx deploy remote report serve trace"
)

# What Flyte's options are when they are left out, where that is not None, False or empty.
_DEFAULTS: dict[str, object] = {
    "batch_size": 1000,
    "copy_style": "loaded_modules",
    "domain": "development",
    "image_builder": "local",
    "log_format": "console",
    "max_inline_io_bytes": 10 << 20,
}


def refuse(what: str, name: str) -> NoReturn:
    raise UnsupportedError(f"gpuslice does not support {what}. {_ADVICE.get(name, '')}".rstrip())


def check(where: str, given: Mapping[str, object], flytes: str, ours: Iterable[str] = ()) -> None:
    """Accepts, of the options that `flytes` names, only values that ask for nothing."""
    for name, value in given.items():
        if name not in flytes.split():
            import difflib

            near = difflib.get_close_matches(name, list(ours), 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"{where} has no option {name!r}.{hint}")
        if value and value != _DEFAULTS.get(name):
            refuse(f"Flyte's option {name!r} of {where}", name)


def missing_name(name: str) -> NoReturn:
    if name in _NAMES.split():
        refuse(f"flyte.{name}", name)
    raise AttributeError(f"module 'gpuslice' has no attribute {name!r}")
