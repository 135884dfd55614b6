"""Changing a job's resources."""

import pytest

from support import GIB, MIB, eventually
from support.server import without_usage

OUT_OF_MEMORY = "CUDA_ERROR_OUT_OF_MEMORY"


def test_a_running_job_grows_without_a_restart(gs):
    job = gs.cuda_job("grower", "--gpu", "0.25")
    job.use()
    assert job.alloc(15 * GIB) == OUT_OF_MEMORY

    assert "20221 MiB" in gs("update", "grower", "--gpu-portion-request", "0.5").stdout

    assert job.info()["total"] == job.nvml_total() == 20221 * MIB
    assert isinstance(job.alloc(15 * GIB), int)
    assert job.alloc(5 * GIB) == OUT_OF_MEMORY
    gs.kill_server()
    assert (gs.gpu()["booked_mib"], gs.show("grower")["attempt"]) == (20221, 1)
    assert job.info()["total"] == 20221 * MIB


def test_shrinking_makes_room_for_a_waiting_job(gs):
    job = gs.cuda_job("shrinker", "--gpu", "1")
    job.use()
    gs.submit("waiter", "--gpu", "0.5")
    gs("update", "shrinker", "--gpu", "8Gi")
    gs.reach("waiter", "Running")
    assert job.alloc(8 * GIB) == OUT_OF_MEMORY


def test_a_limit_below_what_the_job_holds_is_refused(gs):
    job = gs.cuda_job("holder", "--gpu", "0.5")
    job.use()
    job.alloc(12 * GIB)
    assert "it holds 12708 MiB" in gs("update", "holder", "--gpu", "0.25", status=2).stderr
    assert job.info()["total"] == 20221 * MIB and gs.gpu()["booked_mib"] == 20221


def test_what_it_holds_outside_the_ledger_counts_too(gs):
    job = gs.cuda_job("holder", "--gpu", "1", under=["env", "-u", "LD_PRELOAD"])
    job.use()
    job.alloc(12 * GIB)
    eventually(lambda: gs.show("holder")["gpus"][0]["used_mib"] == 12708)
    assert "it holds 12708 MiB" in gs("update", "holder", "--gpu", "0.25", status=2).stderr


def test_what_a_job_holds_above_a_lowered_request_is_a_loan(gs):
    gs("server", "set", "loan-grace", "100ms")
    job = gs.cuda_job("holder", "--gpu", "0.75")
    job.use()
    job.alloc(25 * GIB)
    gs("update", "holder", "--gpu", "0.25", "--gpu-portion-limit", "0.75")
    assert isinstance(job.alloc(GIB), int)
    owner = gs.cuda_job("owner", "--gpu", "0.75")
    owner.use()
    assert isinstance(owner.alloc(20 * GIB), int)
    assert gs.reach("holder", "Pending")["reason"] == "Reclaimed"


def test_without_room_it_says_why_and_restart_moves_the_job(machine):
    gs = machine("A100:2")
    gs.submit("mover", "--gpu", "0.25")
    gs.submit("neighbour", "--gpu", "0.7")
    before = gs.reach("mover", "Running")

    error = gs("update", "mover", "--gpu", "0.5", status=2).stderr

    assert "need 20221 MiB of GPU 0, where it has 10110 and 2023 more are free" in error
    assert "--restart" in error and without_usage(gs.show("mover")) == without_usage(before)
    gs("update", "mover", "--gpu", "0.5", "--restart")
    gs.kill_server()
    gs("wait", "mover", "--timeout", "1ms", status=124)
    moved = gs.reach("mover", "Running", attempt=2)
    assert (moved["gpus"][0]["index"], moved["attempts"][0]["reason"]) == (1, "Restarted")


def test_restart_is_not_used_when_there_is_room(gs):
    gs.submit("job", "--gpu", "0.25")
    pid = gs.reach("job", "Running")["pid"]
    assert gs.json("update", "job", "--gpu", "1", "--cpu", "3", "--restart")["pid"] == pid
    assert gs.json("cluster-info")["nodes"][0]["cpu"]["booked_millis"] == 3000


def test_a_waiting_job_starts_once_it_asks_for_less(gs):
    gs.submit("half", "--gpu", "0.5")
    gs.submit("waiter", "--gpu", "1")
    assert gs.json("update", "waiter", "--gpu", "50%")["state"] == "Starting"


@pytest.mark.parametrize(
    ("submitted", "updated", "expected"),
    [
        ("--gpu 0.25", "--gpu 0.5", (0.5, 0.5, None)),
        ("--gpu 0.25 --gpu-portion-limit 0.75", "--gpu 0.5", (0.5, 0.75, None)),
        ("--gpu 0.25", "--gpu-portion-limit 0.75", (0.25, 0.75, None)),
        ("--gpu 0.25 --gpu-portion-limit 0.75", "--gpu 8Gi", (None, None, 8 * GIB)),
        ("--gpu 8Gi", "--gpu 1", (1, 1, None)),
        ("--gpu 8Gi", "--memory 1Gi", (None, None, 8 * GIB)),
    ],
)
def test_what_is_not_stated_stays_and_an_unstated_limit_follows(gs, submitted, updated, expected):
    gs.submit("job", *submitted.split())
    gpu = gs.json("update", "job", *updated.split())["resources"]["gpu"]
    assert (gpu["portion_request"], gpu["portion_limit"], gpu["memory_limit_bytes"]) == expected


def test_a_lower_limit_takes_the_request_along(gs):
    gs.submit("job", "--memory-limit", "1Gi")
    job = gs.json("update", "job", "--memory-limit", "100Mi", "--cpu-limit", "500m")
    assert job["resources"]["memory"] == {"request_bytes": 100 << 20, "limit_bytes": 100 << 20}
    assert job["resources"]["cpu"] == {"request_millis": 500, "limit_millis": 500}


def test_more_shm_than_can_be_filled_is_warned_of(gs):
    for flags, expected in [
        ("--shm 900Ti", "cannot fill beyond the machine's"),
        ("--shm 2Gi --memory-limit 1Gi", "cannot fill beyond the limit of 1Gi"),
    ]:
        assert expected in gs("submit", "job", "--dry-run", *flags.split(), "--", "true").stderr


def test_updates_that_are_refused(gs):
    gs.submit("job", "--gpu", "0.25", "--gpu-portion-limit", "0.5")
    before = gs.reach("job", "Running")
    for flags, expected in [
        ("", "nothing to change"),
        ("--gpu 0.75", "--gpu-portion-limit 0.5 is below --gpu-portion-request 0.75"),
        ("--gpu 2 --restart", "can never run here"),
        ("--gpu 0", "cannot go from 1 to 0 GPUs"),
        ("--env A=B", "unknown flag --env"),
    ]:
        assert expected in gs("update", "job", *flags.split(), status=2).stderr
    assert without_usage(gs.show("job")) == without_usage(before)
    gs("cancel", "job")
    assert "has finished" in gs("update", "job", "--gpu", "0.3", status=2).stderr
