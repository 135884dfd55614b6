"""The wall clock is set while jobs run. libfaketime sets it, for gpuslice's processes alone."""

import time
from datetime import datetime

import pytest

from support import eventually
from support.clock import FakeClock
from support.server import until

DAY_S = 86400
either_way = pytest.mark.parametrize("jump_s", [3 * DAY_S, -3 * DAY_S])


@pytest.fixture
def set_clock(gs, tmp_path):
    clock, plain = FakeClock(tmp_path), gs.env
    gs.env = plain | clock.env
    yield clock.set
    gs.env = plain
    gs.close()
    clock.close()


def seconds(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def samples(gs, name):
    return gs.request("GET", f"workloads/{name}/usage").body.count(b'"at"')


def await_more_samples(gs, name):
    before = samples(gs, name)
    eventually(lambda: samples(gs, name) > before + 1)


@either_way
def test_a_job_is_charged_and_judged_by_the_time_that_passed(gs, set_clock, gate, jump_s):
    began = time.monotonic()
    gs("server", "set", "sample-interval", "100ms")
    rules = "--timeout", "1h", "--idle-timeout", "1h"
    gs.submit("job", "--gpu", "1", *rules, command=until(gate))
    gs.submit("next", "--gpu", "1", command=["true"])
    eventually(lambda: gs.show("job")["usage"]["gpu"]["mean_utilization"] == 0)

    set_clock(jump_s)

    await_more_samples(gs, "job")
    await_more_samples(gs, "job")
    gate.touch()
    gs("wait", "job", "next")
    real_s = time.monotonic() - began
    for job in gs.show("job"), gs.show("next"):
        times = [seconds(job[key]) for key in ("created_at", "started_at", "finished_at")]
        assert times == sorted(times) and times[2] - times[0] <= real_s and job["alerts"] == []
        assert abs(times[2] - time.time() - jump_s) < 600
    ran_s = seconds(gs.show("job")["finished_at"]) - seconds(gs.show("job")["started_at"])
    # What was spent before the jump keeps its date.
    set_clock(max(0, jump_s))
    rows = gs.json("report", "--since", "2020-01-01", "--until", "2200-01-01")["rows"]
    assert ran_s / 2 <= sum(row["booked_gpu_hours"] for row in rows) * 3600 <= real_s + 1
    assert "the clock was set" in (gs.home / "server.log").read_text()


@pytest.mark.parametrize("jump_s", [3 * DAY_S, -200])
def test_pauses_before_retries_keep_their_length(gs, set_clock, jump_s):
    gs.submit("holder", "--gpu", "1")
    gs.submit("patient", "--gpu", "1")
    gs.submit("flaky", "--retries", "2", command=["false"])
    gs.reach("flaky", "Pending", failures=1)
    set_clock(jump_s)
    gs("wait", "flaky", "--timeout", "60s", status=1)
    attempts = gs.show("flaky")["attempts"]
    assert seconds(attempts[2]["started_at"]) - seconds(attempts[1]["ended_at"]) >= 2


@either_way
def test_a_jump_while_no_server_runs_loses_no_job(gs, set_clock, gate, jump_s):
    gs.submit("job", "--gpu", "1", "--timeout", "1h", command=until(gate))
    gs.reach("job", "Running")
    gs("server", "stop")
    set_clock(jump_s)
    gate.touch()
    gs("wait", "job")
    job = gs.show("job")
    assert job["started_at"] <= job["finished_at"]
