"""MIG instances on simulated cards."""

import os
import time

import psutil
import pytest

from support import GIB, MIB, eventually
from support.server import is_alive, kill
from support.sim import set_faults
from support.tasks import Task

# Run in a stranger, who plays the admin.
ADMIN = """
from ctypes import byref
pynvml.nvmlInit()
card = pynvml.nvmlDeviceGetHandleByIndex(0)
def make(slices, start):
    profile = getattr(pynvml, f"NVML_GPU_INSTANCE_PROFILE_{slices}_SLICE")
    info = pynvml.nvmlDeviceGetGpuInstanceProfileInfo(card, profile)
    place = pynvml.c_nvmlGpuInstancePlacement_t(start, {1: 1, 2: 2, 3: 4}[slices])
    instance = pynvml.nvmlDeviceCreateGpuInstanceWithPlacement(card, info.id, byref(place))
    profile = getattr(pynvml, f"NVML_COMPUTE_INSTANCE_PROFILE_{slices}_SLICE")
    info = pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, profile, 0)
    pynvml.nvmlGpuInstanceCreateComputeInstance(instance, info.id)
"""


@pytest.fixture
def gs(machine):
    return machine("A100:1:mig,cpu=16")


def instances(gs):
    return gs.gpu()["partitions"]["instances"]


def admin_makes(gs, *shapes):
    admin = gs.stranger()
    admin.eval(f"exec({ADMIN!r}, globals())")
    for shape in shapes:
        admin.make(*shape)
    return eventually(lambda: len(found := instances(gs)) == len(shapes) and found)


def start_of(gs, name, profile):
    return gs.submit(name, "--gpu", profile)["gpus"][0]["mig"]["start"]


