"""`server backup`, restored with tar as docs/backup.md says."""

import io
import os
import sqlite3
import stat
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from e2e.test_blobs import get, name_of, noise, upload
from support import MIB, eventually
from support.server import Connection, is_alive, kill, until

MACHINE = "A100:1,cpu=16,memory=64Gi"


def restore(archive, home):
    home.mkdir(mode=0o700, exist_ok=True)
    assert subprocess.run(["tar", "-xf", archive, "-C", home], capture_output=True).stderr == b""


def replace_home(gs, archive):
    gs("server", "stop")
    gs.home.rename(gs.home.with_name("old"))
    restore(archive, gs.home)


def start_slow_backup(gs):
    """It stalls in its first blob, since nobody reads."""
    gs("server", "start")
    upload(gs, noise(8 * MIB))
    connection = Connection(gs.home)
    connection.request("POST", "/api/v1/server/backup")
    return connection, connection.getresponse()


def test_all_comes_back(gs, tmp_path):
    code = tmp_path / "code" / ("é" * 70)
    code.mkdir(parents=True)
    (code / "job.sh").write_text('#!/bin/sh\necho "from the snapshot, $SECRET"\n')
    (code / "job.sh").chmod(0o755)
    (code / "link").symlink_to("job.sh")
    (code / "far").symlink_to("/" + "x" * 200)
    gs("project", "create", "vision", "--gpu-quota", "0.5")
    gs("project", "use", "vision")
    gs("server", "set", "loan-grace", "4s")
    token = gs("token", "create").stdout.strip()
    gs("run", "done", "--gpu", "0.25", "--", "seq", "200000")
    gs.submit("held", "--after", gs.submit("first", command=["true"])["id"], command=["true"])
    gs("wait", "held")
    gs.submit("holder", "--gpu", "1")
    flags = "--gpu", "1", "--snapshot"
    gs.submit("queued", *flags, command=["./link"], cwd=code, env={"SECRET": "kept"})
    gs("suspend", "queued")
    gs("cancel", "holder")
    blobs = [noise(100), noise(5 * MIB)]
    for blob in blobs:
        upload(gs, blob)
    views = [
        ["list", "--all"],
        ["server", "settings"],
        ["token", "list"],
        ["report", "--since", "2020-01-01"],
    ]
    before = [gs.json(*view) for view in views]

    saved = gs.json("server", "backup", tmp_path)
    replace_home(gs, saved["file"])

    info = os.stat(saved["file"])
    assert (stat.S_IMODE(info.st_mode), info.st_size) == (0o600, saved["size_bytes"])
    after = [gs.json(*view) for view in views]
    assert after[:3] == before[:3] and after[3]["rows"] == before[3]["rows"] != []
    assert gs.json("server", "status")["project"] == "vision"
    assert gs.logs("done").split() == [str(i) for i in range(1, 200001)]
    assert [get(gs, blob).body for blob in blobs] == blobs
    assert gs.request("GET", "server", Authorization=f"Bearer {token}").status == 200
    assert "server.backup" in gs("audit").stdout
    gs("resume", "queued")
    gs("wait", "queued")
    assert gs.logs("queued") == "from the snapshot, kept\n"
    gs("delete", "queued")
    eventually(lambda: not list(gs.home.glob("snapshots/*")))


def test_a_trial_restore_leaves_the_running_jobs_alone(gs, machine, tmp_path, gate):
    line = f"echo $GPUSLICE_ATTEMPT >>{tmp_path}/$GPUSLICE_WORKLOAD; echo so far; {until(gate)[2]}"
    for name, retries in ("once", 0), ("again", 1):
        gs.submit(name, "--gpu", "0.5", "--retries", retries, command=["sh", "-c", line, gate])
        gs.await_log(name, "so far")
    gs("server", "backup", tmp_path / "backup.tar")
    trial = machine(MACHINE)
    restore(tmp_path / "backup.tar", trial.home)

    assert "restored from a backup" in trial.reach("once", "Failed", reason="Lost")["message"]
    assert trial.logs("once") == "so far\n"
    trial.reach("again", "Running", attempt=2)
    assert all(is_alive(gs.show(name)["pid"]) for name in ("once", "again"))
    gate.touch()
    gs("wait", "once", "again")
    trial("wait", "again")
    assert [(tmp_path / name).read_text() for name in ("once", "again")] == ["1\n", "1\n2\n"]


