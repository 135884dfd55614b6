"""`gpuslice ui`, the dashboard's port and files, and its sessions."""

import gzip
import json
import os
import re
import shutil
import socket
import subprocess
from datetime import datetime

import psutil
import pytest

from support import ROOT, eventually
from support.openapi import Document
from support.server import copy_of_the_build
from support.sessions import Tab, new_link, signed_in

NO_DESKTOP = dict.fromkeys(("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"))


def ports_of(gs):
    server = psutil.Process(gs.json("server", "status")["pid"])
    return [tuple(c.laddr) for c in server.net_connections("inet") if c.status == "LISTEN"]


def port_in(link):
    return int(link["origin"].rpartition(":")[2])


def code_from(gs, **body):
    return json.loads(gs.request("POST", "sign-in-links", body).body)["code"]


def test_the_port_opens_when_asked_and_lasts_as_long_as_a_session(gs):
    gs("list")
    assert ports_of(gs) == []
    link = new_link(gs)
    assert link["url"] == f"{link['origin']}/#signin={link['code']}"
    assert ports_of(gs) == [("127.0.0.1", port_in(link))]
    tab = signed_in(gs)

    gs.kill_server()
    gs("list")

    assert tab.get("server")["caller"]["admin"]
    assert tab.request("DELETE", "sessions/current").status == 204
    assert tab.status() == 401
    gs("server", "stop")
    gs("list")
    assert ports_of(gs) == []
    assert new_link(gs)["origin"] == link["origin"]


def test_a_port_can_be_chosen_and_one_that_is_taken_is_given_up(gs, free_port):
    tab, port = signed_in(gs), free_port()
    assert port_in(new_link(gs, "--port", port)) == port
    assert ports_of(gs) == [("127.0.0.1", port)]
    assert Tab(f"http://127.0.0.1:{port}", tab.token).status() == 200
    gs("server", "stop")

    with socket.create_server(("127.0.0.1", port)):
        assert "in use" in gs("ui", "--port", port, status=2).stderr
        assert port_in(new_link(gs)) != port
    for bad in "0", "65536", "http":
        assert "1 to 65535" in gs("ui", "--port", bad, status=2).stderr


def test_a_link_is_good_once_and_briefly(gs):
    link = new_link(gs)
    tab = Tab(link["origin"])
    assert (tab.status(), tab.sign_in("0" * 32), tab.sign_in("")) == (401, 401, 401)
    assert Tab(link["origin"], link["code"]).status() == 401
    answer = tab.request("POST", "sessions", {"code": link["code"]})
    assert answer.getheader("Cache-Control") == "no-store" and not answer.getheader("Set-Cookie")
    session = json.loads(answer.body)
    Document(Tab(link["origin"], session["token"])).check_answer("POST /api/v1/sessions", answer)
    assert tab.sign_in(link["code"]) == 401

    made, link_ends, session_ends = (
        datetime.strptime(time, "%Y-%m-%dT%H:%M:%S.%fZ").timestamp()
        for time in (session["created_at"], link["expires_at"], session["expires_at"])
    )
    assert 0 < link_ends - made <= 300
    assert session_ends - made == pytest.approx(7 * 86400, abs=3700)
    brief = code_from(gs, expires="1ms")
    gs("list")
    assert tab.sign_in(brief) == 401
    stored = b"".join(path.read_bytes() for path in gs.home.iterdir() if path.is_file())
    assert session["token"].encode() not in stored and link["code"].encode() not in stored


def test_bad_requests_are_refused(gs):
    tab = signed_in(gs)
    for body in {"expires": "6m"}, {"port": "80"}, {"user": "x"}, {"environment": 1}, []:
        assert gs.request("POST", "sign-in-links", body).status == 400
    for body in {}, {"code": 1}, {"code": "x", "admin": True}, b"code=x":
        assert tab.request("POST", "sessions", body).status == 400
    assert tab.request("POST", "sessions", {"code": "x" * 2000}).status == 413
    assert tab.request("POST", "sign-in-links", {}).status == 403


