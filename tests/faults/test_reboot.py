"""A restart of the machine: all processes and mounts end at once, and the boot id changes.

The machine is a pair of pid and mount namespaces. Its page cache survives, so what a power cut
would take back of the files that were never synced is taken away by hand.
"""

import contextlib
import os
import subprocess
import uuid

import psutil
import pytest

from faults import audit
from support import eventually, need
from support.server import Gpuslice, kill

# bash stays, as the first process, to reap the orphans.
BOOT = 'mount --bind "$0" /proc/sys/kernel/random/boot_id; echo up; sleep infinity; :'


class Rebooting(Gpuslice):
    def boot(self):
        boot_id = self.home.with_name("boot_id")
        boot_id.write_text(f"{uuid.uuid4()}\n")
        tied = ["setpriv", "--pdeathsig", "KILL"]
        alone = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
        self.machine = subprocess.Popen([*tied, *alone, "bash", "-ec", BOOT, boot_id], stdout=-1)
        assert self.machine.stdout.readline() == b"up\n"
        (self.init,) = psutil.Process(self.machine.pid).children()

    def start(self, *arguments, **options):
        enter = ["--target", self.init.pid, "--mount", "--pid", f"--wd={self.home.parent}"]
        return super().start(*enter, self.program, *arguments, program="nsenter", **options)

    def cut_power(self):
        kill(self.init.pid)
        self.machine.communicate()
        for cgroup in reversed(audit.cgroups_of(self.home)):
            with contextlib.suppress(OSError):
                cgroup.rmdir()
        # The simulated cards keep their memory and their instances here.
        for state in self.home.glob("sim/*/state*"):
            state.unlink()


@pytest.fixture
def gs(tmp_path):
    need(os.geteuid() == 0, "root, for namespaces")
    made = Rebooting(tmp_path / "home", "A100:1,A100:1:mig,cpu=16,memory=64Gi")
    made.boot()
    yield made
    made.cut_power()
    made.check_log()


@pytest.mark.parametrize("unsynced", ["kept", "emptied", "gone"])
def test_what_ran_is_lost_and_only_retries_and_services_run_again(gs, tmp_path, unsynced):
    command = ["sh", "-c", "echo $GPUSLICE_WORKLOAD.$GPUSLICE_ATTEMPT | tee -a runs; sleep 1000"]
    jobs = {
        "plain": ["--gpu", "0.5", "--disk", "8Mi", "--memory-limit", "1Gi"],
        "workspace": ["--gpu", "1g.5gb", "--type", "workspace"],
        "retried": ["--gpu", "2g.10gb", "--retries", "1"],
        "service": ["--gpu", "0.25", "--type", "inference"],
    }
    gs("run", "done", "--", "true")
    for name, flags in jobs.items():
        gs.submit(name, *flags, command=command)
        gs.await_log(name, name)
    gs.submit("queued", "--gpu", "0.75", command=command)
    gs.submit("follower", "--after", "plain", command=command)

    gs.cut_power()
    for record in gs.home.glob("jobs/*/record"):
        if unsynced == "emptied":
            record.write_bytes(bytes(record.stat().st_size))
        elif unsynced == "gone":
            subprocess.run(["rm", "-r", record.parent], check=True)
    gs.boot()

    for name in "plain", "workspace":
        assert "machine was restarted" in gs.reach(name, "Failed", reason="Lost")["message"]
    for name in "retried", "service":
        assert gs.reach(name, "Running", attempt=2)["attempts"][0]["reason"] == "Lost"
    gs.reach("follower", "Cancelled", reason="DependencyFailed")
    assert gs.state("done") == "Succeeded"
    assert unsynced == "gone" or gs.logs("plain") == "plain.1\n"
    expected = sorted([f"{name}.1" for name in [*jobs, "queued"]] + ["retried.2", "service.2"])
    eventually(lambda: sorted((tmp_path / "runs").read_text().split()) == expected)
    assert [each["profile"] for each in gs.gpu(1)["partitions"]["instances"]] == ["2g.10gb"]
    gs("cancel", "*")
    assert not [*gs.home.glob("jobs/*/scratch*"), *gs.home.glob("scratch-use/*")]
