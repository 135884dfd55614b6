"""Shared GPUs on a stock cluster, with the simulated driver inside real pods."""

import pytest

from support import GIB, MIB, eventually
from support.driven import SMALL
from support.sim import CONTEXT_MIB

OUT_OF_MEMORY = "CUDA_ERROR_OUT_OF_MEMORY"
ON_NODE1 = ["--node-selector", "kubernetes.io/hostname=node1", "--memory", "256Mi"]


def hold(job, gib):
    job.use()
    assert isinstance(job.alloc(gib * GIB), int)


def test_sharers_have_one_reservation_and_each_its_cap(gs, cluster):
    first, second = (gs.cuda_job(name, "--gpu", "0.25", *ON_NODE1) for name in "ab")
    whole = gs.cuda_job("whole", "--gpu", "1", *ON_NODE1)
    assert first.use()["total"] == second.use()["total"] == 10110 * MIB
    assert first.alloc(10 * GIB) == OUT_OF_MEMORY
    hold(first, 3)
    hold(whole, 20)

    (reservation,) = gs.objects(role="reservation")
    card = reservation["status"]["initContainerStatuses"][0]["state"]["terminated"]["message"]
    cards = {
        name: gs.show(name)["kubernetes"]["pods"][0]["gpu_uuids"] for name in ("a", "b", "whole")
    }
    assert cards["a"] == cards["b"] == [card]
    assert sorted(cards["whole"] + [card]) == sorted(cluster.gpu_uuids("node1"))
    assert "nvidia.com/gpu" not in gs.pod("a")["spec"]["containers"][0]["resources"]["requests"]

    used = 3 * 1024 + CONTEXT_MIB
    eventually(lambda: gs.show("a")["gpus"][0]["used_mib"] == used)
    eventually(lambda: gs.show("whole")["gpus"][0]["used_mib"] == 20 * 1024 + CONTEXT_MIB)
    index = gs.show("a")["gpus"][0]["index"]
    eventually(lambda: gs.gpu(index)["used_mib"] == used + CONTEXT_MIB)
    assert "whole" in gs("top").stdout

    assert "more than the new limit" in gs("update", "a", "--gpu", "2Gi", status=2).stderr
    gs("update", "a", "--gpu", "0.5")
    eventually(lambda: first.info()["total"] == 20221 * MIB)
    assert isinstance(first.alloc(10 * GIB), int)

    for job in first, whole:
        job.process.stdin.close()
        assert job.process.wait() == 0
    assert gs.json("advise", "whole")["resources"]["gpu"]["portion_request"] < 0.7
    assert gs.objects(role="reservation")[0]["metadata"]["uid"] == reservation["metadata"]["uid"]
    gs("cancel", "b")
    gs.await_nothing_left()


def test_a_loan_is_made_and_taken_back_while_the_server_is_away(gs):
    take = f"(echo 'use(), alloc({25 * GIB}) > 0'; sleep 1000) | python /jobs/cuda_job.py"
    flags = ["--cpu", "10m", *ON_NODE1]
    elastic = ["--gpu", "0.25", "--gpu-portion-limit", "0.75"]
    gs.submit("borrower", *elastic, *flags, command=["sh", "-c", take])
    eventually(lambda: gs.gpu()["lent_mib"] == 25 * 1024 + CONTEXT_MIB - 10110)
    line = f"until [ -e /tmp/go ]; do sleep 0.05; done; {take}"
    gs.submit("owner", "--gpu", "0.7", *flags, command=["sh", "-c", line])
    eventually(lambda: gs.show("owner")["usage"]["memory"]["bytes"])
    where = gs.pod("owner")["metadata"]["name"], "--namespace", gs.namespace

    gs.kill_server()
    gs.cluster.kubectl("exec", *where, "--", "touch", "/tmp/go")
    eventually(lambda: "true" in gs.cluster.kubectl("logs", *where))
    gs.start_server()
    shown = eventually(lambda: (it := gs.show("borrower"))["attempts"][0]["reason"] and it)
    assert shown["attempts"][0]["reason"] == "Reclaimed"
    assert shown["resources"]["gpu"]["portion_request"] > 0.6


def test_a_job_that_is_refused_or_escapes_is_told_so(gs):
    flags = ["--gpu", "2Gi", "--cpu", "10m", *ON_NODE1]
    job = f"echo 'use(), alloc({4 * GIB})'"
    gs.submit("refused", *flags, command=["sh", "-c", f"{job} | python /jobs/cuda_job.py; exit 1"])
    escape = f"({job}; sleep 1000) | env -u LD_PRELOAD python /jobs/cuda_job.py"
    gs.submit("escaped", *flags, command=["sh", "-c", escape])
    assert (
        "Ask for at least --gpu 0.12"
        in gs.reach("refused", "Failed", reason="GPUOutOfMemory")["message"]
    )
    gs.reach("escaped", "Failed", reason="GPULimitExceeded")


def test_sharers_are_queued_again_when_their_reservation_is_lost(gs, cluster):
    for name in "ab":
        gs.shell(name, "sleep 1000", "--gpu", "0.5", *ON_NODE1[:2])
    for name in "ab":
        gs.reach(name, "Running")
    (lost,) = gs.objects(role="reservation")
    cluster.kubectl("delete", "pod", lost["metadata"]["name"], "-n", gs.namespace, "--wait=false")
    for name in "ab":
        shown = gs.reach(name, "Running", attempt=2)
        assert (shown["attempts"][0]["reason"], shown["failures"]) == ("ReservationLost", 0)
    (anew,) = gs.objects(role="reservation")
    assert anew["metadata"]["uid"] != lost["metadata"]["uid"]


@pytest.mark.slow
def test_mig_instances_are_asked_for_as_each_strategy_names_them(drive, cluster):
    with (
        cluster.cards("node1", "single", "3g.20gb,3g.20gb"),
        cluster.cards("node2", "mixed", "whole", "4g.20gb,1g.5gb"),
    ):
        gs = drive()
        asked = {"3g.20gb": "nvidia.com/gpu", "1g.5gb": "nvidia.com/mig-1g.5gb"}
        jobs = {
            profile: gs.cuda_job(f"m{profile}", "--gpu", f"A100:{profile}", "--memory", "256Mi")
            for profile in asked
        }
        for profile, resource in asked.items():
            size = int(profile[3:-2]) * GIB
            assert 0.9 * size < jobs[profile].use()["total"] <= size
            assert gs.pod(f"m{profile}")["spec"]["containers"][0]["resources"]["limits"] == {
                resource: "1"
            }
        assert gs.submit("second", *SMALL, "--gpu", "1g.5gb")["state"] == "Pending"
        assert (
            "can never run" in gs("submit", "no", "--gpu", "7g.40gb", "--", "true", status=2).stderr
        )
        gs("cancel", "*")
        eventually(lambda: not gs.objects(role="job"))
