"""Whatever befalls the server or the cluster, no workload is lost or run twice, logs are whole, and
nothing is left behind. The GPUs are simulated.

Among the slow tests, GPUSLICE_FAULT_SECONDS says for how long the server is killed at random, and
GPUSLICE_FAULT_SEED chooses other moments.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from support import GIB, eventually, need
from support.witness import Witness, numbers, on

LONG_RUN_S = int(os.environ.get("GPUSLICE_FAULT_SECONDS", "0"))
SEED = int(os.environ.get("GPUSLICE_FAULT_SEED", "1"))

ONCE = [(1, 0)]
ACROSS = "count 1 20; await go; count 21 40"


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "witness")


def start_doomed(gs, call, nth=1, path=None):
    """Starts a server that is killed just before that system call."""
    need(shutil.which("strace"), "strace")
    strace = ["-D", "-qq", "-o", os.devnull, "-e", f"trace={call}", *(["-P", path] if path else [])]
    strace += ["-e", f"inject={call}:signal=KILL:when={nth}", gs.program]
    with open(gs.log, "a") as log:
        gs.server = gs.start(*strace, "server", "run", *gs.flags, program="strace", stderr=log)


def ending(shown, attempt=None):
    it = shown["attempts"][attempt - 1] if attempt else shown
    return it["reason"], it["message"]


def assert_whole(gs, witness, name, lines=40):
    shown = gs.show(name)
    assert (name, shown["state"], shown["attempt"]) == (name, "Succeeded", 1), shown["message"]
    assert (name, witness.runs()[name], gs.logs(name)) == (name, ONCE, numbers(lines))


def test_the_server_is_killed_at_each_step_of_an_attempt(drive, witness):
    gs = drive(start=False, **witness.settings)
    record, cursor = (gs.home / "jobs" / "1.1" / name for name in ("record", "cursor.0"))

    def dies():
        assert gs.server.wait(timeout=60) == -signal.SIGKILL, gs.log.read_text()

    start_doomed(gs, "write", path=record)
    eventually(lambda: gs("server", "status", status=None).returncode == 0)
    witness.submit(gs, "job", ACROSS, "--port", "8000")
    dies()
    # A pod that is not on record cannot have run, so losing it costs nothing.
    (pod,) = gs.objects(role="job")
    assert pod["spec"]["schedulingGates"]
    gs.cluster.kubectl("delete", "pod", pod["metadata"]["name"], "--namespace", gs.namespace)

    start_doomed(gs, "fdatasync", path=record)
    dies()
    assert not witness.runs()
    for path in cursor, record.with_name("output"):
        start_doomed(gs, "pwrite64", path=path)
        dies()
    witness.open("go")
    for _ in "cause", "outcome":
        start_doomed(gs, "fdatasync", path=record)
        dies()
    gs.start_server()
    gs("wait", "job")
    assert_whole(gs, witness, "job")
    gs.await_nothing_left()


KINDS = {
    "plain": [],
    "whole": ["--gpu", "1"],
    "part": ["--gpu", "0.3"],
    "served": ["--port", "8000"],
    "gang": ["--nodes", "2"],
    "retried": ["--retries", "1"],
    "cancelled": ["--gpu", "0.3", "--port", "8000"],
}
LINES = {"retried": "count 1 40; [ $GPUSLICE_ATTEMPT = 2 ]", "cancelled": "count 1 40; await never"}


def kill_at_random(gs, moments):
    """At a time, or before one of the calls that store something or send something."""
    call = moments.choice([None, "fdatasync", "pwrite64", "sendto,write"])
    start_doomed(gs, call or "reboot", moments.randint(1, 6 if call == "fdatasync" else 60))
    try:
        gs.server.wait(timeout=moments.uniform(0, 1))
    except subprocess.TimeoutExpired:
        gs.kill_server()
    assert gs.server.returncode == -signal.SIGKILL, gs.log.read_text()


def check_kind(gs, witness, name, kind):
    shown, runs, log = gs.show(name), witness.runs().get(name, []), gs.logs(name)
    if kind == "cancelled":
        assert shown["state"] == "Cancelled" and runs in ([], ONCE) and numbers(40).startswith(log)
    elif kind == "retried":
        assert (shown["state"], runs) == ("Succeeded", [(1, 0), (2, 0)]), shown
        assert log.endswith(numbers(40)) and log.count("\n20\n") <= 2
    elif kind == "gang":
        assert (shown["state"], runs) == ("Succeeded", [(1, 0), (1, 1)]), shown
        for mark in "[rank 0] ", "[rank 1] ":
            own = [line for line in log.splitlines(True) if line.startswith(mark)]
            assert "".join(own).replace(mark, "") == numbers(40)
    else:
        assert_whole(gs, witness, name)


@pytest.mark.slow
@pytest.mark.timeout(LONG_RUN_S + 240)
def test_the_server_is_killed_at_random_under_a_mixed_load(drive, witness):
    gs, moments = drive(**witness.settings), random.Random(SEED)
    until = time.monotonic() + LONG_RUN_S
    for number in itertools.count():
        names = {f"{kind}{number}": kind for kind in moments.sample(list(KINDS), len(KINDS))}
        for name, kind in names.items():
            witness.submit(gs, name, LINES.get(kind, "count 1 40"), *KINDS[kind])
        for n_kills in 6, 4:
            gs.kill_server()
            for _ in range(n_kills):
                kill_at_random(gs, moments)
            gs.start_server()
            gs("cancel", f"cancelled{number}", status=None)
        gs("wait", *names, "--timeout", "100s", status=None)
        for name, kind in names.items():
            check_kind(gs, witness, name, kind)
        if time.monotonic() > until:
            break
    gs.await_nothing_left()


@pytest.fixture
def new_token(cluster, namespace):
    with cluster.account(namespace) as make:
        yield make


def test_the_api_server_restarts_and_forgets_its_history(
    new_token, drive, cluster, witness, tmp_path
):
    # Unlike system:masters, an account is refused until the roles have been read again.
    kubeconfig, token = tmp_path / "kubeconfig", tmp_path / "token"
    admins = str(cluster.folder / "cluster" / "pki" / "token")
    kubeconfig.write_text(cluster.kubeconfig.read_text().replace(admins, str(token)))
    token.write_text(new_token())
    gs = drive(kubeconfig=kubeconfig, **witness.settings)
    witness.submit(gs, "ends", "count 1 20; await down; count 21 40; touch /witness/ended")
    witness.submit(gs, "lasts", "count 1 20; await down; count 21 30; await go; count 31 40")
    witness.submit(gs, "part", ACROSS, "--gpu", "0.5", "--port", "8000")
    witness.submit(gs, "cancelled", "await never", "--port", "8000")
    witness.await_runs("ends", "lasts", "part", "cancelled")

    # The restart also makes it forget that the first token was good.
    token.write_text(new_token())
    with cluster.stopped("apiserver"):
        witness.open("down")
        late = [f"late{n}" for n in range(4)]
        for name in late:
            witness.submit(gs, name, "count 1 40")
        gs("cancel", "cancelled", "--no-wait")
        eventually(lambda: "cannot reach" in gs.show("late0")["message"])
        eventually((witness.folder / "ended").exists)
        cluster.lab("compact")
    witness.open("go")
    gs("wait", "*", "--timeout", "90s", status=None)
    for name in "ends", "lasts", "part", *late:
        assert_whole(gs, witness, name)
    assert gs.state("cancelled") == "Cancelled"
    eventually(lambda: not gs.objects("services") and not gs.objects(role="job"))


def evict(gs, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{gs.namespace}/pods/{name}/eviction"
    gs.cluster.kubectl("create", "--raw", path, "--filename=-", input=json.dumps(eviction))


def delete(gs, *objects, how=("--wait=false",)):
    names = [f"{each['kind']}/{each['metadata']['name']}" for each in objects]
    gs.cluster.kubectl("delete", *names, "--namespace", gs.namespace, *how)


def test_pods_are_deleted_and_evicted_by_others(drive, witness):
    gs = drive(**witness.settings)
    lost = ["deleted", "forced", "unwatched", "unheard"]
    for name in *lost, "evicted":
        witness.submit(gs, name, ACROSS)
    witness.submit(gs, "retried", ACROSS, "--retries", "1")
    witness.submit(gs, "bystander", ACROSS, "--port", "8000")
    pods = {}
    for name in *lost, "evicted", "retried", "bystander":
        gs.await_log(name, numbers(20))
        pods[name] = gs.pod(name)

    delete(gs, pods["deleted"], pods["retried"], *gs.objects("services"))
    delete(gs, pods["forced"], how=["--force"])
    evict(gs, pods["evicted"])
    gs("wait", "deleted", "forced", "evicted", status=None)
    eventually(lambda: gs.objects("services"))

    # It then hears all of the deletion at once, with the job's exit status of 0.
    gs.server.send_signal(signal.SIGSTOP)
    delete(gs, pods["unheard"], how=[])
    gs.server.send_signal(signal.SIGCONT)
    gs("wait", "unheard", status=None)
    gs.kill_server()
    delete(gs, pods["unwatched"], how=[])
    gs.start_server()
    witness.open("go")

    gs("wait", "*", status=None)
    for name in *lost, "evicted":
        reason, message = ending(gs.show(name))
        expected = ("Evicted", "Eviction API") if name == "evicted" else ("Lost", "deleted by")
        assert (name, reason) == (name, expected[0]) and expected[1] in message
        assert (gs.state(name), witness.runs()[name], gs.logs(name)) == (
            "Failed",
            ONCE,
            numbers(20),
        )
    assert (gs.state("retried"), witness.runs()["retried"]) == ("Succeeded", [(1, 0), (2, 0)])
    assert_whole(gs, witness, "bystander")
    eventually(lambda: not gs.objects("services") and not gs.objects(role="job"))


@pytest.mark.slow
def test_jobs_outlive_their_warden_and_get_another(gs):
    flags = ["--gpu", "0.25", "--gpu-portion-limit", "0.75", "--memory", "256Mi"]
    job = gs.cuda_job("borrower", *flags)
    job.use()
    assert isinstance(job.alloc(15 * GIB), int)
    (first,) = gs.objects(role="warden")
    delete(gs, first, how=["--force"])
    eventually(lambda: [it for it in gs.objects(role="warden") if it["status"].get("podIP")])
    eventually(lambda: isinstance(job.alloc(10 * GIB), int))
    eventually(lambda: gs.gpu()["lent_mib"] > 15 * 1024)
    assert job.alloc(10 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    job.process.stdin.close()
    assert job.process.wait() == 0


@pytest.mark.slow
def test_both_streams_at_once_are_stored_once(drive, witness):
    """The runtime stamps their lines apart, so the times in a log can run backwards."""
    gs, names = drive(**witness.settings), ["both0", "both1", "both2"]
    for name in names:
        witness.submit(gs, name, "for n in $(seq 1000); do echo $n; echo e$n >&2; done; await go")
    # On a starved machine, containerd drops what it has not copied ten seconds after an exit.
    eventually(lambda: all(gs.logs(name).count("\n") == 2000 for name in names), timeout=60)
    witness.open("go")
    gs("wait", *names)
    for name in names:
        lines = gs.logs(name).splitlines(True)
        assert "".join(each for each in lines if each[0] != "e") == numbers(1000)
        assert "".join(each[1:] for each in lines if each[0] == "e") == numbers(1000)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_kubelet_stops_briefly_and_another_for_good(drive, cluster, witness):
    gs = drive(node_patience="2s", **witness.settings)
    witness.submit(gs, "lasts", ACROSS, "--port", "8000", *on("node1"))
    witness.submit(gs, "ends", "count 1 20; await down; count 21 40", *on("node1"))
    witness.await_runs("lasts", "ends")
    cluster.kubectl("cordon", "node1")
    try:
        eventually(lambda: "unschedulable" in json.dumps(gs.json("get", "node", "node1")))
        witness.submit(gs, "lost", "await over", "--gpu", "0.5", "--port", "8000")
        witness.submit(gs, "moved", "[ $GPUSLICE_ATTEMPT = 2 ] || await over", "--retries", "1")
        for name in "lasts", "ends", "lost", "moved":
            gs.reach(name, "Running")
        with cluster.stopped("node2"):
            witness.submit(gs, "unstarted", "count 1 40")
            cluster.kubectl("uncordon", "node1")
            with cluster.stopped("node1"):
                witness.open("down")
            witness.open("go")
            gs("wait", "*", "--timeout", "90s", status=None)
            gs.await_nothing_left()
            witness.open("over")
    finally:
        cluster.kubectl("uncordon", "node1")

    for name in "lasts", "ends":
        assert_whole(gs, witness, name)
    # A kubelet that is only cut off could have started the second too.
    for name in "lost", "unstarted":
        assert ending(gs.show(name)) == ("Lost", "The node node2 stopped answering.")
    runs = witness.runs()
    assert (runs["lost"], runs["moved"], runs.get("unstarted")) == (ONCE, [(1, 0), (2, 0)], None)
    assert gs.state("moved") == "Succeeded"


@pytest.mark.slow
def test_one_server_drives_the_cluster_at_a_time(drive, cluster, witness):
    first = drive(**witness.settings)
    witness.submit(first, "kept", ACROSS)
    witness.submit(first, "timed", "await never", "--timeout", "10s")
    second = drive(start=False, **witness.settings)
    refusal = second("server", "run", *second.flags, status=None)
    assert refusal.returncode and "another server drives this cluster" in refusal.stderr
    assert str(first.home) in refusal.stderr

    # As when a volume is moved to another machine, while the first has only seemed to die.
    first.await_log("kept", numbers(20))
    first.reach("timed", "Running")
    first.server.send_signal(signal.SIGSTOP)
    sockets = shutil.ignore_patterns("*.sock", "server.log")
    shutil.copytree(first.home, second.home, ignore=sockets, dirs_exist_ok=True)
    second.start_server()
    witness.submit(second, "new", ACROSS)
    witness.await_runs("new")

    # To the first, that pod is its own and an orphan.
    first.server.send_signal(signal.SIGCONT)
    assert first.server.wait(timeout=30) > 0
    assert f"another server drives this cluster: {os.uname().nodename}:{second.home}" in (
        first.log.read_text()
    )
    witness.open("go")
    second("wait", "*", status=None)
    for name in "kept", "new":
        assert_whole(second, witness, name)
    assert second.show("timed")["reason"] == "Timeout"


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_kubelet_evicts_what_writes_too_much_outside_its_scratch_folder(drive, witness):
    gs = drive(**witness.settings)
    line = "count 1 40; head -c 20000000 /dev/zero >/root/x; await never"
    # Several, since the kubelet reports only some of them as evicted.
    names = [f"bulky{n}" for n in range(6)]
    for name in names:
        witness.submit(gs, name, line, "--disk", "5Mi")
    witness.submit(gs, "modest", "count 1 40", "--disk", "5Mi")
    gs("wait", "*", status=None)
    for name in names:
        reason, message = ending(gs.show(name))
        assert reason == "DiskLimitExceeded" and "--disk of 5Mi" in message
        assert (gs.state(name), gs.logs(name)) == ("Failed", numbers(40))
    assert_whole(gs, witness, "modest")
    gs.await_nothing_left()
