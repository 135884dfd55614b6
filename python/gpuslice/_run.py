"""Starting a run, and following it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from . import _context, _options, _unsupported
from ._task import P, R, T, Task
from ._threads import finish, in_thread
from .errors import TaskImportError

if TYPE_CHECKING:
    from typing import Concatenate

    from ._calls import Call
    from ._client import Client

_FLYTES_OF_INIT = (
    "api_key batch_size domain endpoint headless image_builder images insecure "
    "insecure_skip_verify log_format log_level org path_or_config storage"
)
_FLYTES_OF_RUNS = (
    "annotations copy_bundle_to copy_style custom_context disable_run_cache domain dry_run "
    "interactive_mode labels log_format log_level overwrite_cache queue raw_data_path "
    "run_base_dir service_account version"
)

_defaults: dict[str, Any] = {}


def init(
    *,
    project: str | None = None,
    root_dir: str | os.PathLike[str] | None = None,
    **flyte_options: object,
) -> None:
    """Optional. Sets the project of later runs, and the folder whose modules are local."""
    _unsupported.check("init", flyte_options, _FLYTES_OF_INIT, ["project", "root_dir"])
    if root_dir is not None and not os.path.isdir(root_dir):
        raise NotADirectoryError(f"root_dir={root_dir!r}: there is no such folder.")
    _defaults.clear()
    _defaults.update(_options.checked("init", {}, project=project))
    _defaults["root_dir"] = root_dir and os.path.realpath(root_dir)


def init_from_config(path_or_config: None = None, **options: Any) -> None:
    """As `init`: the configuration is that of the gpuslice command."""
    init(path_or_config=path_or_config, **options)


class _Blocking(Generic[P, R]):
    """A method that also has Flyte's form for async code: `await run.wait.aio()`."""

    def __init__(self, method: Callable[Concatenate[Any, P], R], owner: object = None) -> None:
        self._method, self._owner = method, owner
        self.__doc__ = method.__doc__

    def __get__(self, owner: object, _: object = None) -> _Blocking[P, R]:
        return _Blocking(self._method, owner)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._method(self._owner, *args, **kwargs)

    async def aio(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(lambda: self(*args, **kwargs))


class Run(Generic[T]):
    """A task that was started by `run`, with all that it calls. It goes on without this object."""

    def __init__(self, client: Client | None, workload: dict[str, Any]) -> None:
        self._client, self._workload = client, workload
        self.id: int = workload["id"]
        self.name: str = workload["name"]

    def __repr__(self) -> str:
        return f"<run {self.name}>"

    @property
    def url(self) -> str:
        """The run's workload in the API."""
        return self._client.endpoint.url(f"workloads/{self.id}") if self._client else "local"

    @property
    def state(self) -> str:
        if self._client and not self._has_finished():
            self._workload = self._client.call("GET", f"workloads/{self.id}")
        return str(self._workload["state"])

    def _has_finished(self) -> bool:
        from ._client import FINAL_STATES

        return self._workload["state"] in FINAL_STATES

    def done(self) -> bool:
        return bool(self.state) and self._has_finished()

    @_Blocking
    def wait(self, quiet: bool = True) -> None:
        """Returns when the run has ended in any way. Unless quiet, it shows the tasks meanwhile."""
        import json

        if self._client and not quiet:
            from ._cli.progress import Progress

            Progress(self._client, self.id).follow()
        while self._client and not self._has_finished():
            stream = self._client.open("GET", f"workloads/{self.id}/watch")
            with contextlib.suppress(OSError), contextlib.closing(stream):
                for line in stream.lines():
                    self._workload = json.loads(line)

    def _result(self) -> T:
        from ._outcome import value_of

        self.wait()
        value: T = value_of(self._client, self._workload) if self._client else self._local_value()
        return value

    def _local_value(self) -> Any:
        if self._workload["state"] == "Failed":
            raise self._workload["value"]
        return self._workload["value"]

    @property
    def result(self) -> _Blocking[[], T]:
        """Waits, and returns what the task returned, or raises what it raised."""
        return _Blocking(Run._result, self)

    @_Blocking
    def outputs(self) -> tuple[Any, ...]:
        """The result as Flyte gives it: a tuple of the values that the task returned."""
        value = self._result()
        return value if isinstance(value, tuple) else () if value is None else (value,)

    @_Blocking
    def abort(self) -> None:
        """Cancels the run's unfinished tasks. `wait` returns once they have stopped."""
        if self._client:
            self._client.cancel(self.id)


def get_run(id_or_name: int | str) -> Run[Any]:
    """Finds a run that any process started, or one task of it. A name means its latest run."""
    from urllib.parse import quote

    from . import _client

    client = _client.current(afresh=True)
    workload = client.call("GET", f"workloads/{quote(str(id_or_name), safe='')}")
    if not (workload.get("task") or {}).get("name"):
        raise ValueError(f"{workload['name']} is an ordinary job, and not a task of a pipeline.")
    return Run(client, workload)


def _inheritance() -> dict[str, Any]:
    """What any job on the host takes from its submitter."""
    import resource

    from ._client import to_text

    with open("/proc/self/status") as status:  # os.umask cannot read it without setting it
        masks = [int(line.split()[1], 8) for line in status if line.startswith("Umask:")]
    limits = {
        "max_open_files": resource.RLIMIT_NOFILE,
        "max_stack_bytes": resource.RLIMIT_STACK,
        "max_core_bytes": resource.RLIMIT_CORE,
        "max_locked_bytes": resource.RLIMIT_MEMLOCK,
    }
    return {
        "environment": [to_text(f"{name}={value}") for name, value in os.environ.items()],
        "umask": masks[0] if masks else None,
        # No limit, which is -1 here, is the largest number there.
        **{name: resource.getrlimit(which)[0] % (1 << 63) for name, which in limits.items()},
    }


def _refuse_during_import() -> None:
    if _context.is_importing():
        raise TaskImportError(
            "run() is called while the script is imported, which every task does as it starts. "
            'Put the call under `if __name__ == "__main__":`.'
        )


class _Start:
    """Starts a task with these arguments, and returns at once."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options

    @overload
    def __call__(
        self, task: Task[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Run[T]: ...

    @overload
    def __call__(self, task: Task[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...

    def __call__(self, task: Any, /, *args: Any, **kwargs: Any) -> Run[Any]:
        if not isinstance(task, Task):
            if isinstance(task, Coroutine):
                task.close()
            raise TypeError(
                f"run takes a task and then its arguments, as in run(train, 0.1), not {task!r}."
            )
        _refuse_during_import()
        if self._options.get("mode") == "local":
            return self._run_here(task, args, kwargs)
        from . import _client

        if _context.current is not None:
            child = _context.current.children.start(task, args, kwargs, _context.group_path())
            return Run(_client.current(), {"id": child.id, "name": child.name, "state": "Pending"})
        client, call = self.prepare(task, args, kwargs)
        return Run(client, call.post(os.urandom(16).hex()))

    @overload
    async def aio(
        self, task: Task[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Run[T]: ...

    @overload
    async def aio(self, task: Task[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...

    async def aio(self, task: Any, /, *args: Any, **kwargs: Any) -> Run[Any]:
        _refuse_during_import()  # which the thread could not tell from its own stack
        return await in_thread(functools.partial(self, task, *args, **kwargs))

    def _run_here(self, task: Task[..., Any], args: Any, kwargs: Any) -> Run[Any]:
        try:
            state, value = "Succeeded", finish(task.func(*args, **kwargs))
        except Exception as error:
            state, value = "Failed", error
        name = self._options.get("name", task.name)
        return Run(None, {"id": 0, "name": name, "state": state, "value": value})

    def prepare(self, task: Task[..., Any], args: Any, kwargs: Any) -> tuple[Client, Call]:
        """Sends the source and the arguments. Nothing runs until the call is posted."""
        from . import _calls, _client, _snapshot

        # What is wrong with the call is told before any server is started.
        task._address()
        _calls.named_arguments(task, args, kwargs)
        options = {**_defaults, **self._options}
        client = _client.current(afresh=True)
        code = _context.code or _snapshot.take(
            client, task.func.__module__, options.get("root_dir")
        )
        settings = {
            "python": sys.executable if client.endpoint.runs_jobs_here else None,
            "sdk": _calls.SDK_FOLDER,
            "env_vars": options.get("env_vars", {}),
            "interruptible": options.get("interruptible"),
        }
        call = _calls.Call(client, code, settings, task, (args, kwargs))
        call.fields["priority"] = options.get("priority")
        if "name" in options:
            call.fields.update(name=options["name"], suffix=False)
        if not client.endpoint.of_job:  # else a job started this program, and is the run's parent
            call.fields["project"] = options.get("project", client.project)
            if client.endpoint.runs_jobs_here:
                call.fields["inherit"] = _inheritance()
        return client, call


class RunContext:
    def __init__(self, options: dict[str, Any]) -> None:
        self.run = _Start(options)


def with_runcontext(
    mode: Literal["local", "remote"] | None = None,
    *,
    name: str | None = None,
    project: str | None = None,
    priority: int | None = None,
    env_vars: Mapping[str, str] | None = None,
    interruptible: bool | None = None,
    **flyte_options: object,
) -> RunContext:
    """Options for all the tasks of a run: `with_runcontext(name="first").run(task)`."""
    if mode not in (None, "local", "remote"):
        raise ValueError(f"mode={mode!r}: expected 'remote', or 'local' to run in this process.")
    ours = {
        "name": name,
        "project": project,
        "priority": priority,
        "env_vars": env_vars,
        "interruptible": interruptible,
    }
    _unsupported.check("with_runcontext", flyte_options, _FLYTES_OF_RUNS, ours)
    return RunContext({"mode": mode, **_options.checked("with_runcontext", {}, **ours)})


run = _Start({})
