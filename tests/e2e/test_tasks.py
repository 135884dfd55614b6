"""The server's side of pipelines, with tasks that the test steers. The GPUs are simulated."""

import json

import pytest

from support import GIB, MIB, eventually
from support.server import FOREVER, is_alive, kill, until
from support.tasks import Task

HEAVY = {"gpu": "A100:2", "cpu": 8, "memory": "32Gi"}


@pytest.fixture
def two(machine):
    return machine("A100:2,cpu=8,memory=40Gi")


def booked(gs):
    (node,) = gs.json("cluster-info")["nodes"]
    gpus = [gpu["booked_mib"] for gpu in node["gpus"]]
    return gpus, node["cpu"]["booked_millis"], node["memory"]["booked_bytes"]


def test_a_parent_that_waits_costs_nothing_and_has_its_cards_again_first(two, gate):
    parent = Task(two, "pipeline", HEAVY)
    cards = two.reach("pipeline", "Running")["gpus"]
    child = parent.call("download", command=until(gate))
    assert (child["parent"], child["root"], child["state"]) == (1, 1, "Starting")
    gpus, cpu, memory = booked(two)
    assert (gpus, cpu) == ([0, 0], 500) and memory < 512 * MIB + 100 * MIB
    assert two.reach("pipeline", "Running", reason="WaitingForTasks")["gpus"] == []

    train = Task(parent, "train", HEAVY | {"cpu": 7})
    assert train.use_gpu() == 0
    two.submit("rival", "--gpu", "1")
    gate.touch()
    two.reach("download", "Succeeded")
    train.exit()
    assert parent.use_gpu() == 0
    assert [g["uuid"] for g in two.show("pipeline")["gpus"]] == [g["uuid"] for g in cards]
    eventually(lambda: booked(two) == ([40443, 40443], 8000, 32 * GIB))
    assert two.state("rival") == "Pending"


@pytest.mark.parametrize("restart", [False, True])
def test_a_context_waits_for_the_cards_and_nobody_slips_in(two, gate, restart):
    parent = Task(two, "pipeline", HEAVY)
    parent.call("download", command=until(gate))
    two.submit("guest", "--gpu", "1", "--cpu", "1", "--memory", "1Gi")
    gate.touch()
    two.reach("pipeline", "Running", reason="WaitingForGPU")
    if restart:
        two("server", "stop")
    assert "pipeline (1)" in two.submit("later", "--gpu", "0.1", "--cpu", "0")["message"]
    parent.use_gpu_meanwhile()
    assert (two.state("later"), parent.eval("results")) == ("Pending", [])
    assert [gpu["used_mib"] for gpu in two.json("cluster-info")["nodes"][0]["gpus"]] == [0, 0]
    two("cancel", "guest")
    assert eventually(lambda: parent.eval("results")) == [0]
    assert two.state("later") == "Pending"


def test_a_parent_may_return_without_its_cards(two, gate):
    parent = Task(two, "pipeline", HEAVY)
    parent.call("download", command=until(gate))
    two.submit("guest", "--gpu", "1")
    gate.touch()
    two.reach("pipeline", "Running", reason="WaitingForGPU")
    two.submit("later", "--gpu", "1")
    parent.exit()
    assert len(two.reach("pipeline", "Succeeded")["gpus"]) == 2
    two.reach("later", "Running")
    two("cancel", "*")
    assert booked(two) == ([0, 0], 0, 0)


def test_a_context_beside_a_child_that_runs(two):
    parent = Task(two, "pipeline", {"gpu": 1})
    parent.call("download")
    assert parent.use_gpu() == 0
    assert "keeps its GPUs" in two.show("pipeline")["message"]
    assert parent.leave_gpu() == 0
    eventually(lambda: booked(two)[0] == [0, 0])


def test_a_borrower_makes_room_for_a_context_within_quota(two, gate):
    two("project", "create", "guests")
    parent = Task(two, "pipeline", {"gpu": 2})
    parent.call("download", command=until(gate))
    two.submit("guest", "-p", "guests", "--gpu", "1")
    gate.touch()
    two.reach("pipeline", "Running", reason="WaitingForGPU")
    assert two.show("guest")["preemptions"] == 0
    assert parent.use_gpu() == 0
    assert "make room for pipeline" in two.reach("guest", "Pending", preemptions=1)["message"]