def test_an_instance_is_made_for_the_job_and_destroyed_after_it(machine):
    gs = machine("T4:1,H100:1:mig")
    job = gs.cuda_job("part", "--gpu", "H100:3g.40gb")
    total = job.use()["total"]
    (booking,) = gs.show("part")["gpus"]
    (instance,) = gs.gpu(1)["partitions"]["instances"]

    assert (booking["index"], booking["limit_mib"] * MIB) == (1, total)
    assert job.eval("os.environ['CUDA_VISIBLE_DEVICES']") == instance["uuid"]
    assert booking["mig"]["uuid"] == instance["uuid"] and instance["uuid"].startswith("MIG-")
    assert isinstance(job.alloc(38 * GIB), int) and job.alloc(2 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    assert gs.show("part")["gpus"][0]["used_mib"] > 38 * 1024
    job.process.communicate()
    eventually(lambda: gs.gpu(1)["partitions"]["instances"] == [])


def test_placements_keep_large_profiles_possible(gs):
    assert [start_of(gs, "a", "1g.5gb"), start_of(gs, "b", "2g.10gb")] == [6, 4]
    assert start_of(gs, "c", "4g.20gb") == 0
    gs("cancel", "*")
    assert [start_of(gs, "d", "3g.20gb"), start_of(gs, "e", "4g.20gb")] == [4, 0]
    gs.reach("d", "Running")
    gs.reach("e", "Running")


def test_the_card_is_carved_anew_for_the_job_that_waited(gs):
    for i in range(7):
        gs.submit(f"small{i}", "--gpu", "1g.5gb")
    assert "Waiting for a 7g.40gb instance" in gs.submit("big", "--gpu", "7g.40gb")["message"]
    eventually(lambda: len(instances(gs)) == 7)
    gs("cancel", "small*")
    gs.reach("big", "Running")
    assert [i["profile"] for i in instances(gs)] == ["7g.40gb"]


def test_an_instance_that_exists_is_used_and_never_destroyed(gs):
    (theirs,) = admin_makes(gs, (3, 0))
    assert gs.submit("first", "--gpu", "3g.20gb")["gpus"][0]["mig"]["uuid"] == theirs["uuid"]
    assert start_of(gs, "second", "3g.20gb") == 4
    gs.reach("second", "Running")
    gs("cancel", "*")
    gs("server", "stop")
    eventually(lambda: instances(gs) == [theirs])
    assert "can never run" in gs("submit", "x", "--gpu", "7g.40gb", "--", "true", status=2).stderr


def test_an_instance_that_a_stranger_uses_is_not_handed_out(gs):
    (theirs,) = admin_makes(gs, (3, 0))
    gs.stranger(CUDA_VISIBLE_DEVICES=theirs["uuid"]).use()
    eventually(lambda: instances(gs)[0]["busy"])
    assert start_of(gs, "job", "3g.20gb") == 4


def test_fragmentation_is_named(gs):
    for i in range(7):
        gs.submit(f"small{i}", "--gpu", "1g.5gb")
    idle = [w["name"] for w in gs.json("list") if w["gpus"][0]["mig"]["start"] not in (0, 1, 5)]
    gs("cancel", *idle)
    assert "has 5 free, but fragmented" in gs.submit("mid", "--gpu", "3g.20gb")["message"]


def test_without_privileges_only_what_exists_is_offered(gs):
    admin_makes(gs, (2, 0))
    set_faults(gs.sim_dir(), mig_denied=True)
    eventually(lambda: not gs.gpu()["partitions"]["may_configure"])
    error = gs("submit", "x", "--gpu", "1g.5gb", "--", "true", status=2).stderr
    assert "offers 2g.10gb. Only root can make other instances. Try --gpu 2g.10gb." in error
    assert gs.cuda_job("job", "--gpu", "2g.10gb").count() == 1
    assert "are in use" in gs.submit("next", "--gpu", "2g.10gb")["message"]


@pytest.mark.parametrize("long_after", [False, True])
def test_ours_stay_ours_across_crashes_unless_nobody_watched_them_for_long(gs, long_after):
    gs.submit("job", "--gpu", "2g.10gb")
    pid, warden = gs.reach("job", "Running")["pid"], gs.warden_pid()
    gs.kill_server()
    kill(warden)
    assert [i["ours"] for i in instances(gs)] == [True]
    warden = gs.warden_pid()
    gs.kill_server()
    kill(warden)
    supervisor = psutil.Process(pid).ppid()
    kill(pid)
    eventually(lambda: not is_alive(supervisor))
    # An admin could have replaced it meanwhile, by one that looks the same.
    watched_at = time.time() - 3600 if long_after else time.time() + 4
    os.utime(gs.home / "instances.json", (watched_at, watched_at))
    gs("wait", "job", status=137)
    eventually(lambda: [i["ours"] for i in instances(gs)] == [False] * long_after)


@pytest.mark.parametrize(
    ("cards", "request_", "expected"),
    [
        ("A100:1:mig", "A100:3g.40gb", "1g.5gb, "),
        ("A100:1:mig", "A100:3g.40gb", "Try --gpu A100:7g.40gb."),
        ("A100:1:mig", "0.25", "Try --gpu 1g.10gb."),
        ("A100:1", "A100:1g.5gb", "is in MIG mode. Try --gpu A100:5G."),
    ],
)
def test_refusals_name_what_would_work(machine, cards, request_, expected):
    gs = machine(cards)
    assert expected in gs("submit", "x", "--gpu", request_, "--", "true", status=2).stderr
    assert gs.gpu()["mig"] == cards.endswith("mig")


def test_a_waiting_task_gives_back_an_admins_instance_but_not_one_made_for_it(gs):
    admin_makes(gs, (3, 4))
    parent = Task(gs, "pipeline", {"gpu": "3g.20gb"})
    uuid = parent.posted["gpus"][0]["mig"]["uuid"]
    child = Task(parent, "train", {"gpu": "3g.20gb"})
    assert child.use_gpu() == 0 and gs.show("pipeline")["gpus"] == []
    child.exit()
    assert parent.use_gpu() == 0
    assert gs.show("pipeline")["gpus"][0]["mig"]["uuid"] == uuid

    other = Task(gs, "other", {"gpu": "4g.20gb"})
    assert "holds a MIG instance" in other.call("same", {"gpu": "4g.20gb"})["message"]
