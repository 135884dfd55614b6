"""Kills at the moments that a storm hits only now and then."""

import fcntl
import os

import psutil

from faults import audit
from support import GIB, eventually, need
from support.limits import Cgroup, need_cgroups, supervisor_of, wakings
from support.server import is_alive, kill, until
from support.sim import set_faults


def is_held(record):
    with open(record) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def traces(gs):
    jobs = [each for each in audit.cgroups_of(gs.home) if each.name.startswith("job-")]
    return [*jobs, *audit.mounts_of(gs.home), *gs.home.glob("jobs/*/scratch*")]


def test_the_supervisor_that_clears_a_lost_job_dies_too(gs):
    gs.submit("job", "--disk", "8Mi")
    job = gs.reach("job", "Running")
    spare = psutil.Process(gs.child_pid("gpuslice-spare"))
    spare.suspend()
    kill(supervisor_of(job).pid)
    kill(job["pid"])
    # The lock is on its way to the spare.
    eventually(lambda: is_held(gs.home / "jobs/1.1/record"))
    gs("list")
    assert traces(gs)
    kill(spare.pid)
    gs.reach("job", "Failed", reason="Lost")
    assert not traces(gs)


def test_a_supervisor_dies_as_it_removes_the_scratch_folder(gs, gate):
    gs.submit("job", command=until(gate))
    supervisor = supervisor_of(gs.reach("job", "Running"))
    gs("server", "stop")
    gate.touch()
    eventually(lambda: not is_alive(supervisor.pid))
    (gs.home / "jobs/1.1/scratch/rest").mkdir(parents=True)
    (gs.home / "jobs/1.1/control").touch()
    gs("wait", "job")
    assert not traces(gs)


def test_the_warden_dies_before_its_first_word(machine):
    gs = machine("A100:1:mig")
    gs.submit("job", "--gpu", "2g.10gb")
    gs.reach("job", "Running")
    sim = gs.sim_dir()
    gs("server", "stop")
    set_faults(sim, hang=True)
    server = psutil.Process(gs.start("server", "run").pid)
    (warden,) = eventually(lambda: [c for c in server.children() if "_warden" in c.cmdline()])
    kill(warden.pid)
    set_faults(sim)
    assert [each["ours"] for each in gs.gpu()["partitions"]["instances"]] == [True]
    gs("run", "--gpu", "3g.20gb", "--", "true")


def test_a_server_in_another_pid_namespace_leaves_an_empty_cgroup_alone(gs, tmp_path):
    """As a job's is between its making and the job's start."""
    need(os.geteuid() == 0, "root, for a pid namespace")
    need_cgroups(gs)
    gs.submit("job")
    job = gs.reach("job", "Running")
    cgroup, supervisor = Cgroup.of(job["pid"], "memory").path, supervisor_of(job)
    supervisor.suspend()
    try:
        kill(job["pid"])
        alone = ["--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-ec"]
        other = {"GPUSLICE_HOME": str(tmp_path / "other")}
        gs(*alone, '"$0" list; "$0" server stop', gs.program, program="unshare", env=other)
        assert cgroup.exists()
    finally:
        supervisor.resume()


def test_an_owner_waits_for_what_a_lost_borrower_still_holds(gs):
    flags = "--gpu-portion-request", "0.25", "--gpu-portion-limit", "1"
    borrower = gs.cuda_job("borrower", *flags)
    owner = gs.cuda_job("owner", "--gpu", "0.5")
    borrower.use()
    owner.use()
    assert isinstance(borrower.alloc(30 * GIB), int)
    borrower.send("__import__('time').sleep(1000)")
    gs("server", "set", "loan-wait", "1m")
    # So that it is not cleared at once.
    spare = psutil.Process(gs.child_pid("gpuslice-spare"))
    spare.suspend()
    try:
        kill(supervisor_of(gs.show("borrower")).pid)
        eventually(lambda: gs.gpu()["foreign_processes"])
        warden = psutil.Process(gs.warden_pid())
        before = wakings(warden)
        owner.send(f"alloc({15 * GIB})")
        eventually(lambda: wakings(warden) > before + 5)
    finally:
        spare.resume()
    assert isinstance(owner.receive(), int)
