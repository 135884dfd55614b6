"""Alerts and the idle timeout, on the simulated driver. Their rules have unit tests."""

import subprocess

import pytest

from support import GIB, eventually
from support.launches import FOREVER, LAUNCHER
from support.limits import hold, shell
from support.puppet import Puppet


@pytest.fixture
def quick(gs):
    gs("server", "set", "sample-interval", "100ms")
    gs("server", "set", "alert-delay", "300ms")
    return gs


def states(gs, name):
    return [(alert["kind"], alert.get("state")) for alert in gs.show(name)["alerts"]]


def come_to(gs, name, *expected):
    eventually(lambda: states(gs, name) == list(expected))


def test_low_utilization_fires_once_and_resolves_once(quick):
    flags = ["--gpu", "0.5", "--alert-on-gpu-utilization-low", "30"]
    job = Puppet(quick.start("run", "lazy", *flags, "--", *LAUNCHER, stdin=subprocess.PIPE))
    job.launch()
    come_to(quick, "lazy", ("GPUUtilizationLow", "firing"))
    quick.await_log("lazy", "below 30%")
    quick.kill_server()
    assert states(quick, "lazy") == [("GPUUtilizationLow", "firing")]
    quick.submit("other", "--gpu", "0.5", "--alert-on-gpu-utilization-low", "30%")
    come_to(quick, "other", ("GPUUtilizationLow", "firing"))
    assert states(quick, "lazy") == [("GPUUtilizationLow", "firing")]
    quick("cancel", "other")
    assert states(quick, "other") == [("GPUUtilizationLow", "resolved")]


def test_a_busy_gpu_resolves_the_alert(quick):
    flags = ["--gpu", "0.5", "--alert-on-gpu-utilization-low", "10"]
    job = Puppet(quick.start("run", "lazy", *flags, "--", *LAUNCHER, stdin=subprocess.PIPE))
    job.launch()
    come_to(quick, "lazy", ("GPUUtilizationLow", "firing"))
    job.in_background(FOREVER, 200)
    come_to(quick, "lazy", ("GPUUtilizationLow", "resolved"))


def test_high_memory_says_which(quick):
    alert = ["--alert-on-memory-usage-high", "90"]
    quick.submit("host", *alert, "--memory-limit", "64Mi", command=shell(hold(59)))
    job = quick.cuda_job("card", "--gpu", "4Gi", *alert)
    address = job.alloc(job.use()["free"] - GIB // 8)
    come_to(quick, "host", ("HostMemoryHigh", "firing"))
    come_to(quick, "card", ("GPUMemoryHigh", "firing"))
    assert "of host memory" in quick.show("host")["alerts"][0]["message"]
    assert "of GPU memory, 96% of its limit of 4Gi" in quick.show("card")["alerts"][0]["message"]
    job.free(address)
    come_to(quick, "card", ("GPUMemoryHigh", "resolved"))


def test_an_idle_job_is_warned_and_then_suspended(gs):
    gs("project", "update", "default", "--idle-timeout", "1s")
    gs.submit("service", "--gpu", "0.1", "--type", "inference")
    gs.submit("no-gpu")
    ruled = gs.submit("ruled", "--gpu", "0.1", "--idle-timeout", "1h")
    assert ruled["warnings"] == ["the project default suspends a job whose GPU is idle for 1s."]
    gs.submit("own", "--gpu", "0.1", "--type", "inference", "--idle-timeout", "1s")
    for name in "ruled", "own":
        assert f"gpuslice resume {name}" in gs.reach(name, "Suspended", reason="Idle")["message"]
        assert "Unless it is used, the job is suspended in 500ms" in gs.logs(name)
        assert states(gs, name) == [("Idle", "resolved"), ("IdleSuspended", None)]
    assert [gs.state(name) for name in ("service", "no-gpu")] == ["Running", "Running"]
    assert gs.show("ruled")["usage"]["memory"]["peak_bytes"] > 0
    gs("project", "update", "default", "--idle-timeout", "none")
    assert gs.json("update", "own", "--idle-timeout", "2h")["idle_timeout_ms"] == 7_200_000
    assert gs.json("update", "own", "--idle-timeout", "0")["idle_timeout_ms"] is None
    gs("resume", "ruled")
    gs.reach("ruled", "Running")
    gs("suspend", "ruled")
    assert gs.show("ruled")["reason"] == "Suspended"


@pytest.mark.parametrize("value", ["0", "101", "0.9", "high", "-5"])
def test_a_threshold_is_a_percentage(gs, value):
    flag = f"--alert-on-memory-usage-high={value}"
    assert "percentage from 1 to 100" in gs("submit", "x", flag, "--", "true", status=2).stderr
