"""A submission that is repeated under its key makes nothing new."""

import contextlib
import json
import socket
import sqlite3
import threading

import pytest

from support.remote import Remote
from support.server import FOREVER, Connection

JOB = {"name": "job", "suffix": True, "command": ["true"]}


def post(client, key, body=JOB, path="workloads"):
    response = client.request("POST", path, body, **{"Idempotency-Key": key})
    response.json = json.loads(response.body)
    return response


def ids(gs):
    return [workload["id"] for workload in gs.json("list", "--all")]


def test_a_repeat_gets_the_first_answer_even_after_a_crash(gs):
    gs("list")
    body = JOB | {"preemptible": True}
    first = post(gs, "k", body)
    gs("wait", first.json["id"])
    gs.kill_server()
    gs("list")
    again = post(gs, "k", dict(reversed(body.items())))
    assert (first.status, again.status) == (201, 201)
    assert (first.headers["Idempotent-Replayed"], again.headers["Idempotent-Replayed"]) == (
        None,
        "true",
    )
    assert again.headers["Location"] == first.headers["Location"]
    assert again.json["state"] == "Succeeded"
    said = [answer.json["warnings"] + answer.json["notes"] for answer in (first, again)]
    assert said[0] == said[1] != []
    assert ids(gs) == [1]


def test_another_body_is_refused_and_so_is_a_deleted_workload(gs):
    gs("list")
    post(gs, "k")
    other = post(gs, "k", JOB | {"priority": 7})
    assert other.status == 422 and "different request" in other.json["detail"]
    gs("wait", "1")
    gs("delete", "1")
    gone = post(gs, "k")
    assert gone.status == 409 and "deleted" in gone.json["detail"]
    assert ids(gs) == []


def test_refusals_and_dry_runs_use_up_no_key(gs):
    gs("list")
    assert post(gs, "k", JOB | {"resources": {"gpu": 9}}).status == 422
    assert post(gs, "k", JOB | {"priority": 7}, "workloads?dry_run=true").status == 200
    assert post(gs, "k").status == 201


def test_a_list_that_changed_nothing_is_remembered_too(gs):
    gs("list")
    body = [{"name": "a", "command": FOREVER}, {"name": "b", "command": FOREVER}]
    post(gs, "first", body)
    post(gs, "second", body)
    gs("cancel", "a", "b")
    gs("wait", "a", "b", status=None)
    assert [(w["id"], w["unchanged"]) for w in post(gs, "second", body).json] == [
        (1, True),
        (2, True),
    ]


@pytest.mark.parametrize("key", ["", "k" * 256, "caf\xe9"], ids=["empty", "long", "not ASCII"])
def test_a_bad_key(gs, key):
    gs("list")
    assert "1 to 255 printable" in post(gs, key).json["detail"]


def test_each_user_and_each_job_has_keys_of_its_own(served):
    ann, bob = served.user("ann"), served.user("bob")
    ann.submit("parent", command=["sh", "-c", "echo $GPUSLICE_JOB_TOKEN; exec sleep 1000"])
    job = served.client(ann.await_log("parent", "\n").strip())
    assert [post(who, "k").json["id"] for who in (ann, bob, job) * 2] == [2, 3, 4] * 2


def test_a_key_lasts_for_a_day(gs):
    gs("list")
    post(gs, "old")
    post(gs, "recent")
    gs("server", "stop")
    with contextlib.closing(sqlite3.connect(gs.home / "state.db")) as database, database:
        database.execute(
            "UPDATE submit_keys SET at_ms = at_ms - 3600000 * iif(key = 'old', 25, 23)"
        )
    gs("list")
    assert [post(gs, key).json["id"] for key in ("old", "recent", "old")] == [3, 2, 3]


@contextlib.contextmanager
def losing_the_first_answer(gs):
    """A proxy on loopback for the server of `gs`. Gives its URL."""

    def pass_on(client, lose):
        server = Connection(gs.home)
        with client, client.makefile("rb") as reader, contextlib.closing(server):
            method, path, _ = reader.readline().decode().split()
            headers = dict(
                line.decode().strip().split(": ") for line in iter(reader.readline, b"\r\n")
            )
            server.request(method, path, reader.read(int(headers["Content-Length"])), headers)
            answer = server.getresponse()
            body = answer.read()
            if not lose:
                head = f"HTTP/1.1 {answer.status} OK\r\nContent-Length: {len(body)}\r\n\r\n"
                client.sendall(head.encode() + body)

    def serve():
        for lose in True, False:
            pass_on(listener.accept()[0], lose)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def test_the_command_line_repeats_a_submit_whose_answer_was_lost(gs, tmp_path):
    token = gs("token", "create").stdout.strip()
    with losing_the_first_answer(gs) as url:
        assert Remote(tmp_path / "laptop", url, token).submit("job", "--suffix")["id"] == 1
    assert ids(gs) == [1]
