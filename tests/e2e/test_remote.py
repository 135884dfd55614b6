"""TCP, TLS and tokens."""

import hashlib
import json
import os
import socket
import subprocess
import time

import pytest

from support import eventually
from support.limits import shell
from support.remote import Listening, make_certificate
from support.server import kill, until
from support.tasks import Task, document


@pytest.fixture(params=["served", "secure"])
def either(request):
    return request.getfixturevalue(request.param)


def test_tcp_is_off_by_default_and_needs_tls_beyond_loopback(gs, tmp_path):
    assert gs.json("server", "start")["listen"] is None
    gs("server", "stop")
    certificate, key = make_certificate(tmp_path)
    _, other_key = make_certificate(tmp_path, "other")
    for flags, expected in [
        ("0.0.0.0:0", "in the clear"),
        (":0", "in the clear"),
        ("localhost", "expected a port"),
        ("127.0.0.1:70000", "up to 65535"),
        (f"0 --tls-cert {certificate}", "go together"),
        (f"0 --tls-cert {key} --tls-key {key}", "must be a certificate"),
        (f"0 --tls-cert {certificate} --tls-key {other_key}", "the certificate's key"),
        (f"0 --tls-cert {certificate} --tls-key /missing", "No such file"),
    ]:
        assert expected in gs("server", "run", "--listen", *flags.split(), status=2).stderr


def test_a_token_is_needed_even_on_loopback(served):
    refused = served.client().request("GET", "workloads")
    assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert served.client().request("GET", "/metrics").status == 401
    assert "needs a token" in served.client()("list", status=2).stderr
    ann = served.user("ann")
    assert ann.json("list") == []
    for wrong in ann.token[:-1], ann.token[:-1] + "g", ann.token[:12], "1.", "x":
        assert served.client(wrong).request("GET", "workloads").status == 401


def test_tokens_are_hashed_and_can_expire_and_be_revoked(served, gs):
    printed = gs("token", "create", "--user", "ann", "--note", "laptop")
    (token,) = printed.stdout.split()
    brief = served.user("ben", "--expires", "1ms")
    assert printed.stderr == "" and "expired at" in brief("list", status=2).stderr
    assert not any(token[12:].encode() in file.read_bytes() for file in gs.home.glob("state.db*"))
    listed = gs.json("token", "list")
    assert [(t["user"], t["note"], t["expired"]) for t in listed] == [
        ("ann", "laptop", False),
        ("ben", "", True),
    ]
    assert "sha256" not in json.dumps(listed)

    gs("server", "stop")
    served.start()
    ann = served.client(token)
    assert [t["user"] for t in ann.json("token", "list")] == ["ann"]
    assert "cannot make another" in ann("token", "create", status=2).stderr
    ann("token", "delete", listed[1]["id"], status=2)
    gs("token", "delete", token)
    assert "revoked" in ann("list", status=2).stderr


def test_users_are_told_apart(served):
    ann, ben, boss = served.user("ann"), served.user("ben"), served.user("cy", "--admin")
    assert ann.submit("job")["owner"] == "ann"
    assert ben.submit("job")["owner"] == "ben"
    assert "belongs to ann" in ben("logs", "ann/job", status=2).stderr
    assert ben.show("ann/job")["command"] is None
    assert "not an admin's" in ann("project", "create", "mine", status=2).stderr
    boss("cancel", "ann/job")
    assert served.client(boss("token", "create", "--user", "dan").stdout).json("server", "status")[
        "caller"
    ] == {"user": "dan", "admin": False}


def test_on_a_system_server_a_token_stands_for_an_account(idle_lab, tmp_path):
    lab = idle_lab
    served = Listening(lab.root, tmp_path, flags=["--system"])
    try:
        alice = served.client(lab.alice("token", "create").stdout.strip())
        assert alice("run", "--", "id", "-un").stdout == f"{lab.alice.name}\n"
        assert "only an admin" in lab.alice("token", "create", "--admin", status=2).stderr
        assert (
            "only an admin" in lab.alice("token", "create", "--user", lab.bob.name, status=2).stderr
        )
        assert "no account" in lab.root("token", "create", "--user", "nobody-here", status=2).stderr
    finally:
        served.close()


def test_run_logs_and_exec_work_remotely(either):
    ann = either.user("ann")
    data = os.urandom(3 << 20).hex()
    result = ann(
        "run",
        "echo",
        "--gpu",
        "0.25",
        "--",
        *shell("cat; echo $SECRET$GPU_FRACTION >&2; exit 3"),
        input=data,
        env={"SECRET": "mine"},
        status=3,
    )
    assert result.stdout == data and "\n0.25\n" in result.stderr
    ann.submit("job", command=shell("echo hello; sleep 1000"))
    assert ann.start("logs", "-f", "job").stdout.readline() == "hello\n"
    assert ann("exec", "job", "--", *shell("tr a b; exit 4"), input="aa", status=4).stdout == "bb"
    assert not (ann.home / "state.db").exists()
    assert "full path" in ann("submit", "x", "-i", "busybox", "-v", "data:/data", status=2).stderr


