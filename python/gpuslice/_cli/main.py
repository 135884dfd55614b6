"""The command line: choose a task of a file, start it, follow it, and print what came of it."""

from __future__ import annotations

import contextlib
import difflib
import inspect
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

from .. import _context, _names, errors
from .._client import Client, from_text
from .._exceptions import describe
from .._run import Run, with_runcontext
from .._task import Task
from . import text
from .arguments import Parameters, UsageError
from .progress import Progress

_OWN_ERROR = 125
_USAGE = "Usage: gpuslice run [flags] FILE.py [TASK] [--ARGUMENT VALUE]..."
_FLAGS = [
    ("-p, --project NAME", "the project that the run belongs to"),
    ("-o, --output FORMAT", "json or yaml"),
    ("-q, --quiet", "show neither the tasks nor what they print"),
    ("-d, --detach", "print the run's name, and leave it running"),
    ("--name NAME", "the run's name (default: the task's, with its id)"),
]
_SHORT = {"-p": "--project", "-o": "--output", "-q": "--quiet", "-d": "--detach", "-h": "--help"}


def _note(message: str) -> None:
    print(f"gpuslice: {text.escape_lines(message)}", file=sys.stderr)


def _read_flag(words: list[str], flags: dict[str, Any]) -> bool:
    """Takes one of our own flags off the front, if there is one."""
    word = words[0]
    if word[:2] in _SHORT and len(word) > 2:
        word = f"{word[:2]}={word[2:].removeprefix('=')}"
    flag, equals, value = word.partition("=")
    flag = _SHORT.get(flag, flag)
    if flag in ("--quiet", "--detach", "--help") and not equals:
        flags[flag[2:]] = bool(words.pop(0))
    elif flag in ("--project", "--output", "--name"):
        words.pop(0)
        if not equals and not words:
            raise UsageError(f"{flag} needs a value.")
        flags[flag[2:]] = value if equals else words.pop(0)
        if flags.get("output", "json") not in ("json", "yaml"):
            raise UsageError(f"{flag} {flags['output']}: expected json or yaml.")
    else:
        return False
    return True


def _read_word(words: list[str], flags: dict[str, Any]) -> str | None:
    """The next word that is no flag, unless a flag that is not ours comes first."""
    while words and _read_flag(words, flags):
        pass
    return words.pop(0) if words and not words[0].startswith("-") else None


