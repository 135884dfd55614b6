"""Blobs, through Python's http.client and curl."""

import hashlib
import json
import random
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from support import eventually, need
from support.server import Connection
from support.tasks_by_hand import as_task, post

KIB, MIB = 2**10, 2**20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def name_of(data):
    return hashlib.sha256(data).hexdigest()


def put(gs, data, offset=0, length=4 * MIB, name=None):
    path = f"blobs/{name or name_of(data)}?size={len(data)}&offset={offset}"
    response = gs.request("PUT", path, data[offset : offset + length])
    return response.status, json.loads(response.body)


def upload(gs, data, length=4 * MIB):
    status, answer = put(gs, data, length=0)
    while status == 202:
        status, answer = put(gs, data, answer["received"], length)
    return status, answer


def get(gs, data, query=""):
    return gs.request("GET", f"blobs/{name_of(data)}{query}")


def files(gs):
    return list(gs.home.glob("blobs/*"))


def totals(gs):
    blobs = gs.json("server", "status")["blobs"]
    return blobs["count"], blobs["size_bytes"]


@pytest.fixture
def up(gs):
    gs("server", "start")
    return gs


def test_blobs_of_every_size_come_back_even_after_a_crash(up):
    blobs = [noise(size) for size in (0, 1, 16 * KIB, 16 * KIB + 1, 4 * MIB, 9 * MIB + 3)]
    for data in blobs:
        assert upload(up, data) == (201, {"digest": name_of(data), "size": len(data)})
    up.kill_server()
    up("server", "start")
    for data in blobs:
        assert put(up, data, length=0) == (200, {"digest": name_of(data), "size": len(data)})
        for offset in 0, len(data) // 3, len(data):
            response = get(up, data, f"?offset={offset}")
            assert response.body == data[offset:]
            assert response.headers["Content-Length"] == str(len(data) - offset)
        assert get(up, data, f"?offset={len(data) + 1}").status == 400
    assert totals(up) == (len(blobs), sum(map(len, blobs))) and len(files(up)) == 3
    assert "Blobs: 13Mi in 6; yours take 13Mi of the 256Gi allowed" in up("server", "status").stdout


def test_a_piece_at_the_wrong_offset_is_told_where_to_go_on(up):
    data = noise(300)
    assert put(up, data, 100, 100) == (202, {"received": 0})
    assert put(up, data, 0, 100) == (202, {"received": 100})
    assert put(up, data, 0, 100) == put(up, data, 200, 100) == (202, {"received": 100})
    assert get(up, data).status == 404
    assert put(up, data, 100, 200)[0] == 201 and get(up, data).body == data


@pytest.mark.parametrize("size", [10, MIB])
def test_wrong_bytes_are_refused_and_leave_nothing(up, size):
    right, wrong = noise(size), noise(size, seed=1)
    status, problem = put(up, wrong, name=name_of(right))
    assert status == 400 and f"have the SHA-256 {name_of(wrong)}" in problem["detail"]
    assert get(up, right).status == get(up, wrong).status == 404
    eventually(lambda: not files(up))
    assert put(up, right)[0] == 201


def test_bad_requests_say_what_is_wrong(up):
    name = name_of(b"abc")
    for method, path, body, status, detail in [
        ("PUT", name.upper(), b"abc", 400, "64 lowercase hex digits"),
        ("GET", "..%2Fstate.db", None, 400, "is no blob's name"),
        ("PUT", f"{name}?size=2", b"abc", 400, "end beyond size=2"),
        ("PUT", f"{name}?offset=1", b"abc", 400, "end beyond size=3"),
        ("PUT", f"{name}?size=-1", b"", 400, "size: expected a whole number"),
        ("PUT", name, bytes(4 * MIB + 1), 413, "at most 4Mi"),
        ("PUT", f"{name}?size={10**17}", b"", 413, "blob-size-limit of 64Gi"),
        ("DELETE", name, None, 405, "takes PUT, GET"),
    ]:
        response = up.request(method, f"blobs/{path}", body)
        assert response.status == status and detail in json.loads(response.body)["detail"]


def test_uploads_together_cannot_exceed_a_users_limit(up):
    up("server", "set", "blob-limit", "3Mi")
    first, second = noise(2 * MIB), noise(2 * MIB, seed=1)
    assert put(up, first, 0, MIB)[0] == put(up, second, 0, MIB)[0] == 202
    assert put(up, first, MIB)[0] == 201
    status, problem = put(up, second, MIB)
    assert status == 413 and "blob-limit of 3Mi" in problem["detail"]
    assert put(up, second, length=0)[0] == 413 and put(up, first, length=0)[0] == 200
    eventually(lambda: len(files(up)) == 1)


def test_many_can_send_one_blob_at_once(up):
    data = noise(3 * MIB)
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda n: upload(up, data, n * 100 * KIB)[0], range(1, 7))
    assert sorted(answers) == [200] * 5 + [201]
    assert get(up, data).body == data and len(files(up)) == 1


def test_an_upload_starts_again_after_a_crash_which_leaves_nothing(up):
    data = noise(2 * MIB)
    assert put(up, data, 0, MIB)[0] == 202 and files(up)
    up.kill_server()
    up("server", "start")
    eventually(lambda: not files(up))
    assert put(up, data, MIB) == (202, {"received": 0})
    assert upload(up, data)[0] == 201 and get(up, data).body == data


def test_unfinished_uploads_are_bounded(up):
    blobs = [b"%05d" % number for number in range(1030)]
    for data in blobs:
        assert put(up, data, 0, 2) == (202, {"received": 2})
    eventually(lambda: len(files(up)) == 1024)
    assert put(up, blobs[0], 2) == (202, {"received": 0}) and put(up, blobs[-1], 2)[0] == 201