def test_a_run_and_an_exec_outlive_the_server(either, gs, gate):
    ann = either.user("ann")
    run = ann.start(
        "run", "job", "--", "sh", "-c", 'echo before; "$@"', "-", *until(gate, "echo after")
    )
    assert run.stdout.readline() == "before\n"
    session = ann.start("exec", "job", "--", "cat", stdin=subprocess.PIPE)
    print("one", file=session.stdin, flush=True)
    assert session.stdout.readline() == "one\n"
    either.process.kill()
    either.process.wait()
    assert session.communicate("two\n")[0] == "two\n"
    either.start()
    gate.touch()
    assert (run.communicate()[0], run.returncode) == ("after\n", 0)


def test_certificates_are_verified_and_can_be_renewed(secure, gs, tmp_path):
    ann = secure.user("ann")
    other, _ = make_certificate(tmp_path, "other")
    for env, expected in [
        ({"GPUSLICE_CA_FILE": None}, "cannot be trusted: self"),
        ({"GPUSLICE_CA_FILE": str(other)}, "cannot be trusted"),
        ({"GPUSLICE_CA_FILE": "/missing"}, "cannot read certificates"),
        ({"GPUSLICE_URL": ann.url.replace("https", "http")}, "use https://"),
    ]:
        assert expected in ann("list", env=env, status=1).stderr
    ann("list", env={"GPUSLICE_CA_FILE": None, "SSL_CERT_FILE": str(secure.certificate)})

    make_certificate(tmp_path, hosts="DNS:localhost")
    assert "mismatch" in ann("list", status=1).stderr
    by_name = {"GPUSLICE_URL": ann.url.replace("https://127.0.0.1", "localhost") + "/"}
    ann("list", env=by_name)
    kill(gs.child_pid("gpuslice-tls"))
    ann("list", env=by_name)


def test_login_keeps_the_token_for_that_server_alone(secure):
    token = secure.user("ann").token
    mine = secure.client()
    mine.env = {k: v for k, v in mine.env.items() if k not in ("GPUSLICE_URL", "GPUSLICE_CA_FILE")}
    login = ["login", secure.url, "--ca-file", secure.certificate]
    assert "unknown" in mine(*login, input="gps_wrong\n", status=2).stderr
    assert "as ann" in mine(*login, input=f"{token}\r\n").stdout
    assert (mine.home / "login.json").stat().st_mode & 0o077 == 0
    assert mine.submit("job")["owner"] == "ann"

    elsewhere = {
        "GPUSLICE_URL": secure.url.replace("127.0.0.1", "localhost"),
        "GPUSLICE_CA_FILE": str(secure.certificate),
    }
    assert "needs a token" in mine("list", env=elsewhere, status=2).stderr
    assert not mine.json("server", "status", env={"GPUSLICE_URL": "local"}, status=1)["running"]
    mine("logout")
    assert not mine.json("server", "status", status=1)["running"]


def test_a_silent_handshake_and_an_early_refusal(secure):
    ann = secure.user("ann")
    host, port = secure.url.partition("://")[2].split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as noisy:
        noisy.sendall(os.urandom(1000))
        began = time.monotonic()
        assert ann.json("list") == [] and time.monotonic() - began < 9
    blob = os.urandom(4 << 20)
    path = f"blobs/{hashlib.sha256(blob).hexdigest()}"
    assert ann.request("PUT", path, blob).status == 201
    assert ann.request("GET", path).body == blob


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_jobs_token_is_good_for_its_own_children_and_blobs_alone(served, gs, size):
    secret = os.urandom(size)
    digest = hashlib.sha256(secret).hexdigest()
    gs.submit("other")
    gs.request("PUT", f"blobs/{digest}", secret)
    gs.submit("job", command=shell("echo $GPUSLICE_JOB_TOKEN; sleep 1000"))
    job = served.client(gs.await_log("job", "\n").strip())

    child = job.submit("child")
    assert child["parent"] == gs.show("job")["id"]
    assert job.request("GET", "workloads/child/logs").status == 200
    for method, path in [
        ("GET", "workloads/other"),
        ("POST", "workloads/other/cancel"),
        ("GET", "workloads"),
        ("GET", "cluster"),
        ("POST", "tokens"),
        ("PATCH", "workloads/job"),
        ("POST", "workloads/job/exec"),
    ]:
        assert job.request(method, path, {}).status == 403, path

    thief = document("thief") | {"task": {"name": "thief", "blobs": [digest]}}
    assert job.request("POST", "workloads", thief).status == 404
    assert job.request("PUT", f"blobs/{digest}?size={size}").status == 202
    assert job.request("GET", f"blobs/{digest}").status == 404
    assert job.request("PUT", f"blobs/{digest}", secret).status == 201
    assert job.request("GET", f"blobs/{digest}").body == secret
    eventually(lambda: sum(file.is_file() for file in gs.home.glob("blobs/**/*")) == (size > 10))

    gs("cancel", "job")
    gs.reach("child", "Cancelled")
    assert job.request("GET", f"blobs/{digest}").status == 401


def test_a_token_ends_with_its_attempt(gs):
    task = Task(gs, "job", retries=1)
    first = task.eval("os.environ['GPUSLICE_JOB_TOKEN']")
    task.exit(1)
    assert task.api("GET", "workloads/job")["attempt"] == 2
    assert gs.request("GET", "workloads/job", Authorization=f"Bearer {first}").status == 401
