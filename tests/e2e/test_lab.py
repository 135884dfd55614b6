"""A system server, shared by real Unix accounts."""

import json
import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

from support.accounts import User
from support.server import is_alive, until, without_usage


def test_a_job_runs_as_its_submitter_with_their_groups(lab):
    script = "id -un; id -Gn; pwd; echo $HOME; echo fine >/dev/stderr; touch $GPUSLICE_SCRATCH/a b"
    result = lab.alice("run", "--", "sh", "-ec", script)
    name, groups, folder, home = result.stdout.splitlines()
    assert (name, folder, home) == (lab.alice.name, str(lab.alice.folder), str(lab.alice.folder))
    assert set(groups.split()) == {lab.alice.name, lab.people.team}
    assert result.stderr == "fine\n"
    assert (lab.alice.folder / "b").owner() == lab.alice.name


def test_a_job_has_nothing_of_roots(lab):
    script = "grep -E '^(Uid|CapPrm|CapEff)' /proc/self/status; ls /proc/$$/fd"
    uid, permitted, effective, *fds = lab.bob("run", "--", "sh", "-c", script).stdout.splitlines()
    assert set(uid.split()[1:]) == {str(lab.bob.account.pw_uid)}
    assert int(permitted.split()[1], 16) == int(effective.split()[1], 16) == 0
    assert fds == ["0", "1", "2"]


def post_as(user, path, document):
    """Past the command line's own checks."""
    socket_path = user.home / "server.sock"
    words = ["-sS", "--unix-socket", socket_path, f"http://gpuslice/api/v1/{path}"]
    return json.loads(user(*words, "-d", json.dumps(document), program="curl").stdout)


def test_paths_are_opened_as_the_user(lab):
    secret = lab.alice.folder / "open-inside"
    secret.mkdir(0o755, exist_ok=True)
    shutil.copy("/bin/true", secret)
    for name, document in {
        "folder": {"command": ["true"], "working_dir": str(secret)},
        "program": {"command": [str(secret / "true")]},
    }.items():
        posted = post_as(lab.bob, "workloads", document | {"name": name, "owner": "root", "uid": 0})
        assert posted["owner"] == lab.bob.name
        failed = lab.bob.reach(name, "Failed")
        assert failed["reason"] == "StartError" and "Permission denied" in failed["message"]


def test_users_see_the_queue_but_no_secrets(lab):
    command = ["sh", "-c", "echo output-secret; exec sleep 1000", "argument-secret"]
    lab.alice.submit(
        "hers", "--gpu", "2", "-e", "A=env-secret", command=command, env={"B": "shell-secret"}
    )
    lab.bob.submit("his", "--gpu", "1")
    lab.alice.await_log("hers", "output-secret")

    table = lab.bob("list").stdout
    assert [line.split()[1:4] for line in table.splitlines()[1:]] == [
        ["hers", lab.alice.name, "Running"],
        ["his", lab.bob.name, "Pending"],
    ]
    for view in ["list"], ["describe", "hers"], ["get", "workload", "hers"], ["get", "workload"]:
        for format in "text", "json":
            assert "-secret" not in lab.bob(*view, "-o", format, status=None).stdout
    assert lab.alice.show("hers")["env"] == lab.carol.show("hers")["env"] == ["A=env-secret"]
    assert "Waiting for 1 whole GPU" in lab.alice.show("his")["message"]

    pid = lab.bob.show("hers")["pid"]
    search = f"grep -rls secret {lab.root.home} {lab.root.home}/jobs/1.1/output /proc/{pid}/environ"
    found = lab.bob("-c", search, program="sh", status=None).stdout
    assert found == ""


@pytest.mark.parametrize(
    "words",
    [
        "logs {}",
        "cancel {}",
        "delete {}",
        "suspend {}",
        "resume {}",
        "update {} --cpu 2",
        "exec {} -- true",
        "attach {}",
    ],
)
def test_nobody_else_touches_a_job(lab, words):
    lab.alice.submit("hers")
    before = lab.alice.reach("hers", "Running")
    for reference in "hers", before["id"], f"{lab.alice.name}/hers":
        result = lab.bob(*words.format(reference).split(), status=None)
        assert result.returncode in (2, 125) and f"belongs to {lab.alice.name}" in result.stderr
    assert post_as(lab.bob, "workloads/hers/signal", {"signal": 9})["status"] == 403
    assert without_usage(lab.alice.show("hers")) == without_usage(before)


def test_a_user_cannot_reach_a_supervisor_or_another_ledger(lab):
    lab.alice.submit("hers", "--gpu", "0.5")
    lab.alice.reach("hers", "Running")
    folder = lab.root.home / "jobs" / "1.1"

    def usable(user):
        script = 'for name; do [ -r "$0/$name" -o -w "$0/$name" ] && echo "$name"; done; true'
        names = {*os.listdir(folder), "."} - {"server.sock"}  # which anybody may use anyway
        return set(user("-c", script, folder, *names, program="sh").stdout.split())

    assert usable(lab.bob) == set()
    assert {"ledger", "scratch"} <= usable(lab.alice) <= {"ledger", "ledger.sock", "scratch"}


