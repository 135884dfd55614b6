"""A state folder with one of everything: how it is made, packed, and asked about.

An archive holds the folder as `home`, and as `told.json` what its server said of it. The server is
the account nobody's, on a host called lab1, so that nothing of the writer's machine is in it.
"""

import contextlib
import hashlib
import json
import sqlite3
import time
from pathlib import Path

import psutil

from support import eventually
from support.configs import SMALL, add_config
from support.limits import NOBODY, server_without_cgroups, supervisor_of
from support.server import Gpuslice, is_alive, kill, until

FOLDER = Path(__file__).parent
COMMAND = "tests/formats/write"
MACHINE = "A100:2,H100:1:mig,cpu=32,memory=128Gi"
BLOBS = [b"small", b"large" * 100_000]
NEMO = "/v1/customization"
SUBMISSION = {"name": "keyed", "command": ["true"], "working_dir": "/"}


@contextlib.contextmanager
def idle_server():
    with server_without_cgroups() as gs:
        gs.env = {"PATH": "/usr/bin:/bin", "GPUSLICE_HOME": str(gs.home)}
        gs.env["GPUSLICE_SIMULATE"] = MACHINE
        yield gs


def start_on_lab1(gs, **variables):
    script = f'hostname lab1; exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"'
    env = ["env", *(f"{name}={value}" for name, value in variables.items())]
    words = ["--uts", "sh", "-ec", script, "-", *env, gs.program, "server", "start"]
    client = Gpuslice.start(gs, *words, program="unshare", cwd="/")
    assert client.wait() == 0, client.stderr.read()


