"""What jobs use, as measured. The GPU's figures come from the simulated driver."""

import json
import sqlite3
import subprocess
import sys

import pytest

from support import GIB, MIB, eventually
from support.images import BOX, IMAGE
from support.launches import FOREVER, LAUNCHER
from support.limits import hold, shell
from support.puppet import Puppet
from support.server import until
from support.sim import set_faults

pytest_plugins = ["support.engines"]

SPIKE = "dd if=/dev/zero of=/dev/null bs=200M count=1 status=none"
OWN_SPIKE = "{ vec(my $x, 200 << 20, 8) = 1; undef $x }"


@pytest.fixture(params=["gs", "watched"])
def either(request):
    return request.getfixturevalue(request.param)


def usage_when(gs, name, holds):
    return eventually(lambda: (usage := gs.show(name)["usage"]) and holds(usage) and usage)


def points(gs, name):
    return json.loads(gs.request("GET", f"workloads/{name}/usage").body)["points"]


def past_spike(memory):
    return (memory["peak_bytes"] or 0) > 195 * MIB and memory["bytes"] < 50 * MIB


def launcher(gs, name, *flags):
    return Puppet(gs.start("run", name, *flags, "--", *LAUNCHER, stdin=subprocess.PIPE))


def test_a_spike_between_samples_is_the_peak(either):
    either("server", "set", "sample-interval", "1m")
    either("run", "short", "--", *shell(SPIKE))
    either.submit("long", command=["perl", "-e", f"{OWN_SPIKE} sleep 1000"])
    running = usage_when(either, "long", lambda u: past_spike(u["memory"]))
    for usage in running, either.show("short")["usage"]:
        assert 195 * MIB < usage["memory"]["peak_bytes"] < 220 * MIB
        assert usage["gpu"] is None


def test_cached_files_are_disk_and_not_memory(gs):
    write = "dd if=/dev/zero of=$GPUSLICE_SCRATCH/file bs=1M count=150 status=none"
    gs("run", "writer", "--", *shell(write))
    usage = gs.show("writer")["usage"]
    assert usage["memory"]["peak_bytes"] < 40 * MIB
    assert 150 * MIB <= usage["disk"]["peak_bytes"] < 152 * MIB


def test_a_file_that_comes_and_goes_is_no_spike(gs):
    write = "cd $GPUSLICE_SCRATCH; dd if=/dev/zero of=file bs=1M count=150 status=none; rm file"
    gs("run", "writer", "--", *shell(write))
    assert gs.show("writer")["usage"]["memory"]["peak_bytes"] < 40 * MIB


def test_memory_is_summed_over_processes(either):
    either.submit("two", command=shell(f"{hold(60)} & {hold(61)}"))
    either.await_log("two", "holding 60")
    either.await_log("two", "holding 61")
    usage = usage_when(either, "two", lambda u: (u["memory"]["bytes"] or 0) >= 120 * MIB)
    assert usage["memory"]["bytes"] <= usage["memory"]["peak_bytes"] < 140 * MIB


def test_cpu_time_includes_children_that_have_ended(gs):
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    gs("run", "burn", "--", "sh", "-c", '"$0" -IS -c "$1"; "$0" -IS -c "$1"', sys.executable, burn)
    assert 590 <= gs.show("burn")["usage"]["cpu"]["total_ms"] < 800


def test_a_container_is_measured(engine, gs):
    engine.add_image(IMAGE)
    line = "dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null; sleep 1000"
    gs.submit("boxed", *BOX, command=shell(line))
    usage = usage_when(gs, "boxed", lambda u: (u["memory"]["peak_bytes"] or 0) > 95 * MIB)
    assert usage["memory"]["peak_bytes"] < 130 * MIB
    assert usage["cpu"]["total_ms"] is not None


@pytest.mark.parametrize("amount", ["1", "0.5"])
def test_a_spike_of_gpu_memory_is_the_peak(gs, amount):
    job = gs.cuda_job("spiky", "--gpu", amount)
    job.use()
    context = gs.show("spiky")["usage"]["gpu"]["memory_bytes"]
    job.eval(f"free(alloc({3 * GIB}))")
    gpu = gs.show("spiky")["usage"]["gpu"]
    assert (gpu["memory_bytes"], gpu["peak_memory_bytes"]) == (context, context + 3 * GIB)
    job.process.communicate()
    assert gs.show("spiky")["usage"]["gpu"]["peak_memory_bytes"] == context + 3 * GIB


def test_utilization_is_each_jobs_own_or_unknown(gs):
    busy, idle = launcher(gs, "busy", "--gpu", "0.2"), launcher(gs, "idle", "--gpu", "0.2")
    idle.launch()
    busy.in_background(FOREVER, 50)
    usage_when(gs, "busy", lambda u: (u["gpu"]["utilization"] or 0) > 50)
    usage_when(gs, "idle", lambda u: u["gpu"]["utilization"] == 0)
    assert gs.gpu()["utilization"] > 50

    set_faults(gs.sim_dir(), foreign_pids=True)
    for name in "busy", "idle":
        usage_when(gs, name, lambda u: u["gpu"]["utilization"] is None)


def test_a_mig_instance_has_memory_but_no_utilization(machine):
    gs = machine("A100:1:mig")
    job = gs.cuda_job("part", "--gpu", "1g.5gb")
    job.use()
    job.alloc(GIB)
    eventually(lambda: any((p["gpu_memory_bytes"] or 0) > GIB for p in points(gs, "part")))
    usage_when(gs, "part", lambda u: u["gpu"]["utilization"] is None)


def test_a_whole_card_that_runs_out_says_so(gs):
    job = gs.cuda_job("greedy", "--gpu", "1")
    job.use()
    assert job.alloc(41 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    job.send("sys.exit(1)")
    assert "more than the whole card" in gs.reach("greedy", "Failed")["message"]
    assert gs.show("greedy")["reason"] == "GPUOutOfMemory"


def test_history_and_peaks_outlive_the_server(gs, gate):
    gs("server", "set", "sample-interval", "100ms")
    gs.submit("long", command=["perl", "-e", f"{OWN_SPIKE} exec @ARGV", "--", *until(gate)])
    usage_when(gs, "long", lambda u: past_spike(u["memory"]))
    before = eventually(lambda: len(seen := points(gs, "long")) > 3 and seen)
    gs("server", "stop")
    gs("list")
    assert points(gs, "long")[: len(before) - 1] == before[:-1]
    gs.kill_server()
    gate.touch()
    assert gs.reach("long", "Succeeded")["usage"]["memory"]["peak_bytes"] > 195 * MIB
    assert max(point["memory_bytes"] or 0 for point in points(gs, "long")) > 195 * MIB
    assert gs.request("GET", "workloads/long/usage?attempt=2").status == 404


def test_history_is_bounded_by_age_and_size(gs, gate):
    gs("server", "set", "sample-interval", "100ms")
    names = [f"job{i}" for i in range(12)]
    for name in names:
        gs.submit(name, command=until(gate))
    eventually(lambda: len(points(gs, names[-1])) > 4)
    gate.touch()
    gs("wait", *names)
    gs("server", "set", "history-limit", "1Ki")
    assert 0 < sum(bool(points(gs, name)) for name in names) < len(names)
    with sqlite3.connect(gs.home / "state.db") as db:
        assert db.execute("SELECT sum(length(points)) FROM curves").fetchone()[0] <= 1024
    gs("server", "set", "history-retention", "1ms")
    assert not any(points(gs, name) for name in names)
    assert all(gs.show(name)["usage"]["memory"]["peak_bytes"] > 0 for name in names)
