"""`gpuslice run FILE.py`."""

import dataclasses
import datetime
import enum
import json
import signal
from pathlib import Path
from typing import Literal, NamedTuple

import pyte
import pytest
import yaml

from gpuslice._cli import arguments, text
from gpuslice._cli.tree import Tree
from support.terminal import terminal_fixture  # noqa: F401

FLOW = '''
    import asyncio
    print("importing")

    @env.task
    def child(gate: str):
        print("working\\rat \\x1b[2J it")
        wait_for(gate)

    @env.task
    def greet(first_name: str, times: int = 1, loud: bool = True, name="", file: File = None):
        """Says hello."""
        return {"text": first_name * times, "loud": loud, "name": name, "file": open(file).read()}

    @env.task
    async def main(gate: str = "/", count: int = 1):
        await asyncio.gather(*(child.aio(gate) for _ in range(count)))
        return "done"

    @env.task
    def fail(status: int = 0):
        sys.exit(status) if status else {}["key"]
'''


class Size(enum.Enum):
    SMALL = "s"


@dataclasses.dataclass
class Settings:
    rate: float
    sizes: "list[Size] | None" = None


class Pair(NamedTuple):
    left: int
    right: Path


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (bool, "No", False),
        (float, "-1e-3", -0.001),
        (str, "[1]", "[1]"),
        (int | None, "None", None),
        (str | int, "3", 3),
        (Size, "small", Size.SMALL),
        (Literal[1, 2], "2", 2),
        (Path, "a/b", Path("a/b")),
        (datetime.date, "2020-01-02", datetime.date(2020, 1, 2)),
        (dict[int, tuple[float, ...]], '{"1": [2]}', {1: (2.0,)}),
        (list, '[1, "a", null]', [1, "a", None]),
        (Pair, '[1, "p"]', Pair(1, Path("p"))),
        (Settings, '{"rate": 1, "sizes": ["s"]}', Settings(1.0, [Size.SMALL])),
    ],
)
def test_arguments_follow_their_annotations(kind, given, value):
    assert repr(arguments.from_text(kind, given)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (int, "1.5", "a whole number"),
        (Size, "huge", "one of SMALL"),
        (list[int], "1,2", "expected JSON"),
        (list[int], "[true]", "a whole number"),
        (list[int], "[" * 100_000, "expected JSON"),
        (Settings, '{"rat": 1}', "no field 'rat'"),
        (Settings, "{}", "rate"),
        (complex, "1", "cannot be given on the command line"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_or_say_what_was_expected(kind, given, message):
    with pytest.raises(ValueError, match=message):
        arguments.from_text(kind, given)


def test_yaml_says_what_json_does():
    data = text.to_data(
        {"no": [[1e-5, {}], {"a b": {"c": None}}], 2: "😀\x85: #", "s": Settings(1)}
    )
    assert yaml.safe_load(text.document(data, "yaml")) == json.loads(text.document(data, "json"))


def test_listing_help_and_mistakes(project):
    project.flow(FLOW)
    assert "  greet  Says hello.\n" in project.cli("flow.py").stdout
    explained = project.cli("flow.py", "greet", "--help").stdout
    assert "--first-name STR" in explained and "--loud, --no-loud  default: True" in explained
    for line, message in [
        ("gret", "Did you mean greet?"),
        ("greet", "e.greet needs --first-name STR."),
        ("greet --time 2", "Did you mean --times?"),
        ("greet --times x", "--times x: expected a whole number."),
        ("greet --file absent", "absent is no file"),
    ]:
        assert message in project.cli("flow.py", *line.split(), status=125).stderr
    assert not (project.gs.home / "state.db").exists()


def test_the_result_is_alone_on_stdout(project):
    project.flow(FLOW)
    project.write("in", "content")
    line = "--name mine flow.py greet --first_name -a --times=2 --no-loud --name x --file in -ojson"
    shown = json.loads(project.cli(*line.split(), env={"PYTHONPATH": None}).stdout)
    assert (shown["name"], shown["state"], shown["error"]) == ("mine", "Succeeded", None)
    assert shown["result"] == {"text": "-a-a", "loud": False, "name": "x", "file": "content"}
    done = project.cli("flow.py", "main")
    assert done.stdout == "done\n" and "\x1b" not in done.stderr
    assert "[e.child #3] at \\x1b[2J it\n" in done.stderr
    assert done.stderr.index("e.child #3 Succeeded") < done.stderr.index("e.main #2 Succeeded")


def test_a_failure_gives_its_traceback_and_status(project):
    project.flow(FLOW)
    failed = project.cli("flow.py", "fail", status=1)
    assert failed.stderr.count('else {}["key"]') == 1 and "\nKeyError: 'key'\n" in failed.stderr
    shown = yaml.safe_load(
        project.cli("-q", "-o", "yaml", "flow.py", "fail", "--status", 7, status=7).stdout
    )
    assert (shown["exit_code"], shown["error"]["type"]) == (7, "TaskFailedError")


def test_the_live_tree_and_ctrl_c(project, terminal):
    line = "run", project.flow(FLOW), "main", "--gate", "never", "--count", 40
    person = terminal(*line)
    person.expect(b"pending")
    person.type(b"\x03")
    person.expect(b"was cancelled")
    assert person.process.wait() == -signal.SIGINT and set(project.states()) == {"Cancelled"}
    screen = pyte.Screen(100, 30)
    pyte.ByteStream(screen).feed(person.seen)
    rows = [" ".join(row.split()) for row in screen.display if row.startswith(("e.", " "))]
    rows = list(filter(None, rows))
    assert len(rows) == 2 and rows[0].startswith("e.main #1 Cancelled"), screen.display
    assert rows[1].startswith("e.child x") and rows[1].endswith(" cancelled")


def test_the_tree_fits_any_height_and_keeps_failures():
    tree = Tree(0)
    blank = dict.fromkeys(["reason", "message", "started_at", "finished_at"]) | {"gpu": "-"}
    for n in range(1000):
        state, task = "Failed" if n == 500 else "Succeeded", f"t{n % 10}\n"
        tree.update(blank | {"id": n, "parent": 0, "task": task, "state": state, "attempt": 1})
    assert all(len(tree.lines(height, 0)) <= height for height in range(2, 40))
    assert any(line.split() == ["t0\\n", "#500", "Failed"] for line in tree.lines(12, 0))


def test_a_hang_up_and_detach_leave_it_running(project, terminal, gate):
    script = project.flow(FLOW)
    person = terminal("run", script, "main", "--gate", gate)
    person.expect(b"e.child")
    person.hang_up()
    assert person.process.wait() != 0
    name = project.cli("--detach", script, "main", "--gate", gate).stdout.strip()
    gate.touch()
    project.gs("wait", "1", name)
    assert project.states() == ["Succeeded"] * 4
