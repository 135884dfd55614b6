"""The built program, installed in a Debian guest that has cgroup v2 and no network.

qemu emulates the processor, so neither KVM nor root is needed. The guest's root folder is the
packages that scripts/fetch-test-deps unpacked, with tests/vm/guest laid over them.
"""

import json
import os
import shlex
import shutil
import socket
import stat
import subprocess
import time
import uuid

from support import BUILD, GIB, ROOT, eventually, need
from support.server import Gpuslice

DEPS = ROOT / ".deps" / "vm"
QEMU = "qemu-system-x86_64"
MEMORY_MIB = 768

# Emulation on a busy host can be a hundred times slower than the real thing.
PATIENCE_S = 240

KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 no_timer_check nosoftlockup mitigations=off cryptomgr.notests"
    " init_on_alloc=0 systemd.unit=agent.service"
    f" systemd.default_timeout_start_sec={PATIENCE_S} systemd.journald.forward_to_console"
)


def patiently(probe):
    """As `eventually`, but leaves the guest's one processor some time for its jobs."""
    return eventually(lambda: probe() or time.sleep(0.2), PATIENCE_S)


def write_initramfs(path, trees):
    """Packs each folder at its place, as cpio's "newc". All is root's, and readable by all."""
    with open(path, "wb") as archive:

        def add(name, mode, data=b""):
            name = os.fsencode(name) + b"\0"
            fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
            for part in b"070701" + b"".join(b"%08x" % field for field in fields) + name, data:
                archive.write(part)
                archive.write(bytes(-archive.tell() % 4))

        for folder, place in trees.items():
            for file in [folder, *sorted(folder.rglob("*"))]:
                name, mode = place / file.relative_to(folder), file.lstat().st_mode
                if stat.S_ISLNK(mode):
                    add(name, mode, os.fsencode(os.readlink(file)))
                else:
                    mode = stat.S_IFMT(mode) | (0o755 if mode & stat.S_IXUSR else 0o644)
                    add(name, mode, file.read_bytes() if stat.S_ISREG(mode) else b"")
        add("TRAILER!!!", 0)