def test_the_oldest_of_too_many_codes_and_sessions_go(gs):
    first = signed_in(gs)
    codes = [code_from(gs) for _ in range(21)]
    tab = Tab(first.url)
    assert [tab.sign_in(code) for code in codes] == [401] + [201] * 20
    assert (first.status(), tab.status()) == (401, 200)
    sessions = gs.json("token", "list")
    assert [token["session"] for token in sessions] == [True] * 20
    gs("token", "delete", tab.token)
    assert tab.status() == 401


def test_other_sites_are_refused(gs):
    tab = signed_in(gs)
    code = new_link(gs)["code"]

    def statuses(**headers):
        return {tab.request("GET", path, **headers).status for path in ("/", "server")}

    for host in "localhost:1234", "LOCALHOST", "[::1]:80", "gpus.localhost:9":
        assert statuses(Host=host, Origin=f"http://{host}") == {200}
    for host in "evil.example", "127.0.0.1.evil.example", "localhost@evil.example", "":
        assert statuses(Host=host) == {403} and tab.sign_in(code, Host=host) == 403
    for origin in "http://evil.example", "null", "http://127.0.0.1:1", tab.url + "0":
        assert statuses(Origin=origin) == {403} and tab.sign_in(code, Origin=origin) == 403
    assert statuses(Origin=tab.url, **{"Sec-Fetch-Site": "same-site"}) == {403}
    preflight = tab.request("OPTIONS", "workloads", Origin="http://evil.example")
    assert preflight.status == 403 and not preflight.getheader("Access-Control-Allow-Origin")
    assert tab.sign_in(code, Origin=tab.url) == 201


def test_the_files_and_their_headers(gs):
    tab = Tab(new_link(gs)["origin"])
    page = tab.request("GET", "/")
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy
    assert page.getheader("Referrer-Policy") == "no-referrer"
    assert page.getheader("X-Content-Type-Options") == "nosniff"
    for path in "/workloads/17", "/nodes/lab1.example.org?x=1", "/../../etc/passwd", "/admin":
        assert tab.request("GET", path).body == page.body
    head = tab.request("HEAD", "/")
    assert head.getheader("Content-Length") == str(len(page.body))

    types = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
    files = re.findall(r'(?:src|href)="(/\w+\.(\w+))"', page.body.decode())
    assert {kind for _, kind in files} == types.keys()
    for path, kind in files:
        plain = tab.request("GET", path, **{"Accept-Encoding": "gzip;q=0"})
        zipped = tab.request("GET", path, **{"Accept-Encoding": "br, gzip"})
        assert plain.getheader("Content-Type").startswith(types[kind])
        assert gzip.decompress(zipped.body) == plain.body
        assert tab.request("GET", path, **{"If-None-Match": plain.getheader("ETag")}).status == 304
        assert tab.request("GET", path, **{"If-None-Match": page.getheader("ETag")}).status == 200
    for path in "/missing.js", "/app.js.gz":
        assert tab.request("GET", path).status == 404
    for path in "/metrics", "/openapi.json", "/api/v1/search", "/api/v2/x", "/v1/customization/x":
        assert tab.request("GET", path).status == 401


def test_a_browser_is_opened_and_the_line_for_ssh_is_printed(gs, tmp_path):
    origin = new_link(gs)["origin"]
    port, opened, opener = origin.rpartition(":")[2], tmp_path / "opened", tmp_path / "xdg-open"
    opener.write_text(f'#!/bin/sh\necho "$@" >>{opened}\n')
    opener.chmod(0o755)
    opened.touch()
    desktop = NO_DESKTOP | {"DISPLAY": ":0", "PATH": str(tmp_path), "SSH_CONNECTION": None}

    over_ssh = gs("ui", env=desktop | {"SSH_CONNECTION": "192.0.2.1 50000 192.0.2.7 2222"}).stdout
    assert re.search(rf"ssh -N -L {port}:127.0.0.1:{port} -p 2222 \S+@192.0.2.7\n", over_ssh)
    gs("ui", "--no-browser", env=desktop)
    printed = [
        gs("ui", env=env).stdout for env in (desktop, NO_DESKTOP | {"BROWSER": f"{opener} %s:lynx"})
    ]

    eventually(lambda: opened.read_text().count("\n") >= 2)
    urls = opened.read_text().split() + re.findall(r"http://\S+", "".join(printed))
    assert [Tab(origin).sign_in(url.removeprefix(f"{origin}/#signin=")) for url in urls] == [
        201
    ] * 4


