"""Limits under a real cgroup v2, on a machine without systemd."""

import json
import re

import pytest

from support import MIB
from support.vm import GuestGpuslice, patiently

MANAGER = "busybox"
pytestmark = [pytest.mark.xdist_group(MANAGER), pytest.mark.timeout(900)]

MACHINE = "export GPUSLICE_SIMULATE=T4:2,cpu=8,memory=8Gi;"
SPIN = "while :; do :; done"
DELEGATED = "/sys/fs/cgroup/delegated"

# Until a job is gone, keeps the machine short of memory, though not so short that the kernel acts.
SQUEEZE = """
while kill -0 {pids}; do
    if awk '/^MemTotal/ {{ all = $2 }} /^MemAvailable/ {{ exit $2 < all / 25 }}' /proc/meminfo; then
        kill -USR1 {squeezer}
    fi
    sleep 0.03
done
"""


@pytest.fixture(scope="module")
def system_server(guest):
    guest(f"{MACHINE} gpuslice server run --system >/dev/console 2>&1 &")
    patiently(lambda: guest.succeeds("test -e /var/lib/gpuslice/server.sock && gpuslice list"))


@pytest.fixture
def gs(guest, system_server):
    """Alice, on the system server."""
    gpuslice = GuestGpuslice(guest, "alice")
    yield gpuslice
    gpuslice.clear()


def limit(size):
    return ["--memory-request", size, "--memory-limit", size]


def holding(gs, name, mib, *flags):
    pid = gs.start_job(name, *flags, script=f"exec hold-memory {mib}")
    gs.await_log(name, f"holding {mib} MiB")
    return pid


def cpu_use(guest, cgroups, until):
    """Each cgroup's microseconds, and those that passed, until the former add up to `until`."""

    def read():
        files = " ".join(f"{cgroup}/cpu.stat" for cgroup in cgroups)
        script = f"sed -n 's/^usage_usec//p' {files}; cat /proc/uptime"
        *used, uptime_s, _ = guest(script).split()
        return [*map(int, used), float(uptime_s) * 1e6]

    def since(start):
        spent = [now - then for now, then in zip(read(), start, strict=True)]
        return sum(spent[:-1]) >= until and spent

    start = read()
    return patiently(lambda: since(start))


def all_cgroups(guest):
    return guest("find /sys/fs/cgroup -type d | sort").split()


def test_busy_jobs_share_the_processor_by_their_requests(gs, guest):
    cgroups = [guest.cgroup_of(gs.start_job(f"x{n}", "--cpu", n, script=SPIN)) for n in (1, 3)]
    small, large, _ = cpu_use(guest, cgroups, until=1_500_000)
    assert 2 < large / small < 4.5


def test_a_cpu_limit_throttles_a_job_until_update_raises_it(gs, guest):
    cgroup = guest.cgroup_of(
        gs.start_job("spin", "--cpu", "0.2", "--cpu-limit", "0.2", script=SPIN)
    )
    used, passed = cpu_use(guest, [cgroup], until=300_000)
    assert used / passed < 0.4
    assert guest.counters(f"{cgroup}/cpu.stat")["nr_throttled"] > 0
    weight = int(guest(f"cat {cgroup}/cpu.weight"))

    gs("update", "spin", "--cpu-request", "2", "--cpu-limit", "3")

    patiently(lambda: guest(f"cat {cgroup}/cpu.max") == "300000 100000")
    patiently(lambda: int(guest(f"cat {cgroup}/cpu.weight")) == 10 * weight)


def test_a_job_that_passes_its_memory_limit_is_told_from_one_that_is_killed(gs, guest):
    greedy, modest = (holding(gs, name, 20, *limit("32Mi")) for name in ("greedy", "modest"))
    assert guest(f"cat {guest.cgroup_of(greedy)}/memory.max") == str(32 * MIB)

    guest(f"kill -USR1 {greedy}; kill -KILL {modest}")

    assert "32Mi" in gs.reach("greedy", "Failed", reason="OOMKilled")["message"]
    assert "holding 40" not in gs.logs("greedy")
    assert gs.reach("modest", "Failed", exit_code=137)["reason"] != "OOMKilled"


def test_a_worker_that_passes_the_limit_ends_a_job_but_not_a_workspace(gs):
    script = "hold-memory 64; echo alone; exec sleep 1000"
    gs.start_job("batch", *limit("32Mi"), script=script)
    gs.start_job("notebook", *limit("32Mi"), "--type", "workspace", script=script)

    gs.reach("batch", "Failed", reason="OOMKilled")
    gs.await_log("notebook", "alone")
    gs.await_log("notebook", "32Mi")
    assert gs.state("notebook") == "Running"


def test_update_raises_a_memory_limit_and_refuses_one_below_what_is_used(gs, guest):
    pid = holding(gs, "growing", 20, *limit("32Mi"))

    gs("update", "growing", "--memory-limit", "64Mi")

    patiently(lambda: guest(f"cat {guest.cgroup_of(pid)}/memory.max") == str(64 * MIB))
    guest(f"kill -USR1 {pid}")
    gs.await_log("growing", "holding 40 MiB")
    assert "32Mi" in gs("update", "growing", "--memory-limit", "32Mi", status=2).stderr
    assert guest.is_alive(pid)


