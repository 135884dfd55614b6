"""Clients that are too slow, too many or too large, and what the others notice of them."""

import contextlib
import http.client
import json
import resource
import select
import socket
import sys
import time

import psutil
import pytest

from support import MIB, eventually
from support.remote import Listening
from support.server import FOREVER, Connection

GET = b"GET /api/v1/server HTTP/1.1\r\n"
POST = b"POST /api/v1/workloads?dry_run=true HTTP/1.1\r\n"
JOB = {"command": ["true"]}

# The server's limits are shares of this.
OPEN_FILES = 256
MOST_EXCHANGES = MOST_STREAMS = OPEN_FILES // 4


@pytest.fixture
def connect(gs):
    """Gives a socket on which those bytes have been sent, as far as the server took them."""

    def make(data=b""):
        connection = stack.enter_context(contextlib.closing(Connection(gs.home)))
        connection.connect()
        connection.sock.settimeout(60)
        with contextlib.suppress(ConnectionError):
            connection.sock.sendall(data)
        return connection.sock

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def cramped(gs):
    """The server of `gs` gets few descriptors."""
    start = gs.start

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    gs.start = lambda *arguments, **options: start(*arguments, preexec_fn=limit, **options)


def set_timeout(gs, seconds):
    gs("list")
    assert gs.request("PATCH", "settings", {"client_timeout_ms": seconds * 1000}).status == 200