def test_a_blob_whose_file_was_removed_can_be_sent_again(up):
    data = noise(MIB)
    upload(up, data)
    files(up)[0].unlink()
    assert get(up, data).status == 500
    assert upload(up, data)[0] == 201 and get(up, data).body == data
    assert totals(up) == (1, MIB)


def test_clients_that_stall_or_vanish_leave_nothing_open(up):
    data, other = noise(8 * MIB), noise(MIB, seed=1)
    upload(up, data)
    server, folder = psutil.Process(up.server_pid()), f"{up.home}/blobs/"
    readers = [Connection(up.home) for _ in range(20)]
    for reader in readers:
        reader.request("GET", f"/api/v1/blobs/{name_of(data)}")
        assert reader.sock.recv(12) == b"HTTP/1.1 200"
    assert get(up, data).body == data
    assert not any(folder in mapping.path for mapping in server.memory_maps())
    with closing(Connection(up.home)) as writer:
        writer.request("PUT", f"/api/v1/blobs/{name_of(other)}", other)
    next(file for file in files(up) if file.stat().st_size == len(data)).unlink()
    for reader in readers:
        reader.close()
    listing = ["ls", "-l", f"/proc/{server.pid}/fd"]
    eventually(lambda: folder not in subprocess.run(listing, capture_output=True, text=True).stdout)
    assert upload(up, other)[0] in (200, 201)


def test_what_nothing_has_used_goes_a_day_after_its_last_put(up):
    old, renewed = noise(MIB), b"renewed"
    upload(up, old), upload(up, renewed)
    with closing(sqlite3.connect(up.home / "state.db")) as database, database:
        database.execute("UPDATE blobs SET expires_ms = expires_ms - 24 * 3600 * 1000")
        database.commit()
        assert upload(up, renewed)[0] in (200, 201)
    up("server", "set", "blob-retention", "1ms")
    eventually(lambda: totals(up) == (1, len(renewed)) and not files(up))


def test_blobs_last_until_the_retention_after_their_run(up):
    code, argument, unused = noise(MIB), b"argument", b"unused"
    for data in code, unused:
        upload(up, data)
    root = post(up, "env.main", blobs=[name_of(code)])
    child = post(up, "env.child", root)
    assert (
        up.request("PUT", f"blobs/{name_of(argument)}", argument, **as_task(up, child)).status
        == 201
    )
    up("cancel", child["id"])
    # That this one's blob goes shows that a sweep is over.
    upload(up, b"marker")
    up("wait", post(up, "env.done", command=["true"], blobs=[name_of(b"marker")])["id"])

    def swept(data):
        up("server", "set", "blob-retention", "1ms")
        return get(up, data).status == 404

    eventually(lambda: swept(b"marker"))
    assert get(up, argument).body == argument and get(up, code).body == code
    up("cancel", root["id"])
    eventually(lambda: swept(argument) and swept(code) and not files(up))
    assert totals(up) == (1, len(unused))


def test_delete_frees_the_blobs_that_no_other_run_uses(up):
    own, shared = [b"%d" % number for number in range(300)] + [noise(MIB)], b"shared"
    for data in *own, shared:
        upload(up, data)
    post(up, "env.first", command=["true"], blobs=map(name_of, [*own, shared]))
    post(up, "env.second", command=["true"], blobs=[name_of(shared)])
    up("delete", "env.first")
    eventually(lambda: totals(up) == (1, len(shared)) and not files(up))


def test_a_full_disk_is_refused_early_and_the_server_goes_on(machine, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path]
    need(subprocess.run(mount, capture_output=True).returncode == 0, "root, to mount a small disk")
    try:
        gs = machine("A100:1")
        gs("server", "start")
        status, problem = put(gs, bytes(16 * MIB), length=0)
        assert status == 507 and "no room for 16Mi more" in problem["detail"]
        data = noise(6 * MIB)
        assert put(gs, data)[0] == 202
        subprocess.run(["cp", "/dev/zero", tmp_path / "filler"], capture_output=True)
        assert put(gs, data, 4 * MIB)[0] == 507
        eventually(lambda: not files(gs))
        (tmp_path / "filler").unlink()
        assert upload(gs, data)[0] == 201 and get(gs, data).body == data
        gs.close()
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_nobody_else_can_read_a_blob_or_learn_of_it(lab):
    need(shutil.which("curl"), "curl")

    def curl(user, text, *options, query=""):
        url = f"http://gpuslice/api/v1/blobs/{name_of(text.encode())}{query}"
        reach = ["-s", "--noproxy", "*", "--unix-socket", user.home / "server.sock"]
        result = user(*reach, "-w", "%{http_code}", *options, url, program="curl", input=text)
        return int(result.stdout[-3:]), result.stdout[:-3]

    send = ["-X", "PUT", "--data-binary", "@-"]
    for text in "small", "large" * 10000:
        unknown = curl(lab.bob, text)
        assert unknown[0] == 404 and curl(lab.alice, text, *send)[0] == 201
        assert curl(lab.alice, text) == (200, text)
        for other in lab.bob, lab.carol, lab.root:
            assert curl(other, text) == unknown
            assert curl(other, text, "-X", "PUT", query=f"?size={len(text)}")[0] == 202
    for path in lab.root.home / "state.db", *files(lab.root):
        assert "Permission denied" in lab.bob(path, program="cat", status=1).stderr
    assert lab.bob.json("server", "status")["blobs"]["own_size_bytes"] == 0
    assert curl(lab.bob, text, *send)[0] == 201
