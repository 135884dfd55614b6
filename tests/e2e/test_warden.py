"""What is seen from outside the jobs: escapes, strangers, and cards that fail."""

import psutil
import pytest

from support import GIB, eventually
from support.server import is_alive, kill
from support.sim import CONTEXT_MIB, set_faults

SHED = ["env", "-u", "LD_PRELOAD"]


def holding(job, size):
    job.use()
    assert isinstance(job.alloc(size), int)
    return job


def let_the_warden_convict_somebody(gs):
    """Takes as many samples as a conviction needs."""
    holding(gs.cuda_job("decoy", "--gpu", "1Gi", under=SHED), 2 * GIB).process.wait()


def test_a_job_that_sheds_the_cap_is_stopped_and_a_job_at_its_cap_is_not(gs):
    honest = gs.cuda_job("honest", "--gpu", "8Gi")
    honest.alloc(honest.use()["free"])
    modest = holding(gs.cuda_job("modest", "--gpu", "8Gi", under=SHED), 7 * GIB)
    cheat = holding(gs.cuda_job("cheat", "--gpu", "8Gi", under=SHED), 8 * GIB)

    cheat.process.wait()

    workload = gs.show("cheat")
    assert (workload["state"], workload["reason"]) == ("Failed", "GPULimitExceeded")
    assert f"{8192 + CONTEXT_MIB} MiB of GPU 0 with a limit of 8192 MiB" in workload["message"]
    assert honest.info()["free"] == 0 and modest.count() == 1


@pytest.mark.parametrize("flags", [[], ["--gpu", "0.25"]])
def test_a_job_on_a_gpu_that_it_was_not_given_is_stopped(machine, flags):
    gs = machine("A100:2")
    job = gs.cuda_job("trespasser", *flags, under=[*SHED, "CUDA_VISIBLE_DEVICES=1"])
    job.use()
    job.process.wait()
    workload = gs.show("trespasser")
    assert workload["reason"] == "GPULimitExceeded" and "GPU 1, which" in workload["message"]