def answer_on(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response


def problem_on(sock):
    response = answer_on(sock)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert json.loads(response.read())["status"] == response.status
    return response.status


def is_closed(sock):
    """Even if what it has sent is still unread."""
    poll = select.poll()
    poll.register(sock, select.POLLRDHUP)
    return bool(poll.poll(0))


def with_body(length):
    return POST + b"Content-Length: %d\r\n\r\n" % length


def peak_memory(gs):
    with open(f"/proc/{gs.server_pid()}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def test_clients_that_fall_silent_are_dropped(gs, connect):
    set_timeout(gs, 1)
    idle, used = connect(), connect(GET + b"\r\n")
    in_head, in_body = connect(GET), connect(with_body(10 * MIB) + b" " * MIB)
    assert answer_on(used).read()
    assert (problem_on(in_head), problem_on(in_body)) == (408, 408)
    assert idle.recv(1) == used.recv(1) == b""


def test_a_trickle_does_not_keep_a_request_alive(gs, connect):
    set_timeout(gs, 1)
    sock = connect(GET + b"Slow: ")
    with contextlib.suppress(ConnectionError):
        eventually(lambda: sock.send(b"x") and is_closed(sock))
    assert problem_on(sock) == 408


def test_a_slow_upload_may_take_longer_than_the_timeout(gs, connect):
    set_timeout(gs, 2)
    body = json.dumps(JOB).encode()
    sock = connect(with_body(25 * 20_000 + len(body)))
    for _ in range(25):
        sock.sendall(b" " * 20_000)
        time.sleep(0.1)
    sock.sendall(body)
    assert answer_on(sock).status == 200


def test_an_unread_answer_is_dropped_but_a_stream_is_not(gs, connect):
    gs.submit("job", command=["sh", "-c", "head -c 3000000 /dev/zero; exec sleep 1000"])
    gs.request("POST", "workloads", JOB | {"name": "big", "env": ["A=" + "x" * 2 * MIB]})
    set_timeout(gs, 1)
    watch = connect(b"GET /api/v1/workloads/job/watch HTTP/1.1\r\n\r\n")
    logs = connect(b"GET /api/v1/workloads/job/logs?follow=true HTTP/1.1\r\n\r\n")
    unread = connect(b"GET /api/v1/workloads/big HTTP/1.1\r\n\r\n")
    eventually(lambda: is_closed(unread))
    assert answer_on(logs).read(3_000_000) == bytes(3_000_000)
    gs("cancel", "job")
    assert json.loads(answer_on(watch).read().splitlines()[-1])["state"] == "Cancelled"


def test_idle_connections_make_room_for_new_ones(gs, cramped, connect):
    gs("list")
    unfinished = connect(GET)
    gs("list")
    idle = [connect() for _ in range(2 * OPEN_FILES)]
    assert gs("run", "--", "echo", "served").stdout == "served\n"
    assert problem_on(unfinished) == 503
    assert all(map(is_closed, idle[:-MOST_EXCHANGES])) and not is_closed(idle[-1])


def test_clients_that_never_shake_hands_make_room_too(gs, cramped, tmp_path):
    with contextlib.ExitStack() as stack:
        served = stack.enter_context(contextlib.closing(Listening(gs, tmp_path, tls=True)))
        ann, address = served.user("ann"), ("127.0.0.1", int(served.url.rpartition(":")[2]))
        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(300)]
        assert ann.request("GET", "server").status == 200
        assert is_closed(silent[0]) and is_closed(silent[260]) and not is_closed(silent[-1])


def test_one_user_gets_half_of_the_streams(gs, cramped, tmp_path):
    def watch(user, name):
        connection = stack.enter_context(contextlib.closing(user.connect()))
        headers = {"Authorization": f"Bearer {user.token}"}
        connection.request("GET", f"/api/v1/workloads/{name}/watch", headers=headers)
        return connection, stack.enter_context(connection.getresponse())

    with contextlib.ExitStack() as stack:
        served = stack.enter_context(contextlib.closing(Listening(gs, tmp_path)))
        ann, bob = served.user("ann"), served.user("bob")
        for user, name in (ann, "hers"), (bob, "his"):
            user.request("POST", "workloads", {"name": name, "command": FOREVER})
        hers = [watch(ann, "hers") for _ in range(MOST_STREAMS // 2 + 1)]
        assert [response.status for _, response in hers] == [200] * (MOST_STREAMS // 2) + [429]
        assert ann.state("hers") and watch(bob, "his")[1].status == 200
        for connection, _ in hers[:2]:
            connection.close()
        eventually(lambda: watch(ann, "hers")[1].status == 200)


def test_unfinished_bodies_share_a_bounded_memory(gs, connect):
    gs("list")
    most_of_one = with_body(16 * MIB) + b" " * 15 * MIB
    uploads = [connect(most_of_one) for _ in range(24)]
    assert gs.request("POST", "workloads", JOB).status == 201
    refused = [sock for sock in uploads if is_closed(sock)]
    assert 24 - len(refused) <= 256 // 15 and problem_on(refused[0]) == 503
    kept = next(sock for sock in reversed(uploads) if not is_closed(sock))
    for sock in set(uploads) - {kept}:
        sock.close()
    gs("list")
    kept.sendall(json.dumps(JOB).encode().ljust(MIB))
    assert answer_on(kept).status == 200


def test_bytes_that_are_no_part_of_a_body_are_bounded_too(gs, connect):
    gs.submit("job")
    endless_line = connect(POST + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 18 * MIB)
    assert problem_on(endless_line) == 413
    stream = connect(b"GET /api/v1/workloads/job/watch HTTP/1.1\r\n\r\n")
    assert answer_on(stream).status == 200
    with pytest.raises(ConnectionError):
        stream.sendall(b"x" * 18 * MIB)


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (GET + b"Big: " + b"x" * 60_000 + b"\r\n\r\n", 200),
        (GET + b"Big: " + b"x" * 70_000 + b"\r\n\r\n", 400),
        (GET + b"A: b\r\n" * 20_000 + b"\r\n", 400),
        (b"GET /" + b"x" * 70_000 + b" HTTP/1.1\r\n\r\n", 400),
        (with_body(16 * MIB) + json.dumps(JOB).encode().ljust(16 * MIB), 200),
        (with_body(16 * MIB + 1), 413),
        (with_body(-1), 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1000001\r\n", 413),
        (POST + b"Expect: something\r\nContent-Length: 1\r\n\r\n", 417),
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", 400),
        (b"OPTIONS * HTTP/1.1\r\n\r\n", 404),
        (b"GET /api/v1/workloads?%00=%ff&= HTTP/1.1\r\n\r\n", 400),
        (b"GET /api/v1/server HTTP/1.0\r\n\r\n", 200),
        (b"BREW /api/v1/server HTTP/1.1\r\n\r\n", 405),
    ],
    ids=lambda value: value if isinstance(value, int) else ascii(value[:70]),
)
def test_odd_requests_get_an_answer(gs, connect, request_bytes, status):
    gs("list")
    pid = gs.server_pid()
    sock = connect(request_bytes)
    assert (answer_on(sock).status if status == 200 else problem_on(sock)) == status
    assert gs.server_pid() == pid


def test_requests_may_follow_one_another_unanswered(gs, connect):
    gs("list")
    with connect((GET + b"\r\n") * 99 + GET + b"Connection: close\r\n\r\n").makefile(
        "rb"
    ) as reader:
        assert reader.read().count(b"HTTP/1.1 200 OK") == 100


@pytest.mark.parametrize("method", [b"GET", b"DELETE", b"HEAD", b"TRACE", b"OPTIONS", b"QUERY"])
def test_a_body_is_never_taken_for_a_request(gs, connect, method):
    gs("list")
    inner, last = GET + b"\r\n", b"GET /nothing HTTP/1.1\r\nConnection: close\r\n\r\n"
    outer = method + b" /nothing HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner)
    with connect(outer + inner + last).makefile("rb") as reader:
        answers = reader.read()
    assert answers.startswith(b"HTTP/1.1 404") and b"HTTP/1.1 200" not in answers


def test_the_largest_number_can_be_stored_and_read_again(gs):
    gs("list")
    config = {"name": "big", "custom_fields": {"most": sys.float_info.max, "tenth": 0.1}}
    assert gs.request("POST", "/v1/customization/configs", config).status == 201
    gs("server", "stop")
    gs("list")
    shown = json.loads(gs.request("GET", "/v1/customization/configs/default/big").body)
    assert shown["custom_fields"] == config["custom_fields"]
    assert gs.request("GET", "audit").status == 200


def test_small_requests_cannot_grow_to_fill_the_memory(gs):
    gs("list")
    before, long_line = peak_memory(gs), "A=" + "x" * 4 * MIB
    for body, detail in [
        (b"[" + b"{}," * 5_000_000 + b"{}]", "1000000 values"),
        (JOB | {"array": "1-10000", "env": [long_line]}, "256 MiB"),
        ([JOB | {"inherit": {"environment": [long_line]}}] + [JOB] * 10_000, "256 MiB"),
    ]:
        response = gs.request("POST", "workloads", body)
        assert response.status == 413 and detail in json.loads(response.body)["detail"]
    assert gs.json("list", "--all") == [] and peak_memory(gs) - before < 512 * MIB
    assert gs.request("POST", "workloads", JOB | {"env": ["A=" + '",' * MIB]}).status == 201


def test_very_many_variables_are_laid_over_a_configs_own(gs):
    """Comparing each with each would take the server longer than this test has."""
    gs("list")
    config = {"name": "small", "env": ["V7=config", "OWN=config"]}
    assert gs.request("POST", "/v1/customization/configs", config).status == 201
    env = [f"V{number}=job" for number in range(300_000)]
    shown = gs.request("POST", "workloads?dry_run=true", JOB | {"config": "small", "env": env})
    assert json.loads(shown.body)["env"] == ["OWN=config", *env]
    huge = {"name": "huge", "node_selectors": dict.fromkeys((v[:-4] for v in env), "a")}
    assert gs.request("POST", "/v1/customization/configs", huge).status == 413


def test_connections_that_have_gone_leave_nothing_behind(gs, connect):
    gs("list")
    gs.child_pid("gpuslice-spare")  # the server holds a socket to it
    server = psutil.Process(gs.server_pid())
    before = server.num_fds()
    for data in [b"", GET, GET + b"\r\n", with_body(9), b"nonsense\r\n"] * 20:
        connect(data).close()
    gs("list")
    eventually(lambda: server.num_fds() <= before)


def test_a_tunnel_is_refused(gs, connect):
    gs("list")
    assert answer_on(connect(b"CONNECT gpuslice:80 HTTP/1.1\r\n\r\n")).status == 404


def test_a_client_may_wait_for_leave_to_send_its_body(gs, connect):
    gs("list")
    body = json.dumps(JOB).encode()
    sock = connect(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body))
    assert sock.recv(100).startswith(b"HTTP/1.1 100")
    sock.sendall(body)
    assert json.loads(answer_on(sock).read())["command"] == ["true"]
    sock.sendall(b"nonsense\r\n")
    assert problem_on(sock) == 400 and sock.recv(1) == b""
