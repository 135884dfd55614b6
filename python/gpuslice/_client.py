"""The server's API. Every request of ours is safe to repeat, and is repeated after a restart."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from ._http import Connection, Endpoint
from .errors import RefusedError, ServerError

FINAL_STATES = ("Succeeded", "Failed", "Cancelled")

_PATIENCE_S = 60  # outside a task; a task waits for its server without limit
_MAX_IDLE_CONNECTIONS = 4
_COME_BACK_LATER = (408, 429, 502, 503, 504)  # only a proxy says 502 and 504


class Client:
    def __init__(self, endpoint: Endpoint, project: str | None = None) -> None:
        self.endpoint = endpoint
        self.project = project
        self._idle: list[Connection] = []
        self._was_reached = False

    def open(self, method: str, route: str, body: bytes | memoryview = b"") -> Connection:
        """Returns once the server has said yes. Read the body, and then `release` it."""
        started, pause_s = time.monotonic(), 0.0
        while True:
            try:
                connection = self._connection()
                connection.request(method, route, body)
                self._was_reached = True
                if connection.status < 400:
                    return connection
                answer = b"".join(connection.pieces())
                if connection.status not in _COME_BACK_LATER:
                    raise _refusal(connection.status, answer)
                cause = "it is stopping, or busy"
            except OSError as error:
                cause = error.strerror or str(error)
            self._idle.clear()
            # The first failure is usually just a connection that the server had closed.
            if pause_s and not self.endpoint.of_job:
                self._revive(cause, give_up=time.monotonic() - started > _PATIENCE_S)
            time.sleep(pause_s)
            pause_s = min(0.5, 2 * pause_s or 0.01)

    def _revive(self, cause: str, give_up: bool) -> None:
        """Starts a personal server again, as any command would. Others are waited for."""
        if self.endpoint.is_remote and not self._was_reached:
            raise ServerError(f"Cannot reach {self.endpoint.place}: {cause}")
        try:
            if not self.endpoint.is_remote:
                _start_server()
        except ServerError as error:
            cause = str(error)
        if give_up:
            raise ServerError(
                f"The server at {self.endpoint.place} has not answered for {_PATIENCE_S} s, though "
                f"its runs go on: {cause}"
            )

    def _connection(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return Connection(self.endpoint)

    def release(self, connection: Connection) -> None:
        if connection.reusable and len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def exchange(self, method: str, route: str, body: bytes | memoryview = b"") -> bytes:
        while True:
            connection = self.open(method, route, body)
            try:
                return b"".join(connection.pieces())
            except OSError:
                time.sleep(0.01)
            finally:
                self.release(connection)

    def call(self, method: str, route: str, document: object = None) -> Any:
        body = b"" if document is None else json.dumps(document).encode()
        return json.loads(self.exchange(method, route, body) or b"null")

    def cancel(self, workload_id: int) -> None:
        try:
            self.call("POST", f"workloads/{workload_id}/cancel")
        except RefusedError as error:
            if error.status not in (404, 409):  # it has been deleted, or has finished
                raise


def _refusal(status: int, answer: bytes) -> Exception:
    try:
        detail = json.loads(answer)["detail"]
    except (ValueError, KeyError):
        detail = f"The server answered with status {status}."
    if status >= 500:
        return ServerError(detail)
    error = RefusedError(detail)
    error.status = status
    return error


def _program() -> str:
    return os.environ.get("GPUSLICE_PROGRAM") or "gpuslice"


def _start_server() -> Any:
    import subprocess

    program = _program()
    command = [program, "server", "start", "-o", "json"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise ServerError(
            f"Cannot run {program}: {error.strerror}. This package is only a client of that "
            "program. Put it on the PATH, or set GPUSLICE_PROGRAM to where it is. For a server "
            "elsewhere, set GPUSLICE_URL and GPUSLICE_TOKEN."
        ) from None
    if done.returncode != 0:
        raise ServerError(done.stderr.decode(errors="replace").strip().removeprefix("gpuslice: "))
    return json.loads(done.stdout)


def to_text(value: str) -> str | dict[str, str]:
    """The API's way to write a string that may not be UTF-8."""
    try:
        value.encode()
    except UnicodeEncodeError:
        import base64

        return {"base64": base64.b64encode(os.fsencode(value)).decode()}
    return value


def from_text(value: str | dict[str, str]) -> str:
    if isinstance(value, str):
        return value
    import base64

    return os.fsdecode(base64.b64decode(value["base64"]))


_current: Client | None = None


def use(client: Client | None) -> None:
    global _current
    _current = client


def _forget_connections() -> None:
    if _current is not None:
        _current._idle.clear()


os.register_at_fork(after_in_child=_forget_connections)


def _of_this_job() -> Client:
    token = os.environ["GPUSLICE_JOB_TOKEN"]
    if "GPUSLICE_JOB_SOCKET" in os.environ:
        return Client(Endpoint(os.environ["GPUSLICE_JOB_SOCKET"], token, of_job=True))
    from ._remote import RemoteEndpoint

    return Client(RemoteEndpoint(os.environ["GPUSLICE_JOB_URL"], token, None, of_job=True))


def _of_this_user() -> Client:
    import shutil

    url = os.environ.get("GPUSLICE_URL") or "local"
    if url == "local" and "GPUSLICE_JOB_URL" in os.environ:
        return _of_this_job()  # a pod, in which the program would start a server of its own
    if shutil.which(_program()):
        status = _start_server()
    elif url != "local":
        status = {"url": url, "project": None, "login_file": None}
    elif "GPUSLICE_JOB_TOKEN" in os.environ:
        return _of_this_job()
    else:
        status = _start_server()  # which says what is missing
    if not status["url"]:
        endpoint = Endpoint(from_text(status["socket"]))
        endpoint.runs_jobs_here = not status.get("kubernetes")
        return Client(endpoint, status["project"])
    from ._remote import endpoint_for

    login_file = from_text(status["login_file"] or "")
    return Client(endpoint_for(status["url"], login_file), status["project"])


def current(*, afresh: bool = False) -> Client:
    """The task's server, or else the one that the gpuslice command uses, started if need be."""
    if _current is not None and (_current.endpoint.of_job or not afresh):
        return _current
    client = _of_this_job() if "GPUSLICE_TASK_ID" in os.environ else _of_this_user()
    use(client)
    return client