def install(folder):
    """As an administrator would, but to a prefix that the unit does not already name."""
    command = ["cmake", "--install", BUILD, "--prefix", "/usr"]
    subprocess.run(command, env=os.environ | {"DESTDIR": folder}, check=True, capture_output=True)
    for name in "hold-memory", "list-cards":
        shutil.copy(BUILD / "tests" / "vm" / name, folder / "usr" / "bin")
    for word in subprocess.check_output(["ldd", BUILD / "gpuslice"], text=True).split():
        if word.startswith("/lib/") and not (DEPS / "root" / word[1:]).exists():
            (folder / "usr" / word[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(word, folder / "usr" / word[1:])


class Guest:
    """`manager` is the first process: "systemd", or "busybox" for a machine without one."""

    def __init__(self, folder, manager, install=install):
        need(shutil.which(QEMU), QEMU)
        need((DEPS / ".fetched").exists(), "the guest from scripts/fetch-test-deps, on Debian")
        self.folder = folder
        self.console = folder / "console"
        install(folder / "installed")
        trees = {DEPS / "root": ".", DEPS / "kernel": "modules", folder / "installed": "."}
        write_initramfs(folder / "initramfs", trees | {ROOT / "tests" / "vm" / "guest": "."})
        with open(folder / "disk", "wb") as disk:
            disk.truncate(2 * GIB)
        self.port, theirs = socket.socketpair()
        self.port.settimeout(PATIENCE_S)
        with theirs, open(self.console, "ab") as console:
            self.qemu = subprocess.Popen(
                self.command_line(manager, theirs.fileno()),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[theirs.fileno()],
            )

    @staticmethod
    def command_line(manager, port):
        """With -icount the guest's clock goes by instructions, so a busy host upsets nothing."""
        (kernel,) = (DEPS / "kernel").glob("vmlinuz-*")
        options = f"""
            -nodefaults -no-user-config -no-reboot -nic none -display none -serial stdio
            -accel tcg -icount shift=1 -m {MEMORY_MIB} -initrd initramfs
            -drive file=disk,format=raw,if=none,id=disk,cache=unsafe
            -device virtio-blk,drive=disk -device virtio-serial
            -chardev socket,id=port,fd={port} -device virtserialport,chardev=port
        """
        append = f"{KERNEL_OPTIONS} manager={manager}"
        # It ends with us, even if we are killed.
        tied = ["setpriv", "--pdeathsig", "KILL"]
        return [*tied, QEMU, *options.split(), "-kernel", kernel, "-append", append]

    def __enter__(self):
        try:
            self.read_until("ready\n")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()
        self.port.close()
        for name in "initramfs", "disk":
            (self.folder / name).unlink()
        shutil.rmtree(self.folder / "installed")

    def read_until(self, end):
        text = b""
        while not text.endswith(end.encode()):
            try:
                more = self.port.recv(65536)
            except TimeoutError:
                more = self.qemu.kill()
            assert more, f"the guest does not answer:\n{self.console.read_text(errors='replace')}"
            text += more
        return text.decode(errors="replace").removesuffix(end)

    def run(self, script, status=0):
        """Runs a shell script as root. What it leaves running must not use its output."""
        mark = uuid.uuid4().hex
        self.port.sendall(
            f"(set -e; eval {shlex.quote(script)}) </dev/null >/run/out 2>/run/err; echo $? {mark};"
            f" cat /run/out; echo {mark}; cat /run/err; echo {mark}.\n".encode()
        )
        code, stdout, stderr = self.read_until(f"{mark}.\n").split(f"{mark}\n")
        assert status is None or int(code) == status, (script, int(code), stdout, stderr)
        return subprocess.CompletedProcess(script, int(code), stdout, stderr)

    def __call__(self, script):
        return self.run(script).stdout.strip()

    def succeeds(self, script):
        return self.run(script, status=None).returncode == 0

    def login(self, user, script, status=0):
        """Runs the script in a login session of its own, and logs out. It needs systemd."""
        return self.run(f"/usr/bin/su -l {user} -c {shlex.quote(script)}", status)

    def cgroup_of(self, pid):
        return "/sys/fs/cgroup" + self(f"cat /proc/{pid}/cgroup").removeprefix("0::")

    def is_alive(self, pid):
        return self.succeeds(f"grep -q '^State:.[^Z]' /proc/{pid}/status")

    def counters(self, path):
        return {name: int(n) for name, n in map(str.split, self(f"cat {path}").splitlines())}


class GuestGpuslice(Gpuslice):
    """The command line in the guest. `before` is shell text that comes before each command."""

    def __init__(self, guest, user="root", before=""):
        self.guest, self.user, self.before = guest, user, before

    def command_line(self, *arguments):
        home = "/root" if self.user == "root" else f"/home/{self.user}"
        become = f"/usr/bin/setpriv --reuid {self.user} --regid {self.user} --init-groups"
        command = shlex.join(["gpuslice", *map(str, arguments)])
        return f"cd {home}; export HOME={home}; {self.before} {become} {command}"

    def __call__(self, *arguments, status=0):
        return self.guest.run(self.command_line(*arguments), status)

    def reach(self, name, state, **fields):
        def probe():
            workload = json.loads(self("describe", name, "-o", "json").stdout)
            arrived = (fields | {"state": state}).items() <= workload.items()
            assert arrived or not workload["finished_at"], workload
            return arrived and workload

        return patiently(probe)

    def await_log(self, name, text):
        return patiently(lambda: text in (log := self.logs(name)) and log)

    def start_job(self, name, *flags, script="exec sleep 1000"):
        """Returns the pid of the job's first process, once that runs."""
        self.submit(name, *flags, command=["sh", "-c", f'echo "$$ runs"; {script}'])
        return int(self.await_log(name, " runs\n").split()[0])

    def clear(self):
        self("delete", "*", status=None)