def test_backups_under_load_are_whole_and_start_no_attempt_twice(gs, machine, tmp_path):
    runs = tmp_path / "runs"
    command = ["sh", "-c", f"echo $GPUSLICE_WORKLOAD >>{runs}"]
    acknowledged, archives = [gs.submit("j", command=command)["id"]], []
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(
            lambda: [
                acknowledged.append(gs.submit(f"j{i}", command=command)["id"]) for i in range(60)
            ]
        )
        while not load.done():
            archives.append((set(acknowledged), gs("server", "backup", "-", text=False).stdout))
        load.result()
    gs("wait", "j*")
    for number, (promised, archive) in enumerate(archives[:: len(archives) // 5 + 1]):
        (tmp_path / f"{number}.tar").write_bytes(archive)
        restored = machine(MACHINE)
        restore(tmp_path / f"{number}.tar", restored.home)
        restored("wait", "j*", status=None)
        assert {each["id"] for each in restored.json("list", "--all")} >= promised
    assert len(runs.read_text().split()) == len(acknowledged)


def test_unpacking_it_over_a_damaged_database_mends_that(gs, tmp_path):
    gs("run", "kept", "--", "echo", "hello")
    gs("server", "backup", tmp_path / "backup.tar")
    gs("run", "later", "--", "true")
    gs.kill_server()
    assert (gs.home / "state.db-wal").stat().st_size
    (gs.home / "state.db").write_bytes(b"garbage!" * 1000)
    restore(tmp_path / "backup.tar", gs.home)
    assert [each["name"] for each in gs.json("list", "--all")] == ["kept"]
    assert gs("run", "next", "--", "echo", "new").stdout == "new\n"


def test_a_blob_that_is_dropped_meanwhile_is_still_in_it(gs):
    connection, response = start_slow_backup(gs)
    connection.close()
    eventually(lambda: not gs.find_child("gpuslice-backup"))
    upload(gs, last := noise(MIB, 1))
    with closing(sqlite3.connect(gs.home / "state.db")) as database, database:
        database.execute("UPDATE blobs SET expires_ms = 1 WHERE digest = ?", [name_of(last)])
        (file,) = database.execute("SELECT file FROM blobs WHERE expires_ms = 1").fetchone()
    connection, response = start_slow_backup(gs)
    with closing(connection):
        gs("server", "set", "blob-retention", "1s")
        gs("run", "--", "true")
        with tarfile.open(fileobj=io.BytesIO(response.read())) as archive:
            assert archive.extractfile(f"blobs/{file}").read() == last
    eventually(lambda: not (gs.home / f"blobs/{file}").exists())


@pytest.mark.parametrize("victim", ["gpuslice-backup", "server"])
def test_one_that_is_cut_short_fails(gs, tmp_path, victim):
    gs("server", "start")
    upload(gs, noise(8 * MIB))
    client = gs.start("server", "backup", "-", text=False)
    client.stdout.read(1)
    kill(gs.server_pid() if victim == "server" else gs.child_pid(victim))
    archive, error = client.communicate()
    assert client.returncode == 1 and b"cut short" in error and b"SQLite format" not in archive
    gs("server", "backup", tmp_path / "next.tar")
    assert not (gs.home / "backup.db").exists()


def test_a_failure_keeps_the_earlier_backup(gs, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    (folder / "b.tar").write_text("earlier")
    gs("server", "start")
    small = ["-c", 'ulimit -f 8; exec "$@"', "-", gs.program]
    error = gs(*small, "server", "backup", folder / "b.tar", program="sh", status=1).stderr
    assert f"cannot write {folder}/b.tar: File too large" in error
    assert [file.read_text() for file in folder.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [("b.tar.gz", 2, "| gzip"), ("state.db", 2, "not a database"), ("no/b.tar", 1, "No such file")],
)
def test_names_that_will_not_do(gs, tmp_path, name, status, expected):
    assert expected in gs("server", "backup", tmp_path / name, status=status).stderr


def test_a_remote_admin_gets_one(secure, machine, tmp_path):
    secure.gs("run", "job", "--", "echo", "hello")
    upload(secure.gs, blob := noise(3 * MIB))
    assert "only an admin" in secure.user("ann")("server", "backup", tmp_path, status=2).stderr
    secure.user("eve", "--admin")("server", "backup", tmp_path / "backup.tar")
    restored = machine(MACHINE)
    restore(tmp_path / "backup.tar", restored.home)
    assert restored.logs("job") == "hello\n" and get(restored, blob).body == blob


def test_a_system_server_is_backed_up_by_root_and_stays_everybodys(lab):
    lab.alice("run", "hers", "--", "id", "-un")
    assert "only root" in lab.carol("server", "backup", "b.tar", status=2).stderr
    lab.root("server", "backup", lab.folder / "backup.tar")
    replace_home(lab.root, lab.folder / "backup.tar")
    assert "system server is not running" in lab.root("list", status=1).stderr
    lab.start_server()
    assert lab.alice.logs("hers") == lab.alice("run", "--", "id", "-un").stdout
    for private in "state.db", "jobs/1.1/output":
        lab.bob(lab.root.home / private, program="cat", status=1)
    assert lab.bob.json("list") == []
