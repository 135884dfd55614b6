"""Pipelines in which each task gets its own GPU, CPU and memory, with the names of Flyte 2.

Every task imports this package as it starts, so whatever is slow to import is imported where it is
used.
"""

from . import errors, io
from ._context import group
from ._environment import TaskEnvironment
from ._map import map
from ._options import Cache, RetryStrategy, Timeout
from ._resources import GPU, Resources
from ._run import Run, get_run, init, init_from_config, run, with_runcontext
from ._slice import fraction, memory_limit, on_reclaim
from ._task import Task
from ._unsupported import missing_name as _missing_name

__version__ = "0.1.0"

__all__ = [
    "GPU",
    "Cache",
    "Resources",
    "RetryStrategy",
    "Run",
    "Task",
    "TaskEnvironment",
    "Timeout",
    "errors",
    "fraction",
    "get_run",
    "group",
    "init",
    "init_from_config",
    "io",
    "map",
    "memory_limit",
    "on_reclaim",
    "run",
    "with_runcontext",
]

# Hidden from type checkers, which would take any misspelt name for one that exists.
globals()["__getattr__"] = _missing_name