def test_a_real_deadlock_is_reported_at_once(two):
    parent = Task(two, "pipeline", {"gpu": 1})
    parent.use_gpu()
    doomed = parent.call("train", {"gpu": 2})
    assert (doomed["state"], doomed["reason"]) == ("Failed", "Deadlock")
    assert "beside pipeline (1)" in doomed["message"]

    two.submit("guest", "--gpu", "1")
    assert parent.call("patient", {"gpu": 1})["state"] == "Pending"
    assert parent.call("greedy", {"memory": "40Gi"})["reason"] == "Deadlock"
    two("cancel", "guest")
    two.reach("patient", "Running")


def test_two_parents_that_wait_for_each_others_card(two):
    first, second = Task(two, "first", {"gpu": 1}), Task(two, "second", {"gpu": 1})
    first.use_gpu(), second.use_gpu()
    assert first.call("one", {"gpu": 1})["state"] == "Pending"
    assert second.call("other", {"gpu": 1})["reason"] == "Deadlock"
    second.exit(1)
    two.reach("one", "Running")


def test_a_deadlock_under_the_projects_limit(two):
    two("project", "update", "default", "--gpu-limit", "1")
    parent = Task(two, "pipeline", {"gpu": 0.6})
    parent.use_gpu()
    assert parent.call("train", {"gpu": 0.6})["reason"] == "Deadlock"


def test_a_grandparent_waits_its_turn_for_the_card(gs, gate):
    top = Task(gs, "top", {"gpu": 1})
    middle = Task(top, "middle", {"gpu": 1})
    middle.call("leaf", command=until(gate))
    top.use_gpu_meanwhile()
    gs.reach("top", "Running", reason="WaitingForGPU")
    gate.touch()
    assert middle.use_gpu() == 0 and top.eval("results") == []
    middle.exit()
    assert eventually(lambda: top.eval("results")) == [0]


def test_a_retried_parent_finds_its_children(gs):
    parent = Task(gs, "pipeline", retries=1)
    parent.listen()
    calls = {"good": ["true"], "bad": ["false"], "slow": FOREVER}

    def call_all():
        return {k: parent.call(k, command=c, key=k, suffix=True)["id"] for k, c in calls.items()}

    first = call_all()
    ends = {end["id"]: end["state"] for end in (parent.next_end(), parent.next_end())}
    assert ends == {first["good"]: "Succeeded", first["bad"]: "Failed"}
    assert call_all() == first
    parent.give("a failure")
    parent.exit(1)
    second = call_all()
    assert {k for k in calls if first[k] != second[k]} == {"bad"}
    assert gs.show("pipeline")["result"] is None
    parent.exit()
    assert "task that called it" in gs.reach(first["slow"], "Cancelled")["message"]


def test_a_final_failure_is_not_retried_and_only_success_is_cached(gs):
    failing = Task(gs, "job", retries=3, cache_key="k")
    failing.give("no", True)
    failing.exit(1)
    gs.reach("job", "Failed", attempt=1)
    working = Task(gs, "job", cache_key="k")
    digest = working.give("yes")
    working.exit()
    gs.reach("job", "Succeeded")
    cached = Task(gs, "job", cache_key="k").posted
    assert (cached["state"], cached["reason"], cached["result"]) == ("Succeeded", "Cached", digest)
    gs("wait", cached["id"])
    gs("delete", working.posted["id"])
    assert gs.request("GET", f"blobs/{digest}").body == b"yes"


def test_cancelling_and_deleting_reach_every_descendant(gs):
    top = Task(gs, "top")
    middle = Task(top, "middle")
    middle.call("leaf")
    middle.call("queued", {"cpu": 16})
    pid = gs.reach("leaf", "Running")["pid"]
    tree = json.loads(gs.request("GET", "workloads/top/tree").body)
    assert [(t["name"], t["parent"]) for t in tree["tasks"]] == [
        ("top", None), ("middle", 1), ("leaf", 2), ("queued", 2)
    ]  # fmt: skip
    gs("cancel", "top")
    for name in "middle", "leaf", "queued":
        gs.reach(name, "Cancelled")
    assert not is_alive(pid)
    since = json.loads(gs.request("GET", f"workloads/top/tree?since={tree['now_ms']}").body)
    assert [task["state"] for task in since["tasks"]] == ["Cancelled"] * 4
    gs("delete", "top")
    assert gs.json("list", "--all") == []


