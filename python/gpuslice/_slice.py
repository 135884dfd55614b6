"""What a task, or any other job, can learn of its part of the GPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

Callback = TypeVar("Callback", bound="Callable[[int], object] | None")

# The library does not wait for a call in progress, so no callback that it has seen may be freed.
_trampolines: list[Any] = []


def fraction() -> float:
    """The part of each of its GPUs that this job was given at its start.

    It is 1.0 for whole GPUs, and outside a job, where nothing limits it; 0.0 in a job without one.
    """
    if "GPU_FRACTION" in os.environ:
        return float(os.environ["GPU_FRACTION"])
    return 0.0 if "GPUSLICE_WORKLOAD" in os.environ else 1.0


def memory_limit() -> int | None:
    """The bytes of each of its GPUs that this job may use, as at its start.

    It is None in a job without a GPU, and outside a job.
    """
    limit = os.environ.get("GPUSLICE_GPU_LIMIT_BYTES")
    return int(limit) if limit else None


def on_reclaim(callback: Callback) -> Callback:
    """Calls `callback(owed_bytes)` when memory that this job has borrowed is to be given back.

    It runs on a thread of its own, with no current CUDA context. A process has one callback, and
    None removes it. Without a GPU, and outside a job, it is never called. It can be a decorator.
    """
    import ctypes
    import errno

    if callback is not None and not callable(callback):
        raise TypeError(f"on_reclaim takes a function of the bytes owed, not {callback!r}.")
    library = ctypes.CDLL(None)
    if not hasattr(library, "gpuslice_on_reclaim"):
        return callback
    library.gpuslice_owed_bytes.restype = ctypes.c_uint64
    trampoline = None
    if callback is not None:

        def notice(_: object) -> None:
            callback(library.gpuslice_owed_bytes())

        trampoline = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(notice)
        if not _trampolines:
            import atexit

            atexit.register(on_reclaim, None)  # a notice must not enter a Python that has ended
        _trampolines.append(trampoline)
    status = -library.gpuslice_on_reclaim(trampoline, None)
    if status not in (0, errno.ENOENT):
        raise OSError(status, f"Cannot subscribe to notices: {os.strerror(status)}")
    return callback