def test_scratch_space_is_bounded_and_removed(gs, guest):
    fill = "cd $GPUSLICE_SCRATCH && pwd && dd if=/dev/zero of=file bs=1M count={}"
    scratch = gs("run", "fits", "--disk", "16Mi", "--", "sh", "-c", fill.format(15)).stdout.strip()
    gs.submit("spills", "--disk", "16Mi", command=["sh", "-c", fill.format(32)])

    gs.reach("spills", "Failed", reason="DiskLimitExceeded")

    patiently(lambda: not guest.succeeds(f"test -e {scratch}"))
    patiently(lambda: not guest.succeeds("ls /sys/block/loop*/loop"))


def test_shared_memory_is_private_and_of_the_stated_size(gs, guest):
    guest("touch /dev/shm/outside")
    script = "ls /dev/shm; dd if=/dev/zero of=/dev/shm/inside bs=1M count=9; wc -c </dev/shm/inside"
    assert gs("run", "--shm", "8Mi", "--", "sh", "-c", script).stdout == f"{8 * MIB}\n"
    assert guest("ls /dev/shm") == "outside"


@pytest.mark.parametrize("flags", [[], ["--gpu", "1"]], ids=["no GPU", "a whole GPU"])
def test_a_job_can_open_no_card_but_its_own(gs, flags):
    first, second = (gpu["uuid"] for gpu in gs.json("cluster-info")["nodes"][0]["gpus"])
    assert gs.submit("other", "--gpu", "1")["gpus"][0]["uuid"] == first
    script = "env -u CUDA_VISIBLE_DEVICES -u LD_PRELOAD list-cards; cat /dev/nvidia*"

    result = gs("run", *flags, "--", "sh", "-c", script, status=1)

    own = [second] if flags else []
    assert json.loads(result.stdout) == {"cuda": own, "nvml": own}
    refused = re.findall(r"(/dev/\w+)': Operation not permitted", result.stderr)
    assert refused == ["/dev/nvidia0"] + ([] if flags else ["/dev/nvidia1"])


@pytest.mark.slow
def test_a_shortage_ends_the_job_furthest_above_its_request_and_workspaces_last(gs, guest):
    """The largest job is within its request, and the workspace is furthest above its own."""
    available_mib = int(guest("awk '/^MemAvailable/ { print $2 }' /proc/meminfo")) // 1024
    jobs = {
        "notebook": holding(gs, "notebook", 90, "--memory", "8Mi", "--type", "workspace"),
        "within": holding(gs, "within", available_mib - 340, "--memory", "1Gi"),
        "far": holding(gs, "far", 70, "--memory", "8Mi"),
        "near": holding(gs, "near", 80, "--memory", "64Mi"),
    }
    squeezer = holding(gs, "squeezer", 5, "--memory", "1Gi")
    kills = guest.counters("/proc/vmstat")["oom_kill"]

    for victim in "far", "near", "notebook":
        guest(SQUEEZE.format(squeezer=squeezer, pids=" ".join(map(str, jobs.values()))))
        assert [name for name, pid in jobs.items() if not guest.is_alive(pid)] == [victim]
        del jobs[victim]

    assert "short of memory" in gs.logs("notebook")
    assert "short of memory" in gs.reach("far", "Failed")["message"]
    assert guest.counters("/proc/vmstat")["oom_kill"] == kills


def test_no_cgroup_outlives_its_job_or_its_supervisor(gs, guest):
    before = all_cgroups(guest)
    gs("run", *limit("32Mi"), "--", "sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 &")
    gs.start_job("cancelled")
    pid = gs.start_job("orphan")
    assert guest.cgroup_of(pid) not in before

    gs("cancel", "cancelled")
    guest(f"kill -KILL $(cut -d' ' -f4 /proc/{pid}/stat)")

    gs.reach("orphan", "Failed", reason="Lost")
    assert not guest.is_alive(pid)
    patiently(lambda: all_cgroups(guest) == before)


def test_a_user_gets_limits_in_a_delegated_subtree_and_leaves_it_empty(guest):
    guest(
        f"echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p {DELEGATED}/shell;"
        f"cd {DELEGATED}; chown -R bob . cgroup.procs cgroup.subtree_control shell;"
        "chown root cpu.* memory.*"
    )
    before = all_cgroups(guest)
    enter = f"echo 0 >{DELEGATED}/shell/cgroup.procs; export GPUSLICE_HOME=~/state; {MACHINE}"
    gs = GuestGpuslice(guest, "bob", enter)

    pid = holding(gs, "job", 20, *limit("32Mi"), "--cpu", "0.5", "--cpu-limit", "0.5")

    cgroup = guest.cgroup_of(pid)
    assert cgroup.startswith(DELEGATED)
    assert guest(f"cat {cgroup}/cpu.max {cgroup}/memory.max") == f"50000 100000\n{32 * MIB}"
    guest(f"kill -USR1 {pid}")
    gs.reach("job", "Failed", reason="OOMKilled")
    gs("server", "stop")
    patiently(lambda: all_cgroups(guest) == before)


def test_a_user_without_cgroups_is_still_held_to_a_memory_limit(guest):
    gs = GuestGpuslice(guest, "dave", f"export GPUSLICE_HOME=~/state; {MACHINE}")
    pid = holding(gs, "job", 20, *limit("32Mi"))
    assert guest.cgroup_of(pid) == "/sys/fs/cgroup/"
    guest(f"kill -USR1 {pid}")
    gs.reach("job", "Failed", reason="OOMKilled")
    gs("server", "stop")
