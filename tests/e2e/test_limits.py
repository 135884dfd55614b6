"""CPU and memory, under the cgroups of whichever version the machine has, and without any."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support import MIB, eventually, need
from support.limits import (
    Cgroup,
    await_samples,
    doctor_says,
    hold,
    need_cgroups,
    shell,
    small_machine,
    supervisor_of,
    wakings,
)
from support.server import is_alive, kill


@pytest.fixture
def cgroups(gs):
    need_cgroups(gs)
    return gs


@pytest.fixture(params=["gs", "watched"])
def either(request):
    return request.getfixturevalue(request.param)


def poke(workload):
    """Lets a job that was made by `on_poke` go on."""
    os.kill(workload["pid"], signal.SIGUSR1)


def on_poke(line):
    return shell(f"trap '{line} &' USR1; echo ready; sleep 1000 & while :; do wait; done")


def test_a_job_over_its_memory_limit_ends_whole(either):
    flags = ["--memory-limit", "32Mi"]
    result = either("run", "hog", *flags, "--", *shell(f"{hold(200)} & sleep 1000"), status=137)
    workload = either.reach("hog", "Failed", reason="OOMKilled", exit_code=137)
    assert "limit of 32Mi" in workload["message"] and "--memory-limit 64Mi" in workload["message"]
    assert "limit of 32Mi" in result.stderr


def test_the_limit_is_for_all_its_processes_together(either):
    line = " & ".join([hold(24)] * 4)
    either("run", "--memory-limit", "64Mi", "--", *shell(line), status=137)


def test_a_limit_too_small_to_start_in_is_still_the_reason(either):
    either("run", "job", "--memory-limit", "1Mi", "--", *shell(hold(8)), status=137)
    assert "limit of 1Mi" in either.reach("job", "Failed", reason="OOMKilled")["message"]


def test_a_job_that_ignores_the_loss_of_a_worker_still_fails(cgroups):
    line = "dd if=/dev/zero of=/dev/null bs=200M count=1; true"
    cgroups("run", "hog", "--memory-limit", "32Mi", "--", *shell(line), status=137)
    assert cgroups.show("hog")["reason"] == "OOMKilled"


def test_another_kill_is_not_blamed_on_memory(either):
    either.submit("job", "--memory-limit", "32Mi")
    kill(either.reach("job", "Running")["pid"])
    either.reach("job", "Failed", reason="Signal", exit_code=137)


def test_cached_files_do_not_count(either):
    kind = subprocess.check_output(["stat", "-fc", "%T", either.home.parent], text=True)
    need(kind != "tmpfs\n", "temporary folders on a disk")
    line = """cd "$GPUSLICE_SCRATCH"; dd if=/dev/zero of=data bs=8M count=8 oflag=dsync
        cat data | wc -c"""
    result = either("run", "--memory-limit", "48Mi", "--", *shell(line))
    assert int(result.stdout) == 64 * MIB


def test_pages_that_forked_workers_share_count_once(watched):
    line = """data=$(head -c 6M /dev/zero | tr '\\0' x)
        for i in $(seq 20); do (sleep 1000; echo "$data") & done; echo forked; wait"""
    watched.submit("job", "--memory-limit", "64Mi", command=shell(line))
    watched.await_log("job", "forked")
    workload = watched.show("job")
    workers = psutil.Process(workload["pid"]).children()
    assert sum(worker.memory_info().rss for worker in workers) > 100 * MIB
    await_samples(workload)
    assert watched.state("job") == "Running"


def test_a_workspace_loses_only_its_largest_process(either):
    either.submit("nb", "--type", "workspace", "--memory-limit", "64Mi", command=on_poke(hold(200)))
    either.await_log("nb", "ready")
    workload = either.show("nb")
    poke(workload)
    log = either.await_log("nb", "was killed")
    assert "gpuslice update nb --memory-limit 128Mi" in log
    assert is_alive(workload["pid"]) and either.state("nb") == "Running"
    either("cancel", "nb")
    either.reach("nb", "Cancelled")


def test_a_workspace_whose_first_process_is_killed_ends(either):
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"]
    either.submit("nb", "--type", "workspace", "--memory-limit", "32Mi", command=command)
    either.reach("nb", "Failed", reason="OOMKilled")


def test_update_moves_the_memory_limit_across_a_restart_of_the_server(either):
    either.submit("job", "--memory", "16Mi", "--memory-limit", "32Mi", command=on_poke(hold(64)))
    either.await_log("job", "ready")
    workload = either.show("job")
    either("update", "job", "--memory-limit", "112Mi")
    either.kill_server()
    # The supervisor has heard of the change once it has passed on a later message.
    assert either("exec", "job", "--", "echo", "heard").stdout == "heard\n"
    poke(workload)
    either.await_log("job", "holding 64")
    refusal = either("update", "job", "--memory-limit", "48Mi", status=2).stderr
    assert "more than a limit of 48Mi" in refusal and "--restart" in refusal
    either("server", "stop")
    poke(workload)
    eventually(lambda: not is_alive(workload["pid"]))
    assert "limit of 112Mi" in either.reach("job", "Failed", reason="OOMKilled")["message"]


def test_update_gives_a_limit_to_a_job_that_had_none(either):
    either.submit("job", "--memory", "16Mi", command=on_poke(hold(200)))
    either.await_log("job", "ready")
    either("update", "job", "--memory-limit", "32Mi")
    poke(either.show("job"))
    either.reach("job", "Failed", reason="OOMKilled")


def test_cpu_is_weighed_by_the_request_and_throttled_at_the_limit(cgroups):
    flags = ["--cpu", "0.01", "--cpu-limit", "0.01"]
    result = cgroups("submit", "job", *flags, "--", *shell("while :; do :; done"))
    assert "not enforced" not in result.stderr
    cgroup = Cgroup.of(cgroups.reach("job", "Running")["pid"], "cpu")
    assert cgroup.cores_of_quota() == 0.01
    eventually(lambda: cgroup.counter("cpu.stat", "nr_throttled"))
    cgroups("update", "job", "--cpu", "0.25", "--cpu-limit", "0.5")
    eventually(lambda: cgroup.cores_of_quota() == 0.5)
    assert cgroup.cores_of_weight() == 0.25


def test_without_cgroups_only_the_cpu_limit_is_warned_of(watched):
    assert watched("submit", "a", "-q", "--memory-limit", "1Gi", "--", "true").stderr == ""
    warning = watched("submit", "b", "--cpu-limit", "1", "--", "sleep", "1000").stderr
    assert "CPU limit is not enforced" in warning
    enforced = watched.reach("b", "Running")["enforced"]
    assert (enforced["cpu"], enforced["memory"]) == (None, "watching its processes")
    assert "not enforced" in doctor_says(watched, "CPU")
    assert "cgroups" in doctor_says(watched, "Memory")


def test_a_job_without_limits_never_wakes_its_supervisor(either):
    either.submit("job")
    supervisor = supervisor_of(either.reach("job", "Running"))

    def stays_asleep():
        before = wakings(supervisor)
        time.sleep(2.2)
        return wakings(supervisor) == before

    eventually(stays_asleep)


@pytest.mark.parametrize("end", ["cancel", "supervisor killed", "without a server"])
def test_no_cgroup_is_left(cgroups, end):
    cgroups.submit("job")
    workload = cgroups.reach("job", "Running")
    paths = [Cgroup.of(workload["pid"], name).path for name in ("cpu", "memory")]
    assert all(path.parent.name.startswith("gpuslice-") for path in paths)
    if end == "cancel":
        cgroups("cancel", "job")
    elif end == "supervisor killed":
        kill(supervisor_of(workload).pid)
        cgroups.reach("job", "Failed", reason="Lost")
    else:
        cgroups("server", "stop")
        kill(workload["pid"])
    eventually(lambda: not any(path.exists() for path in paths))
    cgroups("server", "stop")
    eventually(lambda: not any(path.parent.exists() for path in paths))


def test_cgroups_that_were_removed_under_the_server_are_made_again(cgroups):
    cgroups.submit("first")
    base = Cgroup(Cgroup.of(cgroups.reach("first", "Running")["pid"], "memory").path.parent)
    cgroups("cancel", "first")
    eventually(base.remove)
    cgroups.submit("second")
    assert Cgroup.of(cgroups.reach("second", "Running")["pid"], "memory").path.parent == base.path


def test_the_kernel_would_take_small_requests_first_and_workspaces_last(either):
    def score(*flags):
        return int(either("run", *flags, "--", "cat", "/proc/self/oom_score_adj").stdout)

    ours = max(0, int(Path("/proc/self/oom_score_adj").read_text()))
    scores = score("--memory", "16Mi"), score("--memory", "32Gi"), score("--type", "workspace")
    assert ours + 100 >= scores[0] > scores[1] > scores[2] == ours


def test_a_fence_refuses_other_cards_and_nothing_else(lab):
    need("cannot open" in doctor_says(lab.root, "Devices"), "the devices controller")
    need(not os.statvfs(lab.folder).f_flag & os.ST_NODEV, "a /tmp that allows devices")
    for name, kind, minor in [("card", "c", 0), ("control", "c", 254), ("block", "b", 0)]:
        subprocess.run(["mknod", "-m666", lab.folder / name, kind, "195", str(minor)], check=True)

    def refused(*flags):
        line = 'for name in card control block; do true < "$0/$name"; done; true < /dev/null'
        errors = lab.alice("run", *flags, "--", *shell(line), lab.folder).stderr
        return re.findall(r"(\w+): Operation not permitted", errors)

    assert refused() == ["card"]
    assert refused("--gpu", str(len(lab.root.json("cluster-info")["nodes"][0]["gpus"]))) == []


def test_the_machine_is_as_small_as_the_cgroup_around_the_server(tmp_path):
    with small_machine(tmp_path / "home", 300 * MIB, simulate="T4:1") as (gs, _):
        assert gs.json("cluster-info")["nodes"][0]["memory"]["total_bytes"] == 300 * MIB
        assert "300Mi" in gs("submit", "big", "--memory", "1Gi", "--", "true", status=2).stderr


def test_a_kill_for_the_machines_sake_is_not_blamed_on_the_limit(tmp_path):
    with small_machine(tmp_path / "home", 128 * MIB) as (gs, _):
        flags = ["--memory", "1Gi", "--memory-limit", "1Gi"]
        gs("run", "job", *flags, "--", *shell(hold(300)), status=137)
        workload = gs.reach("job", "Failed", reason="OOMKilled")
        assert "The machine ran out of memory" in workload["message"]


def test_under_pressure_jobs_go_by_how_far_they_are_above_their_requests(tmp_path):
    # name: (MiB requested, MiB held, type)
    jobs = {
        "within": (320, 300, "training"),
        "notebook": (8, 100, "workspace"),
        "near": (60, 80, "training"),
        "far": (8, 60, "training"),
    }
    with small_machine(tmp_path / "home", 1024 * MIB) as (gs, pool):
        squeezed = [1024 * MIB]

        def squeeze(mib):
            """To a thirtieth above what is held: short, but not yet a matter for the kernel."""

            def attempt():
                held = pool.memory_held()  # the kernel's figure lags
                if mib * MIB <= held < squeezed[-1] - 40 * MIB:
                    # It is refused while a dead process's pages are still being freed.
                    with contextlib.suppress(OSError):
                        pool.limit_memory(held * 31 // 30)
                        return held

            squeezed.append(eventually(attempt))

        def running():
            return {job["name"] for job in gs.json("list") if job["state"] == "Running"}

        for name, (request, held, kind) in jobs.items():
            gs.submit(name, "--memory", f"{request}Mi", "--type", kind, command=shell(hold(held)))
            gs.await_log(name, "holding")
        for held, name, survivors in (540, "far", {"near"}), (480, "near", set()):
            squeeze(held)
            message = gs.reach(name, "Failed", reason="OOMKilled", exit_code=137)["message"]
            assert "was short of memory" in message and "--memory 96Mi" in message
            assert running() == {"within", "notebook"} | survivors
            assert "killed" not in gs.logs("notebook")
        squeeze(400)
        gs.await_log("notebook", "was short of memory")
        squeeze(300)
        server = psutil.Process(gs.server_pid())
        before = wakings(server)
        eventually(lambda: wakings(server) > before + 4)
        assert running() == {"within", "notebook"}