def layout(path):
    """The format's number, and the statements that make its tables."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        statements = database.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
        return database.execute("PRAGMA user_version").fetchone()[0], statements


def empty_tables(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return [n for (n,) in names if not database.execute(f"SELECT 1 FROM {n}").fetchone()]


def ask(gs, path):
    """Text that is not JSON is told by its digest."""
    response = gs.request("GET", path)
    assert response.status == 200, (path, response.body)
    if response.getheader("Content-Type", "").startswith("application/json"):
        return json.loads(response.body)
    return hashlib.sha256(response.body).hexdigest()


def send(gs, method, path, body, token=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    response = gs.request(method, path, body, **headers)
    assert response.status < 300, (path, response.body)
    return json.loads(response.body or "null")


def shell(line):
    return ["sh", "-c", line]


def administer(gs):
    gs("server", "set", "sample-interval", "100ms")
    gs("server", "set", "log-limit", "1Mi")
    gs("project", "create", "vision", "--gpu-quota", "1", "--idle-timeout", "2h")
    gs("project", "create", "strict", "--gpu-quota", "0.5", "--configs-only")
    gs("node", "label", "lab1", "rack=a")
    target = {"name": "m", "base_model": "org/m", "num_parameters": 1000, "precision": "bf16"}
    send(gs, "POST", f"{NEMO}/targets", target)
    option = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1}
    add_config(gs, "tune", target="m", training_options=[option], command=["echo", "tuned"])
    add_config(gs, "small", resources=SMALL)
    for name in "granted", "declined", "open":
        gs("config", "request", name, "--gpu", "0.5", "--reason", "larger batches")
    gs("config", "approve", "granted", "--memory", "8Gi")
    gs("config", "decline", "declined", "-m", "no room")
    return gs("token", "create", "--user", "ann", "--note", "laptop").stdout.strip()


def run_a_pipeline(gs):
    digests = [hashlib.sha256(blob).hexdigest() for blob in BLOBS]
    for digest, blob in zip(digests, BLOBS, strict=True):
        send(gs, "PUT", f"blobs/{digest}", blob)
    gate = gs.home.with_name("pipeline")
    line = f'echo "$GPUSLICE_JOB_TOKEN"; {until(gate)[2]}'
    root = {"name": "main", "task": {"name": "main", "blobs": digests}, "working_dir": "/"}
    send(gs, "POST", "workloads", root | {"command": [*shell(line), str(gate)]})
    token = gs.await_log("main", "\n").strip()
    step = {"name": "step", "task": {"name": "step", "key": "call", "cache_key": "cached"}}
    send(gs, "POST", "workloads", step | {"command": ["true"]}, token)
    for number in 1, 2:
        report = {"step": number, "total_steps": 2, "metrics": {"loss": 1 / number}}
        send(gs, "POST", "progress", report, token)
    gs("wait", "step")
    gate.touch()
    gs("wait", "main")
    return [f"blobs/{digest}" for digest in digests]


def run_to_their_ends(gs):
    limits = "--cpu", "2", "--memory", "1Gi", "--memory-limit", "2Gi", "--env", "EPOCHS=3"
    gs("run", "measured", "--gpu", "0.25", "-p", "vision", *limits, "--", "sleep", "1.5")
    gs("run", "wordy", "--", *shell("seq 1 | awk '{while (i++ < 500000) print \"line\"}'"))
    gs("run", "preset", "-p", "strict", "--config", "small", "--", "true")
    gs("run", "partition", "--gpu", "H100:3g.40gb", "--", "true")
    gs.submit("failed", "--retries", "1", command=shell("echo out; echo err >&2; exit 3"))
    gs.submit("dropped", "--after", "failed")
    gs.submit("sweep", "--array", "1-3%2", command=shell("test $GPUSLICE_ARRAY_INDEX != 2"))
    gs.submit("late", "--timeout", "100ms")
    gs.submit("cancelled")
    gs("cancel", "cancelled")
    send(gs, "POST", "workloads", SUBMISSION, **{"Idempotency-Key": "once"})
    asked = {"config": "tune", "dataset": "/data", "hyperparameters": {"finetuning_type": "lora"}}
    send(gs, "POST", f"{NEMO}/jobs", asked)
    gs("wait", "*", status=None)
    gs.submit("deleted", command=["true"])
    gs("delete", "deleted")


def leave_unfinished(gs):
    gate = gs.home.with_name("unseen")
    gs.submit("running", "--gpu", "A100:1", "-p", "vision", command=shell("echo on; sleep 1000"))
    gs.submit("unseen", "--gpu", "A100:1", command=until(gate, "echo bye; exit 4"))
    gs.submit("service", "--type", "inference")
    gs.submit("pending", "--gpu", "A100:1", command=shell("echo $KEPT"), env={"KEPT": "inherited"})
    gs.submit("suspended", "--gpu", "A100:1", command=["true"])
    gs("suspend", "suspended")
    gs.submit("follower", "--after", "pending", "--array", "1-2", command=["true"])
    gs.await_log("running", "on")
    for name in "unseen", "service":
        gs.reach(name, "Running")


def pull_the_plug(gs):
    """One job ends unseen, and one is placed and never started. The database's log stays full."""
    supervisors = {name: supervisor_of(gs.show(name)) for name in ("running", "unseen", "service")}
    server = psutil.Process(gs.server_pid())
    spare = gs.child_pid("gpuslice-spare")
    psutil.Process(spare).suspend()
    assert gs.submit("starting")["state"] == "Starting"
    others = server.children(recursive=True)
    kill(server.pid)
    gs.home.with_name("unseen").touch()
    eventually(lambda: not is_alive(supervisors["unseen"].pid))
    for process in others:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(is_alive(process.pid) for process in others))


def write(gs):
    """Leaves the folder without a server, and returns what that had told."""
    start_on_lab1(gs)
    token = administer(gs)
    paths = run_a_pipeline(gs)
    run_to_their_ends(gs)
    gs("node", "exclude", "2")
    for job in ask(gs, "workloads"):
        paths.append(place := f"workloads/{job['id']}")
        for attempt in range(1, 0 if job["members"] else job["attempt"] + 1):
            paths += [f"{place}/logs?attempt={attempt}", f"{place}/usage?attempt={attempt}"]
    paths += ["workloads/main/progress", "workloads/main/tree", "projects", "config-requests"]
    paths += ["tokens", "settings", f"{NEMO}/targets", f"{NEMO}/configs", f"{NEMO}/jobs"]
    paths += ["report?since=2020-01-01&name=measured"]
    answers = {path: ask(gs, path) for path in paths}
    leave_unfinished(gs)
    audit = ask(gs, "audit?limit=1000")
    answers[f"audit?limit=1000&before={audit[0]['id'] + 1}"] = audit
    unfinished = ask(gs, "workloads?unfinished=1")
    pull_the_plug(gs)
    return {"at": time.time(), "token": token, "answers": answers, "unfinished": unfinished}
