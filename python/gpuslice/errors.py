"""What gpuslice raises. An exception of a task's own reaches its caller with its own type."""


class BaseRuntimeError(RuntimeError):
    """The base of the errors below. Those about a task that ended carry how it did."""

    workload_id: "int | None" = None
    reason: "str | None" = None
    exit_code: "int | None" = None

    @property
    def code(self) -> str:
        """Flyte's name for the reason."""
        return self.reason or type(self).__name__


class RuntimeUserError(BaseRuntimeError):
    """The cause lies in the pipeline, or in what it asks for."""


class RuntimeSystemError(BaseRuntimeError):
    """The cause lies in the server or the machine."""


class OOMError(RuntimeUserError):
    """A task ran out of host or GPU memory. `reason` says which."""


class TaskTimeoutError(RuntimeUserError):
    """A task ran for longer than its timeout."""


class TaskCancelledError(RuntimeUserError):
    """Somebody cancelled a task."""


class DeadlockError(RuntimeUserError):
    """A task could never fit beside what its waiting ancestors hold."""


class TaskFailedError(RuntimeUserError):
    """A task ended with neither a value nor an exception: it exited, crashed or never started."""


class NonRecoverableError(RuntimeUserError):
    """Raise this in a task to fail it without using its retries."""


class TaskImportError(NonRecoverableError):
    """A task cannot be imported by the process that is to run it."""


class SerializationError(NonRecoverableError):
    """An argument, a result or the source cannot travel between tasks."""


class RefusedError(RuntimeUserError):
    """The server refused a request, such as for resources that the machine does not have."""

    status: "int | None" = None


class ServerError(RuntimeSystemError):
    """The server cannot be reached, or failed at a request."""


class UnsupportedError(NotImplementedError):
    """A feature of Flyte's that gpuslice does not have."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a task: its traceback there, as text."""
