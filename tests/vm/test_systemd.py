"""The unit, its drop-in, and personal servers in login sessions, under a real systemd."""

import json

import pytest

from support import MIB
from support.vm import GuestGpuslice, patiently

MANAGER = "systemd"
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group(MANAGER), pytest.mark.timeout(900)]

LIMITS = ["--memory", "32Mi", "--memory-limit", "32Mi", "--cpu", "0.5", "--cpu-limit", "0.5"]
PERSONAL = "export GPUSLICE_HOME=~/state;"
DROP_INS = "/etc/systemd/system/user-.slice.d"


@pytest.fixture(scope="module")
def service(guest):
    guest(
        "mkdir /etc/systemd/system/gpuslice.service.d; cd /etc/systemd/system/gpuslice.service.d;"
        r"printf '[Service]\nEnvironment=GPUSLICE_SIMULATE=T4:2,cpu=8\n' >simulate.conf;"
        "systemctl enable --now gpuslice"
    )


@pytest.fixture
def alice(guest, service):
    gpuslice = GuestGpuslice(guest, "alice")
    yield gpuslice
    guest("systemctl reset-failed gpuslice; systemctl start gpuslice")
    gpuslice.clear()


def has_the_limits(guest, pid):
    return (
        guest(f"cd {guest.cgroup_of(pid)}; cat cpu.max memory.max") == f"50000 100000\n{32 * MIB}"
    )


def await_forgotten(guest, user):
    """Until logind has done all that follows a user's last logout."""
    patiently(lambda: user not in guest("loginctl list-users"))


def test_the_unit_is_sound_and_serves_every_account(guest, alice):
    verdict = guest.run("systemd-analyze verify --man=no /usr/lib/systemd/system/gpuslice.service")
    assert verdict.stderr == ""
    probe = "id -un; readlink /proc/self/ns/mnt; grep NoNewPrivs /proc/self/status"
    host = guest("readlink /proc/1/ns/mnt")
    for user in "alice", "bob":
        seen = GuestGpuslice(guest, user)("run", "--", "sh", "-c", probe).stdout
        assert seen.split() == [user, host, "NoNewPrivs:", "0"]

    alice.start_job("job")
    GuestGpuslice(guest, "bob")("cancel", alice.show("job")["id"], status=2)
    GuestGpuslice(guest, "carol")("cancel", alice.show("job")["id"])
    alice.reach("job", "Cancelled")


def test_the_metrics_unit_serves_without_privileges(guest, alice):
    guest("systemctl start gpuslice-metrics")
    scrape = "wget -qO- http://127.0.0.1:9477/metrics"
    assert "gpuslice_gpu_healthy{" in patiently(lambda: guest.run(scrape, None).stdout)
    pid = guest("systemctl show --value -p MainPID gpuslice-metrics")
    assert guest(f"stat -c %u /proc/{pid}") != "0"
    guest("systemctl stop gpuslice-metrics")


def test_a_restart_leaves_jobs_running_with_their_limits(guest, alice):
    pid = alice.start_job("held", *LIMITS, "--gpu", "0.5", script="exec hold-memory 20")
    script = "echo started; until [ -e gate ]; do sleep 0.1; done; echo ended; exit 7"
    follower = alice.command_line("run", "--", "sh", "-c", script)
    guest(f": >/run/followed; ({follower} || echo $?) >>/run/followed 2>&1 &")
    patiently(lambda: "started" in guest("cat /run/followed"))
    server = alice.server_pid()

    guest("systemctl daemon-reload; systemctl restart gpuslice")

    assert alice.server_pid() != server and alice.state("held") == "Running"
    assert has_the_limits(guest, pid) and has_the_limits(guest, alice.start_job("new", *LIMITS))
    guest(f"touch /home/alice/gate; kill -USR1 {pid}")
    alice.reach("held", "Failed", reason="OOMKilled")
    patiently(lambda: guest("cat /run/followed").endswith("\n7"))
    assert "\nended\n" in guest("cat /run/followed")


def test_a_stop_leaves_jobs_and_the_warden_and_a_crash_is_mended(guest, alice):
    pid = alice.start_job("held", *LIMITS, "--gpu", "0.5")

    guest("systemctl stop gpuslice")

    assert "sudo systemctl start gpuslice" in alice("list", status=1).stderr
    assert has_the_limits(guest, pid)
    assert guest.succeeds("grep -qsx gpuslice-warden /proc/[0-9]*/comm")

    guest("systemctl start gpuslice")
    server = alice.server_pid()
    guest(f"kill -KILL {server}")
    patiently(lambda: alice("list", status=None).returncode == 0)
    assert alice.state("held") == "Running" and has_the_limits(guest, pid)


