"""What the tests of limits share: a server without privileges, and a look at cgroups."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import psutil

from support import eventually, need
from support.server import Gpuslice, copy_of_the_build

MACHINE = "A100:1,cpu=16,memory=64Gi"
NOBODY = 65534


def hold(mib):
    """A shell command that fills this much memory, says so, and keeps it. dd is what holds it."""
    return (
        f"dd if=/dev/zero bs={mib}M count=1 status=none"
        f" | {{ head -c1 >/dev/null; echo holding {mib}; sleep 1000; }}"
    )


def shell(line):
    return ["sh", "-c", line]


class Nobody(Gpuslice):
    def start(self, *arguments, **options):
        own = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
        return super().start(*arguments, **own | options)

    def request(self, *arguments, **headers):
        os.seteuid(NOBODY)
        try:
            return super().request(*arguments, **headers)
        finally:
            os.seteuid(0)


@contextlib.contextmanager
def server_without_cgroups(prefix="gpuslice-nobody-"):
    need(os.geteuid() == 0, "root, to become an account that has no cgroups")
    with tempfile.TemporaryDirectory(prefix=prefix, dir="/tmp") as name:
        program = copy_of_the_build(Path(name))
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", name], check=True)
        with contextlib.closing(Nobody(Path(name, "home"), MACHINE, program)) as gs:
            yield gs


def doctor_says(gs, name):
    checks = gs.json("doctor", status=None)
    return next(check["detail"] for check in checks if check["name"] == name)


def need_cgroups(gs):
    held = all("held by cgroup" in doctor_says(gs, name) for name in ("CPU", "Memory"))
    need(held, "cgroups that this account may make")


def supervisor_of(workload):
    return psutil.Process(workload["pid"]).parent()


def wakings(process):
    return process.num_ctx_switches().voluntary


def await_samples(workload):
    """Until a supervisor that measures its job has done so a few more times."""
    supervisor = supervisor_of(workload)
    before = wakings(supervisor)
    eventually(lambda: wakings(supervisor) > before + 5)


class Cgroup:
    """Of either version."""

    def __init__(self, path):
        self.path = path
        self.v2 = (path / "cgroup.controllers").exists()

    @classmethod
    def of(cls, pid, controller):
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        paths = {c: line.split(":", 2)[2] for line in lines for c in line.split(":")[1].split(",")}
        mount = Path("/sys/fs/cgroup", controller if controller in paths else "")
        return cls(mount / paths.get(controller, paths.get("")).lstrip("/"))

    def read(self, name):
        return (self.path / name).read_text().strip()

    def counter(self, file, key):
        return int(dict(line.split() for line in self.read(file).splitlines())[key])

    def cores_of_weight(self):
        return (
            int(self.read("cpu.weight")) / 100 if self.v2 else int(self.read("cpu.shares")) / 1024
        )

    def cores_of_quota(self):
        names = ["cpu.max"] if self.v2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        quota, period = " ".join(map(self.read, names)).split()
        return None if quota in ("max", "-1") else int(quota) / int(period)

    def memory_held(self):
        return self.counter("memory.stat", "anon" if self.v2 else "total_rss")

    def limit_memory(self, size):
        (self.path / ("memory.max" if self.v2 else "memory.limit_in_bytes")).write_text(str(size))
        swap = self.path / ("memory.swap.max" if self.v2 else "memory.swappiness")
        if swap.exists():
            swap.write_text("0")

    def remove(self):
        for folder, _, _ in os.walk(self.path, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not self.path.exists()


@contextlib.contextmanager
def small_machine(home, size, simulate=MACHINE):
    """Gives a server, and the memory cgroup of that size which holds it and its jobs."""
    own = Cgroup.of(os.getpid(), "memory")
    parent = own.path.parent if own.v2 else own.path
    need(os.access(parent / "cgroup.procs", os.W_OK), "a memory cgroup that this account may make")
    pool = parent / f"gpuslice-test-{secrets.token_hex(4)}"
    (pool / "server").mkdir(parents=True)
    gs = Gpuslice(home, simulate)
    try:
        Cgroup(pool).limit_memory(size)
        enter = 'echo 0 > "$0/cgroup.procs" && exec "$@"'
        gs("-c", enter, pool / "server", gs.program, "list", program="sh")
        yield gs, Cgroup(pool)
    finally:
        gs.close()
        eventually(Cgroup(pool).remove)