def test_memory_that_the_ledger_lacks_is_charged_until_it_is_freed(gs):
    job = gs.cuda_job("mixed", "--gpu", "8Gi")
    room = job.use()["free"]
    spawn = f"__import__('subprocess').Popen({SHED} + sys.orig_argv, stdin=-1, stdout=-1)"
    job.eval(f"bool(child := {spawn})")
    job.eval(f"child.stdin.write(b'use() and alloc({4 * GIB})\\n') and child.stdin.flush()")

    eventually(lambda: job.info()["free"] == room - 4 * GIB - (CONTEXT_MIB << 20))

    assert job.alloc(4 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    job.eval("child.kill() or child.wait()")
    assert isinstance(job.alloc(room), int)


def test_a_stranger_is_shown_and_left_alone_and_its_memory_is_not_handed_out(gs):
    stranger = holding(gs.stranger(), 25 * GIB)
    held = 25 * 1024 + CONTEXT_MIB

    (seen,) = eventually(lambda: gs.gpu()["foreign_mib"] == held and gs.gpu()["foreign_processes"])

    assert (seen["pid"], seen["used_mib"]) == (stranger.process.pid, held)
    assert str(seen["pid"]) in gs("cluster-info").stdout.split("did not start")[1]
    assert f"did not start hold {held} MiB" in gs.submit("half", "--gpu", "0.5")["message"]
    assert gs.submit("whole", "--gpu", "1")["state"] == "Pending"
    let_the_warden_convict_somebody(gs)
    assert stranger.count() == 1
    stranger.process.communicate()
    gs.reach("half", "Running")


def test_a_full_card_goes_to_the_next_job_at_once(gs):
    first = gs.cuda_job("first", "--gpu", "1")
    holding(first, 39 * GIB)
    second = gs.cuda_job("second", "--gpu", "1")
    assert "is queued" in second.process.stderr.readline()
    gs("cancel", "first")
    holding(second, 39 * GIB)


def test_where_pids_cannot_be_mapped_nobody_is_stopped_and_doctor_says_so(gs):
    set_faults(gs.sim_dir(), foreign_pids=True)
    cheat = holding(gs.cuda_job("cheat", "--gpu", "1Gi", under=SHED), 2 * GIB)
    eventually(lambda: "is not stopped" in gs("doctor").stdout)
    assert cheat.count() == 1
    set_faults(gs.sim_dir())
    cheat.process.wait()
    assert "stops a job that escapes" in gs("doctor").stdout


def test_where_pids_cannot_be_mapped_our_own_jobs_are_not_strangers(gs):
    set_faults(gs.sim_dir(), foreign_pids=True)
    holding(gs.cuda_job("first", "--gpu", "0.5"), 19 * GIB)
    eventually(lambda: "is not stopped" in gs("doctor").stdout)
    assert gs.submit("second", "--gpu", "0.5")["state"] == "Starting"


@pytest.mark.parametrize("foreign_pids", [False, True])
def test_memory_of_unknown_size_is_held_to_the_cap(gs, foreign_pids):
    set_faults(gs.sim_dir(), foreign_pids=foreign_pids)
    job = gs.cuda_job("job", "--gpu", "2Gi")
    room = job.use()["free"]
    assert {job.set_heap(size * GIB) for size in (20, 20, 3)} == {"CUDA_ERROR_OUT_OF_MEMORY"}
    assert job.set_heap(GIB) == "CUDA_SUCCESS"
    assert room - GIB <= job.info()["free"] < room - GIB * 0.9


def test_where_pids_cannot_be_mapped_a_stranger_still_counts(gs):
    set_faults(gs.sim_dir(), foreign_pids=True)
    holding(gs.cuda_job("ours", "--gpu", "4Gi"), GIB)
    holding(gs.stranger(), 25 * GIB)
    eventually(lambda: gs.gpu()["foreign_mib"] == 25 * 1024 + CONTEXT_MIB)
    gs("server", "stop")
    assert gs.submit("big", "--gpu", "30Gi")["state"] == "Pending"


def test_a_gpu_that_was_lost_when_the_warden_started_comes_back(gs):
    gs.submit("job", "--gpu", "0.25")
    set_faults(gs.sim_dir(), lost=[0])
    gs("server", "stop")
    assert "lost" in gs.gpu()["problem"]
    set_faults(gs.sim_dir())
    gpu = eventually(lambda: not (gpu := gs.gpu())["problem"] and gpu)
    assert (gpu["usable_mib"], gpu["booked_mib"]) == (40443, 10110)


def test_excluded_gpus_take_no_new_work(machine):
    gs = machine("A100:2")
    gs.submit("old", "--gpu", "0.25")
    assert "excluded" in gs("node", "exclude", "0").stdout
    gs("server", "stop")
    assert gs.submit("new", "--gpu", "0.8")["gpus"][0]["index"] == 1
    assert gs.submit("next", "--gpu", "0.5")["state"] == "Pending"
    gs.reach("old", "Running")
    assert "there is no GPU" in gs("node", "include", "7", status=2).stderr
    gs("node", "include", gs.gpu(0)["uuid"])
    assert gs.reach("next", "Running")["gpus"][0]["index"] == 0
    gs("node", "exclude", f"{gs.json('node', 'list')[0]['name']}:0,1")
    assert "is excluded" in gs("submit", "last", "--gpu", "1", "--", "true", status=2).stderr


def test_a_lost_gpu_takes_no_new_work_until_it_is_back(machine):
    gs = machine("A100:2")
    set_faults(gs.sim_dir(), lost=[0])
    eventually(lambda: "lost" in gs.gpu(0)["problem"])
    assert gs.submit("first", "--gpu", "1")["gpus"][0]["index"] == 1
    assert gs.submit("second", "--gpu", "1")["state"] == "Pending"
    assert "takes no work" in gs("doctor", status=1).stdout
    set_faults(gs.sim_dir())
    gs.reach("second", "Running")


def test_a_hung_driver_does_not_hang_the_server(gs):
    set_faults(gs.sim_dir(), hang=True)
    try:
        eventually(lambda: "does not answer" in gs.gpu()["problem"])
        assert gs("run", "--", "echo", "alive").stdout == "alive\n"
    finally:
        set_faults(gs.sim_dir())
    eventually(lambda: not gs.gpu()["problem"])
    gs("run", "--gpu", "1", "--", "true")


def test_a_killed_warden_is_replaced(gs):
    gs("list")
    kill(gs.warden_pid())
    let_the_warden_convict_somebody(gs)
    assert gs.show("decoy")["reason"] == "GPULimitExceeded"


def test_the_warden_stays_for_running_jobs_and_no_longer(gs):
    gs.submit("job", "--gpu", "0.5")
    job, first = gs.reach("job", "Running")["pid"], gs.warden_pid()
    gs("server", "stop")
    assert is_alive(first)
    gs("list")
    eventually(lambda: not is_alive(first))
    second = gs.warden_pid()
    gs("server", "stop")
    kill(job)
    eventually(lambda: not is_alive(second))


def test_a_stopped_server_leaves_no_process(gs):
    gs("run", "--gpu", "1", "--", "true")
    gs.child_pid("gpuslice-spare")
    children = psutil.Process(gs.server_pid()).children()
    gs("server", "stop")
    eventually(lambda: not [child for child in children if is_alive(child.pid)])


def test_settings_are_checked_and_kept(gs):
    assert gs.json("server", "settings") == {
        "compute_shares": "off",
        "loan_wait_ms": 10000,
        "loan_grace_ms": 3000,
        "queue_patience_ms": 3600000,
        "container_engine": "auto",
        "log_limit_bytes": 128 << 20,
        "sample_interval_ms": 5000,
        "alert_delay_ms": 60000,
        "history_retention_ms": 30 * 86_400_000,
        "history_limit_bytes": 64 << 20,
        "report_retention_ms": 400 * 86_400_000,
        "blob_limit_bytes": 256 << 30,
        "blob_size_limit_bytes": 64 << 30,
        "blob_retention_ms": 30 * 86_400_000,
        "client_timeout_ms": 30_000,
        "request_rate": 1000,
        "workload_limit": 100_000,
        "alert_webhook": None,
        "excluded_gpus": {},
    }
    for words, expected in [
        ("compute-share fair", 'Did you mean "compute-shares"'),
        ("compute-shares on", "expected off, fair or strict"),
        ("loan-wait 2h", "between 1ms and 1h"),
        ("log-limit 1k", "between 1Mi and 1Ti"),
        ("loan-wait", "needs a value"),
    ]:
        assert expected in gs("server", "set", *words.split(), status=2).stderr
    assert "not below loan-wait" in gs("server", "set", "loan-grace", "30s").stderr
    gs("server", "set", "compute-shares", "Strict")
    gs("server", "stop")
    assert "strict" in gs("server", "settings").stdout.splitlines()[1].split()[:2]


def test_describe_says_who_is_exempt_from_compute_shares(machine):
    gs = machine("A100:2")
    gs("server", "set", "compute-shares", "fair")
    assert gs.submit("one", "--gpu", "0.3")["compute_shares"] == "fair"
    assert gs.submit("two", "--gpu", "0.3", "--gpu", "2")["compute_shares"] == "exempt"
    assert "could stall a collective" in gs("describe", "two").stdout