def test_the_drop_in_keeps_logins_off_the_gpus_but_not_their_jobs(guest, alice):
    def refusals(prefix):
        return f"{prefix} cat /dev/nvidia* 2>&1 | grep -c 'not permitted';"

    def answers(*lines):
        return guest.login("alice", f"{''.join(lines)} true").stdout.split()

    assert answers(refusals("")) == ["0"]

    guest(f"mkdir {DROP_INS}; cp /usr/share/gpuslice/no-gpus.conf {DROP_INS}")
    guest("systemctl daemon-reload")

    assert answers(
        refusals(""),
        refusals("systemd-run --user --scope --quiet"),
        "gpuslice run --gpu 2 -- cat /dev/nvidia* 2>&1 | grep -c 'No such device';",
        "/usr/bin/script -qec 'echo tty >/dev/tty; echo pts >$(tty)' /dev/null;",
    ) == ["3", "3", "3", "tty", "pts"]
    assert "No such device" in guest.run("systemd-run -qP cat /dev/nvidia0", status=1).stderr


def test_logind_spares_a_jobs_shared_memory_only_with_the_drop_in(guest, alice):
    def survives_logout(name):
        alice.start_job(name, script=f"touch /dev/shm/{name}; echo made; exec sleep 1000")
        alice.await_log(name, "made")
        guest.login("alice", "true")
        await_forgotten(guest, "alice")
        return guest.succeeds(f"test -e /dev/shm/{name}")

    assert not survives_logout("before")

    guest("cp /usr/share/gpuslice/keep-ipc.conf /etc/systemd/logind.conf.d")
    guest("systemctl restart systemd-logind")

    assert survives_logout("after")


def submit_and_log_out(guest, user, name="job"):
    """Returns the job's pid, submit's warnings and doctor's report, once logind has cleaned up."""
    result = guest.login(
        user,
        f"{PERSONAL} rm -f pid; echo $XDG_SESSION_ID >session;"
        f"gpuslice submit {name} {' '.join(LIMITS)} -- sh -c 'echo $$ >pid; exec hold-memory 20';"
        "until [ -s pid ]; do sleep 0.1; done; gpuslice doctor -o json >report",
    )
    scope = f"systemctl show -P SubState session-$(cat /home/{user}/session).scope"
    patiently(lambda: guest(scope) in ("abandoned", "dead"))
    report = json.dumps(json.loads(guest(f"cat /home/{user}/report")))
    return int(guest(f"cat /home/{user}/pid")), result.stderr, report


def test_a_personal_server_stays_in_its_session_unless_the_user_lingers(guest):
    gs = GuestGpuslice(guest, "bob", PERSONAL)
    pid, warnings, report = submit_and_log_out(guest, "bob")
    assert "/session-" in guest.cgroup_of(pid)
    assert "log out" not in warnings and "loginctl enable-linger" in report
    guest(f"kill -USR1 {pid}")
    gs.reach("job", "Failed", reason="OOMKilled")
    gs("server", "stop")

    guest("loginctl enable-linger bob")
    pid, warnings, report = submit_and_log_out(guest, "bob")
    assert "/user@1002.service/" in guest.cgroup_of(pid) and has_the_limits(guest, pid)
    assert "linger" not in warnings + report

    gs("server", "stop")
    guest.login("bob", "systemctl --user daemon-reload")
    assert gs.state("job") == "Running" and has_the_limits(guest, pid)
    guest(f"kill -USR1 {pid}")
    gs.reach("job", "Failed", reason="OOMKilled")
    gs("server", "stop")


def test_the_warning_about_logout_is_true_and_so_is_its_cure(guest):
    guest("echo KillUserProcesses=yes >>/etc/systemd/logind.conf; systemctl restart systemd-logind")
    pid, warnings, _ = submit_and_log_out(guest, "dave")
    assert "loginctl enable-linger dave" in warnings
    await_forgotten(guest, "dave")
    assert not guest.is_alive(pid)

    guest("loginctl enable-linger dave")
    pid, warnings, _ = submit_and_log_out(guest, "dave", "again")
    assert "log out" not in warnings and guest.is_alive(pid)