def _import(file: str) -> dict[str, Task[..., Any]]:
    """Imports the file as its tasks will, and returns them."""
    path = os.path.realpath(file)
    if not os.path.isfile(path):
        raise UsageError(f"there is no file {file}.")
    folder, name = os.path.dirname(path), _names.name_for_script(path)
    # In place of the working folder, which -m and -c put first.
    sys.path[: sys.path[0] in ("", os.getcwd())] = [folder]
    packages = []
    while name != _names.SCRIPT and os.path.exists(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        if not package.isidentifier():
            folder = os.path.join(folder, package)
            break
        packages.append(package)
    sys.argv[:], _context.finding_tasks = [file], True
    with contextlib.redirect_stdout(sys.stderr):
        if packages:  # so that its relative imports work
            sys.path.insert(0, folder)
            module = _names.import_portable(".".join([*reversed(packages), name]))
        else:
            module = _names.import_file(_names.SCRIPT if name in sys.modules else name, path)
    _context.finding_tasks = False
    return {name: value for name, value in vars(module).items() if isinstance(value, Task)}


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    width = max((len(left) for left, _ in rows), default=0)
    lines = (f"\n  {left:{width}}  {right}".rstrip() for left, right in rows)
    return f"\n{heading}:{''.join(lines)}\n" if rows else ""


def _list_tasks(file: str, tasks: dict[str, Task[..., Any]], style: str | None) -> None:
    summaries = {
        name: (inspect.getdoc(x.func) or "").partition("\n")[0] for name, x in tasks.items()
    }
    if style:
        rows = [{"name": x, "task": tasks[x].name, "summary": summaries[x]} for x in tasks]
        print(text.document(rows, style))
        return
    tables = _table(f"Tasks of {file}", list(summaries.items())) + _table("Flags", _FLAGS)
    print(text.escape_lines(f"{_USAGE}\n{tables}\nFor a task's arguments, add TASK --help."))


def _explain_task(file: str, name: str, task: Task[..., Any]) -> None:
    about = "\n\n".join(filter(None, [inspect.getdoc(task.func), f"It gets {task.resources}."]))
    usage = _USAGE.replace("FILE.py [TASK]", f"{file} {name}")
    tables = _table("Arguments", Parameters(task).help_rows()) + _table("Flags", _FLAGS)
    print(text.escape_lines(f"{usage}\n\n{about}\n{tables}"), end="")


def _choose(file: str, name: str, tasks: dict[str, Task[..., Any]]) -> Task[..., Any]:
    known = {task.name: task for task in reversed(tasks.values())} | tasks
    for spelling in name, name.replace("-", "_"):
        if spelling in known:
            return known[spelling]
    near = difflib.get_close_matches(name, tasks, 1)
    hint = f"Did you mean {near[0]}?" if near else f"It has {', '.join(tasks)}."
    raise UsageError(f"{file} has no task {name}. {hint}")


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM is only noted. A second one ends us, as a hang-up does."""
    noted: list[int] = []

    def note(number: int, _: object) -> None:
        noted.append(number)
        signal.signal(number, signal.SIG_DFL)

    numbers = [x for x in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(x) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _follow(client: Client, run: Run[Any], quiet: bool, noted: list[int]) -> None:
    progress, cancelled = Progress(client, run.id), False

    def heed_signals() -> None:
        nonlocal cancelled
        if noted and not cancelled:
            cancelled = True
            progress.say(f"gpuslice: cancelling {run.name}. Ctrl-C again leaves it to stop alone.")
            run.abort()

    if not quiet:
        progress.follow(heed_signals)
    pause_s = 0.005
    while not run.done():
        heed_signals()
        time.sleep(pause_s := min(0.25, pause_s * 1.2))


def _failure_text(error: BaseException, run: Run[Any]) -> str:
    """The task's own traceback or last output, and then what the server made of its end."""
    cause = error.__cause__
    if isinstance(cause, errors.RemoteTraceback):
        earlier = str(cause).partition("\n")[2]
        if getattr(error, "workload_id", None) != run.id:
            return earlier
    else:
        earlier = _failure_text(cause, run) if cause else ""
    return f"{earlier}\n{type(error).__name__}: {error}".lstrip("\n")


def _conclude(run: Run[Any], style: str | None) -> int:
    value, failure = None, None
    try:
        value = run.result()
    except Exception as error:
        if run.state == "Succeeded" and not isinstance(error, errors.TaskFailedError):
            raise
        failure = {**text.to_data(error), "traceback": _failure_text(error, run)}
    workload = run._workload
    if style:
        fields = {key: workload[key] for key in ("id", "name", "state", "reason", "exit_code")}
        outcome = {"result": text.to_data(value), "error": failure}
        fields["message"] = from_text(workload["message"] or "")
        print(text.document({**fields, **outcome}, style))
    elif value is not None:
        shown = str(value)
        print(text.escape_lines(shown) if sys.stdout.isatty() else shown)
    if failure is None:
        return 0
    if workload["state"] == "Cancelled":
        _note(f"{run.name} was cancelled.")
    else:
        print(text.escape_lines(failure["traceback"]), file=sys.stderr)
        _note(f"{run.name} failed. For its tasks: gpuslice describe {run.id}")
    return int(workload["exit_code"] or 1)


def _start(task: Task[..., Any], args: Any, kwargs: Any, flags: dict[str, Any]) -> int:
    context = with_runcontext(name=flags.get("name"), project=flags.get("project"))
    client, call = context.run.prepare(task, args, kwargs)
    with _noting_signals() as noted:
        workload = call.post(os.urandom(16).hex())
        run: Run[Any] = Run(client, workload)
        for warning in workload.get("warnings", []):
            _note(from_text(warning))
        if flags.get("detach") and not noted:
            fields = {key: workload[key] for key in ("id", "name", "state")}
            print(text.document(fields, flags["output"]) if "output" in flags else run.name)
            return 0
        try:
            _follow(client, run, flags.get("quiet", False), noted)
        except BrokenPipeError:
            run.abort()
            raise
    status = _conclude(run, flags.get("output"))
    return _die_by(noted[0]) if noted else status


def _die_by(number: int) -> int:
    """A shell ends its loop only if its child died of the Ctrl-C, not if it exited with 130."""
    if number == signal.SIGINT:
        sys.stdout.flush()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return 128 + number


def _run(words: list[str]) -> int:
    flags: dict[str, Any] = {}
    file = _read_word(words, flags)
    if file is None and flags.get("help"):
        print(f"{_USAGE}\n{_table('Flags', _FLAGS)}", end="")
        return 0
    if file is None:
        raise UsageError(f"{f'unknown flag {words[0]}' if words else 'name a file'}. {_USAGE}")
    name = _read_word(words, flags)
    try:
        tasks = _import(file)
    except (UsageError, errors.TaskImportError):
        raise
    except Exception as error:
        _note(f"importing {file} failed.\n{describe(error)}")
        return _OWN_ERROR
    if not tasks:
        raise UsageError(f"{file} has no tasks. To run it as a job: gpuslice run -- python {file}")
    if name is None and words:
        raise UsageError(f"name a task before {words[0]}. {file} has {', '.join(tasks)}.")
    if name is None:
        _list_tasks(file, tasks, flags.get("output"))
        return 0
    task = _choose(file, name, tasks)
    parameters = Parameters(task)
    values: dict[str, Any] = {}
    while words and not flags.get("help"):
        if parameters.takes(words[0]):
            parameters.read(words, values)
        elif not _read_flag(words, flags):
            raise parameters.refuse(words[0])
    if flags.get("help"):
        _explain_task(file, name, task)
        return 0
    return _start(task, *parameters.complete(values), flags)


def main(arguments: list[str]) -> int:
    try:
        if arguments[:1] not in (["run"], ["-h"], ["--help"]):
            raise UsageError(_USAGE.replace("gpuslice", "python -m gpuslice"))
        status = _run(arguments[1:] if arguments[0] == "run" else arguments)
        sys.stdout.flush()
        return status
    except (UsageError, errors.BaseRuntimeError) as error:
        _note(str(error))
    except KeyboardInterrupt:
        return _die_by(signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # an orderly exit would try the pipe again, and complain
    except Exception:
        _note(traceback.format_exc().rstrip())
    return _OWN_ERROR
