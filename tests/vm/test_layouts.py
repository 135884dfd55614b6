"""Trees of cgroup v2 in which the server gets less than everything."""

import pytest

from support import MIB
from support.limits import doctor_says
from support.vm import GuestGpuslice

MANAGER = "busybox"
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("layouts"), pytest.mark.timeout(900)]

TOP = "/sys/fs/cgroup"


def server_in(guest, user, cgroup):
    enter = f"echo 0 >{TOP}/{cgroup}/cgroup.procs;"
    return GuestGpuslice(guest, user, f"{enter} export GPUSLICE_SIMULATE=T4:1,cpu=8,memory=8Gi;")


def test_memory_alone_may_be_delegated_and_a_removed_base_is_made_again(guest):
    guest(
        f"cd {TOP}; echo +memory >cgroup.subtree_control; mkdir -p users/bob/apps/shell;"
        "echo +memory >users/cgroup.subtree_control; chown -R bob users/bob"
    )
    gs = server_in(guest, "bob", "users/bob/apps/shell")
    assert "Delegate=cpu" in doctor_says(gs, "CPU")
    guest(f"rmdir {TOP}/users/bob/apps/gpuslice-*")

    cgroup = guest.cgroup_of(gs.start_job("job", "--memory-limit", "32Mi", "--cpu-limit", "1"))

    assert cgroup.startswith(f"{TOP}/users/bob/apps/gpuslice-")
    assert int(guest(f"cat {cgroup}/memory.max")) == 32 * MIB
    enforced = gs.show("job")["enforced"]
    assert (enforced["cpu"], enforced["memory"]) == (None, "cgroup v2")
    assert cgroup == TOP + gs("exec", "job", "--", "cat", "/proc/self/cgroup").stdout[3:].strip()


def test_jobs_stay_under_a_limit_on_the_servers_own_cgroup(guest):
    guest(f"cd {TOP}; echo +memory >cgroup.subtree_control; mkdir box; echo 200M >box/memory.max")
    gs = server_in(guest, "root", "box")

    assert guest.cgroup_of(gs.start_job("job")) == f"{TOP}/box"
    assert guest(f"cat {TOP}/box/cgroup.type {TOP}/box/cgroup.subtree_control") == "domain"
    assert "limit on a cgroup above its own" in doctor_says(gs, "Memory")


def test_a_kill_for_an_enclosing_limit_is_not_blamed_on_the_jobs(guest):
    guest(
        f"cd {TOP}; echo +memory >cgroup.subtree_control; mkdir -p small/shell;"
        "echo 64M >small/memory.max; chown -R carol small"
    )
    gs = server_in(guest, "carol", "small/shell")

    gs.submit("job", "--memory", "1Gi", "--memory-limit", "1Gi", command=["hold-memory", "100"])

    assert "The machine ran out" in gs.reach("job", "Failed", reason="OOMKilled")["message"]