def test_root_and_the_admin_group_may(lab):
    for name in "one", "two":
        lab.alice.submit(name, command=["sh", "-c", "id -un; exec sleep 1000"])
        lab.alice.await_log(name, "\n")
    assert lab.carol.logs("one") == lab.root.logs("two") == f"{lab.alice.name}\n"
    lab.carol("update", "one", "--cpu", "2")
    lab.carol("cancel", "one")
    lab.root("delete", f"{lab.alice.name}/two")
    assert [(w["name"], w["state"]) for w in lab.bob.json("list", "-a")] == [("one", "Cancelled")]


@pytest.mark.parametrize(
    "words",
    ["server set loan-wait 20s", "node exclude 0", "project create p", "server stop"],
)
def test_administration_is_for_admins(lab, words):
    assert lab.people.admins in lab.bob(*words.split(), status=2).stderr
    lab.carol(*words.split())


def test_names_and_patterns_are_each_users_own(lab):
    for user in lab.alice, lab.bob:
        user.submit("train")
    assert [user.show("train")["owner"] for user in (lab.alice, lab.bob)] == [
        lab.alice.name,
        lab.bob.name,
    ]
    assert f"{lab.alice.name}/train" in lab.carol("cancel", "train", status=2).stderr
    assert "no unfinished workload matches" in lab.root("cancel", "*", status=2).stderr

    lab.bob("cancel", "*")

    assert lab.alice.reach("train", "Running")
    lab.carol("cancel", f"{lab.alice.name}/*")
    assert lab.bob.json("list") == []


def test_a_restart_leaves_jobs_running_and_queued_as_their_owners(lab):
    gate = lab.folder / "gate"
    lab.alice.submit("first", "--gpu", "2", command=until(gate))
    lab.bob.submit("second", "--gpu", "2", command=["id", "-un"])
    pid = lab.alice.reach("first", "Running")["pid"]

    lab.server.terminate()
    lab.server.wait()

    assert is_alive(pid) and psutil.Process(pid).username() == lab.alice.name
    assert "system server is not running" in lab.alice("list", status=1).stderr
    assert "system server is not running" in lab.root("list", status=1).stderr
    lab.start_server()
    gate.touch()
    lab.bob("wait", "second")
    assert lab.bob.logs("second") == f"{lab.bob.name}\n"


def test_a_killed_supervisor_leaves_nothing_of_a_users_job(lab):
    lab.alice.submit("job", command=["sh", "-c", "setsid sleep 1000 & echo $!; exec sleep 1000"])
    pids = [int(lab.alice.await_log("job", "\n")), lab.alice.reach("job", "Running")["pid"]]
    psutil.Process(pids[1]).parent().kill()
    assert lab.alice.reach("job", "Failed")["reason"] == "Lost"
    assert not any(map(is_alive, pids))


def test_a_stranger_cannot_pose_as_a_process_of_a_users_job(lab):
    """Or, by always starting another, they could keep the job from ever ending."""
    lab.alice.submit("job")
    job = psutil.Process(lab.alice.reach("job", "Running")["pid"])
    limits = Path(f"/proc/{job.pid}/limits").read_text()
    tag = re.search(r"Max file locks +(\d+)", limits)[1]
    poser = lab.bob.start(f"--locks={tag}:", "sh", "-c", "echo; exec sleep 1000", program="prlimit")
    poser.stdout.readline()
    job.parent().kill()
    lab.alice.reach("job", "Failed", reason="Lost")
    assert not is_alive(job.pid) and poser.poll() is None


def test_only_root_serves_a_shared_folder(lab):
    assert "only root" in lab.bob("server", "run", "--system", status=2).stderr
    assert "add --system" in lab.root("server", "run", status=2).stderr
    group = ["--system", "--admin-group", "no-such-group"]
    assert "there is no group" in lab.root("server", "run", *group, status=2).stderr


def test_a_user_cannot_pose_as_the_system_server(lab):
    fake = lab.folder / "fake"
    fake.mkdir()
    (fake / "shared").touch()
    for path in fake, fake / "shared":
        shutil.chown(path, lab.bob.name)
    victim = User(lab.alice.name, fake, lab.people.program)
    assert "belongs to another user" in victim("list", status=1).stderr


def test_without_a_stated_folder_the_system_server_is_used_once_installed(lab):
    script = f"""
        mount -t tmpfs none /var/lib; unset GPUSLICE_HOME
        as_bob="setpriv --reuid {lab.bob.name} --regid {lab.bob.name} --init-groups"
        "$0" server run --system 2>/dev/null &
        trap '"$0" server stop >/dev/null' EXIT
        until "$0" server status >/dev/null; do sleep 0.02; done
        cd /; $as_bob "$0" run -- sh -c 'id -un; echo $GPUSLICE_SCRATCH'
    """
    words = ["--mount", "sh", "-ec", script, lab.people.program]
    output = lab.root(*words, program="unshare", env={"XDG_STATE_HOME": str(lab.folder)}).stdout
    assert output.split() == [lab.bob.name, "/var/lib/gpuslice/jobs/1.1/scratch"]
