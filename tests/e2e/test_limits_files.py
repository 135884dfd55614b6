"""--disk and --shm, with root and without."""

import os
import subprocess
from pathlib import Path

import pytest

from support import MIB, eventually, need
from support.limits import await_samples, doctor_says, server_without_cgroups, shell, supervisor_of
from support.server import kill

IN_SCRATCH = 'cd "$GPUSLICE_SCRATCH"; '
SHM_BYTES = "echo $(($(stat -f -c '%b * %S' /dev/shm)))"


@pytest.fixture
def images(gs):
    need("file system" in doctor_says(gs, "Disk"), "root, loop devices and mke2fs")
    return gs


@pytest.fixture(params=["gs", "watched"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shm(either):
    need("private" in doctor_says(either, "Shared memory"), "mount namespaces")
    return either


def leftovers(gs):
    """Mounts, loop devices and files. Other tests' loop devices come and go as we look."""
    devices = subprocess.run(
        "cat /sys/block/loop*/loop/backing_file", shell=True, capture_output=True
    )
    lines = Path("/proc/mounts").read_text().splitlines() + os.fsdecode(devices.stdout).splitlines()
    files = [*gs.home.glob("jobs/*/scratch*"), *gs.home.glob("scratch-use/*")]
    return [line for line in lines if f"{gs.home}/" in line] + files


def test_scratch_starts_empty_holds_its_size_and_is_removed(either):
    line = IN_SCRATCH + "ls -A; stat -c %a .; head -c 8M /dev/zero > data"
    assert either("run", "--disk", "8Mi", "--", *shell(line)).stdout == "700\n"
    eventually(lambda: not leftovers(either))


@pytest.mark.parametrize(
    "line",
    [
        "mkdir -p a/b; head -c 12M /dev/zero > a/b/data; sleep 1000",
        "head -c 12M /dev/zero > data; true",
        "exec 3> data; rm data; head -c 12M /dev/zero >&3; sleep 1000",
        "head -c 3000 /dev/zero | split -b 1 -a 3; sleep 1000",
    ],
    ids=["running", "at exit", "deleted but open", "small files"],
)
def test_a_job_over_its_disk_fails(either, line):
    result = either("run", "job", "--disk", "8Mi", "--", *shell(IN_SCRATCH + line), status=None)
    workload = either.reach("job", "Failed", reason="DiskLimitExceeded")
    assert result.returncode != 0
    assert "--disk of 8Mi" in workload["message"] and "--disk 16Mi" in workload["message"]
    eventually(lambda: not leftovers(either))


def test_links_and_holes_take_no_room(either):
    line = "head -c 6M /dev/zero > a; ln a b; ln -s /usr c; truncate -s 1G d; echo made; sleep 1000"
    either.submit("job", "--disk", "8Mi", command=shell(IN_SCRATCH + line))
    either.await_log("job", "made")
    await_samples(either.show("job"))
    assert either.state("job") == "Running"


def test_a_job_cannot_fill_the_disk_in_its_grace_period(watched):
    line = "trap '' TERM; while :; do head -c 1M /dev/zero >> data; sleep 0.01; done"
    flags = ["--disk", "8Mi", "--grace-period", "1h"]
    watched("run", "job", *flags, "--", *shell(IN_SCRATCH + line), status=137)
    assert watched.show("job")["reason"] == "DiskLimitExceeded"


def test_with_root_a_write_far_past_the_limit_fails(images):
    line = IN_SCRATCH + "trap '' TERM; head -c 200M /dev/zero > data; stat -c %s data"
    result = images("run", "--disk", "32Mi", "--", *shell(line), status=None)
    assert 32 * MIB < int(result.stdout) < 44 * MIB
    assert "No space left" in result.stderr


def test_nothing_is_left_of_a_disk_whose_supervisor_was_killed(images):
    line = IN_SCRATCH + "head -c 4M /dev/zero > data; echo made; sleep 1000"
    images.submit("job", "--disk", "8Mi", "--shm", "8Mi", command=shell(line))
    images.await_log("job", "made")
    assert any("ext4" in str(thing) for thing in leftovers(images))
    # Its mount namespace starts with a copy of the first one's mount.
    images.submit("neighbour", "--shm", "8Mi")
    images.reach("neighbour", "Running")
    kill(supervisor_of(images.show("job")).pid)
    images.reach("job", "Failed", reason="Lost")
    eventually(lambda: leftovers(images) == [images.home / "jobs/2.1/scratch"])


def test_the_server_learns_how_much_of_a_disk_is_filled(either):
    line = IN_SCRATCH + "head -c 6M /dev/zero > data; sleep 1000"
    either.submit("job", "--disk", "8Mi", command=shell(line))

    def noted():
        notes = [note for note in either.home.glob("scratch-use/*") if not note.suffix]
        return sum(int(note.read_text()) for note in notes)

    eventually(lambda: 5.7 * MIB < noted() < 6.3 * MIB)


def test_shm_is_private_sized_and_shared_with_exec(shm):
    name = f"/dev/shm/gpuslice-test-{os.getpid()}"
    line = f"{SHM_BYTES}; id -u; echo ours > {name}; head -c 9M /dev/zero > {name}.big; sleep 1000"
    assert shm("submit", "job", "-q", "--shm", "8Mi", "--", *shell(line)).stderr == ""
    size, uid = shm.await_log("job", "No space left").split()[:2]
    assert (int(size), int(uid)) == (8 * MIB, shm.home.stat().st_uid)
    assert not os.path.exists(name)
    assert shm("exec", "job", "--", "cat", name).stdout == "ours\n"


def test_shm_auto_follows_the_memory_limit(shm):
    def size():
        return int(shm("exec", "job", "--", *shell(SHM_BYTES)).stdout)

    shm.submit("job", "--shm", "auto", "--memory-limit", "64Mi")
    shm.reach("job", "Running")
    assert size() == 64 * MIB
    shm("update", "job", "--memory-limit", "96Mi")
    assert size() == 96 * MIB
    assert int(shm("run", "--shm", "auto", "--", *shell(SHM_BYTES)).stdout) > 96 * MIB


def test_files_in_shm_count_as_memory(shm):
    line = "head -c 48M /dev/zero > /dev/shm/data; sleep 1000"
    shm("run", "job", "--shm", "64Mi", "--memory-limit", "32Mi", "--", *shell(line), status=137)
    assert "/dev/shm" in shm.reach("job", "Failed", reason="OOMKilled")["message"]


def test_a_user_namespace_does_not_hide_a_preload_library_with_an_odd_path():
    with server_without_cgroups(prefix="gpuslice with spaces ") as gs:
        need("private" in doctor_says(gs, "Shared memory"), "user namespaces")
        result = gs("run", "--gpu", "0.5", "--shm", "8Mi", "--", "cat", "/proc/self/maps")
        assert "libgpuslice.so" in result.stdout


def test_where_the_mount_is_forbidden_the_job_is_told_and_runs(gs):
    need(os.geteuid() == 0, "root, to start a server that lacks CAP_SYS_ADMIN")
    gs("--bounding-set", "-sys_admin", gs.program, "list", program="setpriv")
    result = gs("run", "--shm", "8Mi", "--disk", "8Mi", "--", "stat", "-c", "%d", "/dev/shm")
    assert int(result.stdout) == os.stat("/dev/shm").st_dev
    assert "--shm is not enforced" in result.stderr
    assert "CAP_SYS_ADMIN" in doctor_says(gs, "Shared memory")
    assert "counting its files" in doctor_says(gs, "Disk")
