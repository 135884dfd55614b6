"""The HTTP API, through clients that are not ours."""

import json
import os
import shutil
import socket
import subprocess

import psutil
import pytest

from support import eventually, need
from support.server import FOREVER, Connection, until


@pytest.fixture
def api(gs):
    gs("list")
    return gs.request


def test_curl_submits_and_reads_the_logs(gs, api):
    need(shutil.which("curl"), "curl")
    curl = ["curl", "-fsS", "--noproxy", "*", "--unix-socket", "server.sock"]
    url = "http://gpuslice/api/v1/workloads"
    body = {"name": "web", "command": ["printenv", "GPU_FRACTION"], "resources": {"gpu": "25%"}}
    subprocess.check_output([*curl, "-d", json.dumps(body), url], cwd=gs.home)
    assert subprocess.check_output([*curl, f"{url}/web/logs?follow=true"], cwd=gs.home) == b"0.25\n"


def test_what_is_shown_can_be_submitted_again(gs, api):
    resources = {"cpu": {"request": "500m"}, "memory": {"limit": "1Gi"}, "gpu": {"count": 1}}
    created = api("POST", "workloads", {"name": "a", "command": ["true"], "resources": resources})
    assert (created.status, created.headers["Location"]) == (201, "/api/v1/workloads/1")
    gs("wait", "a")
    shown = json.loads(api("GET", "workloads/1").body)
    assert shown == gs.show("a") and shown["resources"]["cpu"]["request_millis"] == 500
    again = json.loads(api("POST", "workloads", shown).body)
    assert (again["id"], again["resources"]) == (2, shown["resources"])


@pytest.mark.parametrize("millis", [500, 500.0, "500"])
def test_whole_numbers_as_programs_write_them(api, millis):
    body = {"command": ["true"], "resources": {"cpu": {"request_millis": millis}}}
    shown = json.loads(api("POST", "workloads?dry_run=1", body).body)
    assert shown["resources"]["cpu"]["request_millis"] == 500


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("POST", "workloads", b"{", 400, "invalid JSON at line 1"),
        ("POST", "workloads", b"[" * 100000, 400, "depth"),
        ("POST", "workloads", b'{"name": "a", "name": "b"}', 400, "duplicate"),
        ("POST", "workloads", b'{"command": ["a\\u0000b"]}', 400, "invalid JSON"),
        ("POST", "workloads", [7], 400, "JSON object"),
        ("POST", "workloads", {"command": {}}, 400, "command: expected a list"),
        ("POST", "workloads", {"resources": {"cpu": {"requets": 1}}}, 400, 'mean "request"'),
        ("POST", "workloads", {"command": ["true"], "inherit": {"umask": -1}}, 400, "umask"),
        ("POST", "workloads", {"command": ["true"], "resources": {"gpu": 2}}, 422, "never"),
        ("POST", "workloads?dry-run=1", {"command": ["true"]}, 400, 'mean "dry_run"'),
        ("GET", "workloads?%6cimit=0", None, 400, "limit: a page has"),
        ("GET", "workloads?limit=0", None, 400, "limit"),
        ("GET", "workloads/7", None, 404, "no workload with the id 7"),
        ("GET", "workloads/%ff%00", None, 400, "NUL"),
        ("GET", "workloads/%ff", None, 404, r"\xff"),
        ("GET", "nothing", None, 404, "no route"),
        ("PUT", "workloads", None, 405, "GET, POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_are_problem_documents(api, method, path, body, status, detail):
    response = api(method, path, body)
    problem = json.loads(response.body)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.status == problem["status"] == status and detail in problem["detail"]
    assert json.loads(api("GET", "workloads").body) == []


def test_without_a_folder_a_job_starts_at_home_or_else_at_the_root(gs, api, tmp_path):
    for home, expected in (tmp_path, tmp_path), ("/no/such", "/"):
        body = {"name": "a", "command": ["/bin/pwd"], "inherit": {"environment": [f"HOME={home}"]}}
        api("POST", "workloads", body)
        gs("wait", "a")
        assert gs.logs("a") == f"{expected}\n"


def test_an_oversized_body_is_refused_before_it_is_sent(gs, api):
    connection = Connection(gs.home)
    connection.request("POST", "/api/v1/workloads", headers={"Content-Length": str(1 << 30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_running_workload_cannot_be_deleted(gs, api):
    gs.submit("job")
    assert api("DELETE", "workloads/job").status == 409
    api("POST", "workloads/job/cancel")
    gs("wait", "job", status=143)
    assert api("DELETE", "workloads/job").status == 204


def test_long_lists_come_in_pages(gs, api):
    for i in range(505):
        api("POST", "workloads", {"name": f"j{i}", "command": FOREVER, "resources": {"gpu": 1}})
    first = api("GET", "workloads")
    link = first.headers["Link"].removeprefix("</api/v1/").split(">")[0]
    ids = [w["id"] for page in (first, api("GET", link)) for w in json.loads(page.body)]
    assert ids == list(range(1, 506)) == [w["id"] for w in gs.json("list")]


def test_a_summary_is_a_part_of_the_whole(gs, api):
    gs("run", "job", "--gpu", "0.5", "--", "true")
    (whole,) = json.loads(api("GET", "workloads").body)
    (summary,) = json.loads(api("GET", "workloads?summary=true").body)
    assert summary == {key: whole[key] for key in summary}
    assert {"name", "state", "resources", "gpus"} <= summary.keys() and "command" not in summary


def test_watch_tells_each_state(gs, api, gate):
    gs.submit("blocker", "--gpu", "1")
    gs.submit("job", "--gpu", "1", command=until(gate))
    connection = Connection(gs.home)
    connection.request("GET", "/api/v1/workloads/job/watch")
    states = (json.loads(line)["state"] for line in connection.getresponse())
    assert next(states) == "Pending"
    gs("cancel", "blocker")
    assert "Running" in states
    gate.touch()
    assert list(states) == ["Succeeded"]
    connection.close()


def test_readers_that_leave_are_forgotten(gs, api):
    gs.submit("job", command=["sh", "-c", "echo hi; exec sleep 1000"])
    gs.await_log("job", "hi")
    gs.child_pid("gpuslice-spare")  # the server holds a socket to it
    server = psutil.Process(gs.server_pid())
    before = server.num_fds()
    for route in ["logs?follow=1", "watch"] * 10:
        connection = Connection(gs.home)
        connection.request("GET", f"/api/v1/workloads/job/{route}")
        connection.getresponse().read(1)
        connection.close()
    eventually(lambda: server.num_fds() <= before)


def test_a_job_that_garbles_its_own_log_harms_nobody(gs, api):
    script = 'printf "\\377\\377\\377\\377junk" >"$GPUSLICE_SCRATCH/../output"'
    gs("run", "vandal", "--", "sh", "-c", script)
    assert gs.logs("vandal") == ""


def test_another_user_is_refused_even_if_the_socket_lets_them_in(gs, api):
    need(os.geteuid() == 0, "root, to become another user")
    (gs.home / "server.sock").chmod(0o777)
    gs.home.chmod(0o755)
    folder = os.open(gs.home, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as client:
        if (pid := os.fork()) == 0:
            try:
                os.fchdir(folder)
                os.setuid(65534)
                client.connect("server.sock")
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        client.sendall(b"GET /api/v1/workloads HTTP/1.1\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 403")
    os.close(folder)
