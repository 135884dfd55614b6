"""Every state folder that a version has written opens whole, and a newer one is left alone."""

import json
import subprocess
import sys
import time

import pytest

from formats import specimen
from formats.specimen import COMMAND, FOLDER
from support.clock import FakeClock
from support.server import is_alive, until

# What is worked out anew, or is wording.
PASSING = {"message", "now_ms", "until", "last_used_at", "recent_share"}

# What an unfinished workload was asked to be, and keeps whatever becomes of it.
ASKED = "id", "name", "owner", "project", "type", "command", "resources", "after", "created_at"


def unpack(archive, folder):
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return json.loads((folder / "told.json").read_text())


def differences(then, now, path):
    """A later version may tell more."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - PASSING:
            yield from differences(then[key], now.get(key, "(missing)"), f"{path} {key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path} {index}")
    elif then != now:
        yield f"{path}: {then!r} has become {now!r}"


def test_the_present_format_has_its_specimen(gs, tmp_path):
    gs("list")
    number, statements = specimen.layout(gs.home / "state.db")
    archive = FOLDER / f"format-{number}.tar.xz"
    assert archive.exists(), f"format {number} is new. Run {COMMAND}"
    unpack(archive, tmp_path)
    same = specimen.layout(tmp_path / "home/state.db") == (number, statements)
    assert same, f"the schema has changed. Run {COMMAND}, or append a migration if it is released"


def check_what_was_unfinished(gs):
    assert gs.reach("unseen", "Failed", exit_code=4) and gs.logs("unseen") == "bye\n"
    assert gs.reach("running", "Failed", reason="Lost") and gs.logs("running") == "on\n"
    gs.reach("service", "Running", attempt=2)
    # It is started if the specimen is of this very boot.
    assert gs.show("starting")["attempt"] == 1
    gs("wait", "pending", "follower")
    assert gs.logs("pending") == "inherited\n" and gs.state("suspended") == "Suspended"
    gs("resume", "suspended")
    gs("wait", "suspended")


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_specimen_opens_whole(archive, request):
    with specimen.idle_server() as gs:
        told = unpack(archive, gs.home.parent)
        # Or its samples, keys and tokens would have expired.
        clock = FakeClock(gs.home.parent, told["at"] + 60 - time.time())
        request.addfinalizer(clock.close)
        try:
            specimen.start_on_lab1(gs, **clock.env)
        except AssertionError as error:
            pytest.fail(f"{error}\nIf this format is not released yet, run {COMMAND}")

        check_what_was_unfinished(gs)
        gs("cancel", "*")
        changed = []
        for path, answer in told["answers"].items():
            changed += differences(answer, specimen.ask(gs, path), path)
        for job in told["unfinished"]:
            changed += differences(
                {key: job[key] for key in ASKED}, gs.show(job["id"]), job["name"]
            )
        assert not changed, "\n".join([*changed, f"If this is not released yet, run {COMMAND}"])

        assert gs.gpu(2)["excluded"] and gs.json("get", "node", "lab1")["labels"]["rack"] == "a"
        assert specimen.send(gs, "GET", "server", None, told["token"])["caller"]["user"] == "ann"
        again = specimen.SUBMISSION, None
        repeated = specimen.send(gs, "POST", "workloads", *again, **{"Idempotency-Key": "once"})
        assert repeated["id"] == gs.show("keyed")["id"] < gs.show("running")["id"]
        assert gs.submit("new", command=["true"])["id"] == gs.show("starting")["id"] + 1
        assert (
            "small" in gs("submit", "x", "-p", "strict", "-g", "0.1", "--", "true", status=2).stderr
        )


def test_a_newer_store_is_refused_untouched_and_its_jobs_go_on(gs, gate):
    gs.submit("job", "--gpu", "1", command=until(gate))
    pid = gs.reach("job", "Running")["pid"]
    gs.kill_server()
    number = specimen.layout(gs.home / "state.db")[0]

    def stamp(version):
        """As a server that is killed leaves it: in the log, and not yet in the file."""
        script = "import os, sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute(sys.argv[2])"
        change = gs.home / "state.db", f"PRAGMA user_version = {version}"
        gs("-c", f"{script}; os._exit(0)", *change, program=sys.executable)

    def contents():
        files = [gs.home / "state.db", gs.home / "state.db-wal", *gs.home.glob("jobs/*/record")]
        return [file.read_bytes() for file in files]

    stamp(number + 1)
    before = contents()
    try:
        for command in ["list"], ["server", "run"], ["server", "backup", "-"]:
            error = gs(*command, status=1).stderr
            assert f"newer gpuslice (format {number + 1}; this one reads up to {number})" in error
        assert contents() == before and before[1] and is_alive(pid)
    finally:
        stamp(number)
    gate.touch()
    gs("wait", "job")
