"""The state folder's disk fills up, and its database is damaged."""

import contextlib
import os
import random
import sqlite3
import subprocess

import pytest

from support import eventually, need
from support.limits import supervisor_of
from support.server import Gpuslice, is_alive, kill, until


class Cramped(Gpuslice):
    def fill(self):
        """ext4 gives some blocks back when it writes a file out."""
        with open(self.home.with_name("filler"), "ab", buffering=0) as filler:
            for size in 1 << 20, 4096, 4096, 4096:
                with contextlib.suppress(OSError):
                    while True:
                        filler.write(bytes(size))
                subprocess.run(["sync", "--file-system", self.home], check=True)

    def until_refused(self, *words):
        """The names that were accepted, and the refusal. The store may have a few pages left."""
        names = [f"extra{n}" for n in range(10)]
        for count, name in enumerate(names):
            if (result := self(*words, name, status=None)).returncode:
                assert result.returncode == 1
                return names[:count], result.stderr
        pytest.fail("the disk is not full")

    def make_room(self):
        self.home.with_name("filler").unlink()


@pytest.fixture(params=["tmpfs", "ext4"])
def small(request, tmp_path):
    """On ext4 even a new folder needs a block, and on tmpfs a mapped page does."""
    need(os.geteuid() == 0, "root, to mount a small disk")
    (disk := tmp_path / "disk").mkdir()
    source = ["-t", "tmpfs", "-o", "size=24m", "none"]
    if request.param == "ext4":
        make = ["/sbin/mke2fs", "-qt", "ext4", "-b", "4096", "-m", "0", tmp_path / "image", "32M"]
        subprocess.run(make, check=True, capture_output=True)
        source = ["-o", "loop", tmp_path / "image"]
    subprocess.run(["mount", *source, disk], check=True)
    gs = Cramped(disk / "home", "A100:1,cpu=16,memory=64Gi")
    try:
        yield gs
    finally:
        (disk / "filler").unlink(missing_ok=True)
        try:
            gs.close()
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_a_full_disk_jobs_end_and_wait_and_nothing_is_lost(small, gate, tmp_path):
    gs, runs = small, tmp_path / "runs"
    gs.submit("running", "--gpu", "1", command=until(gate, "seq 100000; exit 7"))
    gs.submit("queued", "--gpu", "1", command=["sh", "-c", f"echo once >>{runs}"])
    gs.submit("doomed")
    gs.reach("running", "Running")
    doomed = gs.reach("doomed", "Running")
    gs.fill()

    jobs, error = gs.until_refused("submit", "--gpu", "1", "--command", "true")
    assert "was not accepted" in error and "disk is full" in error
    projects, error = gs.until_refused("project", "create")
    assert "disk is full" in error
    assert "room" in gs("server", "backup", tmp_path, status=1).stderr
    kill(supervisor_of(doomed).pid)
    eventually(lambda: not is_alive(doomed["pid"]))
    gate.touch()
    gs("wait", "running", status=7)
    gs.fill()
    gs.kill_server()
    assert gs.reach("running", "Failed", exit_code=7)

    gs.make_room()
    gs("wait", "queued")
    assert runs.read_text() == "once\n" and gs.reach("doomed", "Failed", reason="Lost")
    stored = [each["name"] for each in gs.json("list", "--all")]
    assert stored == ["running", "queued", "doomed", *jobs]
    assert [each["name"] for each in gs.json("project", "list")] == ["default", *projects]
    gs("run", "--gpu", "1", "--", "true")


@pytest.mark.parametrize("stopped", [False, True])
def test_on_a_full_disk_old_work_can_be_deleted_to_make_room(small, stopped):
    gs = small
    gs("run", "wordy", "--", "head", "-c", "5000000", "/dev/zero")
    if stopped:
        gs("server", "stop")
    gs.fill()
    first = gs("delete", "wordy", status=None)
    assert first.returncode == 0 or "deleted again: cannot write" in first.stderr
    eventually(lambda: first.returncode == 0 or gs("delete", "wordy", status=None).returncode == 0)
    eventually(lambda: gs("run", "--", "true", status=None).returncode == 0)


def test_on_a_full_disk_the_job_that_fills_it_can_be_cancelled(small, tmp_path):
    gs, full = small, tmp_path / "full"
    line = f"cp /dev/zero $GPUSLICE_SCRATCH; touch {full}; sleep 1000"
    gs.submit("greedy", command=["sh", "-c", line])
    eventually(full.exists)
    gs.fill()
    result = gs("cancel", "greedy", status=None)
    assert result.returncode == 0 or "is being cancelled" in result.stderr
    gs.reach("greedy", "Cancelled")
    eventually(lambda: gs("run", "--", "true", status=None).returncode == 0)


def scribble_on_a_page(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'workloads'"
        (page,), (size,) = (database.execute(q).fetchone() for q in (query, "PRAGMA page_size"))
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(random.Random(1).randbytes(size))


def spoil_a_row(path):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE workloads SET spec = '{\"na' WHERE finished_ms IS NULL")


DAMAGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut in its header": lambda path: os.truncate(path, 50),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "a page": scribble_on_a_page,
    "a row": spoil_a_row,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_database_is_named_and_left_alone_and_jobs_go_on(gs, gate, damage):
    gs.submit("job", "--gpu", "1", command=until(gate, "echo done"))
    pid = gs.reach("job", "Running")["pid"]
    gs("server", "stop")
    path = gs.home / "state.db"
    whole = path.read_bytes()
    DAMAGES[damage](path)
    damaged = path.read_bytes()
    try:
        for command in ["list"], ["submit", "x", "--", "true"], ["server", "run"]:
            error = gs(*command, status=1).stderr
            assert f"{path} is damaged" in error and "backup" in error
        assert path.read_bytes() == damaged and is_alive(pid)
    finally:
        gs("server", "stop")
        path.write_bytes(whole)
    gate.touch()
    gs("wait", "job")
    assert gs.logs("job") == "done\n"