def test_a_job_from_the_browser_has_the_path_of_the_shell_and_no_secret(gs):
    link = new_link(gs, env={"PATH": "/opt/venv/bin:/usr/bin:/bin", "HF_TOKEN": "secret"})
    tab = Tab(link["origin"])
    tab.sign_in(link["code"])
    assert tab.request("POST", "workloads", {"name": "job", "command": ["env"]}).status == 201
    gs("wait", "job")
    assert "PATH=/opt/venv/bin:" in gs.logs("job") and "secret" not in gs.logs("job")


def test_a_remote_session_has_the_rights_and_the_life_of_its_token(secure):
    ann = secure.user("ann", "--expires", "1h")
    link, spare = new_link(ann), new_link(ann)
    assert (link["origin"], link["ssh"]) == (secure.url, None)
    assert len(ports_of(secure.gs)) == 1
    assert "--port is for" in ann("ui", "--port", 9470, status=2).stderr
    tab = Tab(secure.url, ca_file=secure.certificate)
    assert tab.request("GET", "/", Host="gpus.example.org").status == 200
    proxied = {"Origin": "https://gpus.example.org", "Sec-Fetch-Site": "same-origin"}
    assert tab.sign_in(link["code"], **proxied) == 201
    assert tab.get("server")["caller"] == {"user": "ann", "admin": False}
    assert len({token["expires_at"] for token in tab.get("tokens")}) == 1

    secure.gs("token", "delete", ann.token)

    assert (tab.status(), tab.sign_in(spare["code"])) == (401, 401)


def test_a_plain_port_serves_pages_only_by_the_names_of_loopback(served):
    ann = served.user("ann")
    code = new_link(ann)["code"]
    assert ann.request("GET", "/", Host="evil.example").status == 403
    assert Tab(served.url).sign_in(code, Host="evil.example") == 403
    assert ann.request("GET", "server", Host="proxy.example").status == 200


def test_on_a_system_server_each_is_themselves(lab, free_port):
    alice, bob = lab.alice.account.pw_uid, lab.bob.account.pw_uid
    tab, admin = signed_in(lab.alice, uid=alice), signed_in(lab.carol)
    assert tab.get("server")["caller"] == {"user": lab.alice.name, "admin": False}
    assert admin.url == tab.url and admin.get("server")["caller"]["admin"]
    assert "only an admin" in lab.alice("ui", "--port", free_port(), status=2).stderr
    made = tab.request("POST", "workloads", {"name": "who", "command": ["id", "-un"]})
    assert made.status == 201
    assert lab.alice.await_log("who", "\n") == lab.alice.name + "\n"

    assert Tab(tab.url, tab.token, uid=bob).status() == 401
    opened = lab.alice.folder / "opened"
    opener = lab.folder / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" >{opened}\n')
    opener.chmod(0o755)
    lab.alice("ui", env={"BROWSER": str(opener)})
    code = eventually(lambda: opened.exists() and opened.read_text()).strip().partition("=")[2]
    assert [Tab(tab.url, uid=uid).sign_in(code) for uid in (bob, alice)] == [401, 201]


def test_without_its_packages_the_build_leaves_the_dashboard_out(tmp_path):
    script, pack = shutil.copy(ROOT / "web/pack.cmake", tmp_path), tmp_path / "pack"
    command = ["cmake", "-D", f"OUTPUT={pack}", "-P", script]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "scripts/setup" in result.stderr and os.path.getsize(pack) == 0


def test_a_program_without_the_dashboard_says_what_is_missing(machine, tmp_path):
    program = copy_of_the_build(tmp_path / "installed")
    with open(program, "r+b") as file:
        if index := re.search(rb"app\.css \d+ [0-9a-f]{40}\n", file.read()):
            file.seek(index.start())
            file.write(b"\0")
    gs = machine("A100:1", program=program)
    assert "Node.js 18" in gs("ui", status=2).stderr
    assert ports_of(gs) == []