def test_a_killed_server_comes_back_for_its_tasks(gs, gate):
    parent = Task(gs, "pipeline")
    parent.call("first", command=until(gate))
    kill(gs.server_pid())
    eventually(lambda: gs("server", "status", status=None).returncode == 0)
    assert parent.call("second", command=["true"])["parent"] == 1
    gs("cancel", "pipeline")
    gs.reach("first", "Cancelled")
    gs.reach("pipeline", "Cancelled")
    eventually(lambda: not gs.find_child("gpuslice-keeper"))


def test_a_token_is_its_tasks_alone(gs):
    parent = Task(gs, "pipeline")
    token = parent.eval("os.environ['GPUSLICE_JOB_TOKEN']")
    assert token not in gs("describe", "pipeline", "-o", "json").stdout
    assert parent.api("POST", "server/stop")["status"] == 403
    assert gs.request("GET", "task/ends").status == 403
    for wrong in token[:-1], token[:-1] + "x", "1.", "":
        assert gs.request("GET", "server", Authorization=f"Bearer {wrong}x").status == 401
    parent.exit()
    gs.reach("pipeline", "Succeeded")
    assert gs.request("GET", "server", Authorization=f"Bearer {token}").status == 401


def test_room_is_not_held_from_the_children_of_those_in_its_way(two, gate):
    two.submit("first", "--gpu", "1", command=until(gate))
    two.submit("big", "--gpu", "2")
    parent = Task(two, "pipeline", {"gpu": 0.5})
    parent.use_gpu()
    gate.touch()
    two.reach("first", "Succeeded")
    assert parent.call("train", {"gpu": 0.5})["state"] != "Pending"


def at_the_gate_behind_a_waiting_task(two, gate, blocked):
    """Has another task take the card of `blocked`, and wait there."""
    blocked.call("download", command=until(gate))
    tenant = Task(two, "tenant", {"gpu": 1})
    tenant.use_gpu()
    gate.touch()
    two.reach("blocked", "Running", reason="WaitingForGPU")
    blocked.use_gpu_meanwhile()
    return tenant


def test_a_task_at_the_gate_leaves_its_cpu_to_those_that_it_waits_for(two, gate):
    blocked = Task(two, "blocked", {"gpu": 2, "cpu": 1})
    tenant = at_the_gate_behind_a_waiting_task(two, gate, blocked)
    tenant.call("wide", {"cpu": 8}, ["true"])
    two.reach("wide", "Succeeded")
    tenant.exit()
    assert eventually(lambda: blocked.eval("results")) == [0]


def test_a_deadlock_through_a_task_at_the_gate(two, gate):
    top = Task(two, "top", {"gpu": 1})
    top.use_gpu()
    tenant = at_the_gate_behind_a_waiting_task(two, gate, Task(top, "blocked", {"gpu": 1}))
    tenant.call("train", {"gpu": 1})
    two.reach("train", "Failed", reason="Deadlock")


def test_calls_that_call_others_leave_them_memory(two):
    fold = {"resources": {"cpu": 0, "memory": "8Gi"}, "task": {"name": "fold"}}
    root = Task(two, "map")
    first = Task(root, "first", **fold)
    train = Task(first, "train", {"cpu": 1, "memory": "26Gi"})
    assert root.call("second", **fold)["state"] == "Starting"
    third = root.call("third", **fold)
    assert third["reason"] == "WaitingForTurn" and "26Gi" in third["message"]
    assert root.call("unrelated")["state"] == "Starting"

    train.exit()
    two.reach("train", "Succeeded")
    assert two.show("third")["reason"] == "WaitingForTurn"  # though it would fit for now
    first.exit()
    two("cancel", "second")
    two.reach("third", "Running")
