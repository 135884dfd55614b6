"""A bare Debian system, made by debootstrap, with mounts and processes of its own.

It shares this machine's network, to reach the package mirrors that this machine uses.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, need
from support.accounts import SYSTEM_PATH

slow = pytest.mark.skipif(
    not os.environ.get("GPUSLICE_TEST_INSTALL"), reason="set GPUSLICE_TEST_INSTALL=1 to run it"
)

RELEASE = os.environ.get("GPUSLICE_TEST_DEBIAN", "bookworm")
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"

# The first process. It ends, and everything else with it, when its input does.
INIT = """
set -e
mount --bind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev
mkdir dev/pts
mkdir -m 1777 dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
pivot_root . mnt
hash -r
umount --lazy /mnt
echo ready
read -r
"""


def bootstrap():
    """Returns the folder, which is kept for the next run."""
    folder = ROOT / ".deps" / f"debian-{RELEASE}"
    need(os.geteuid() == 0, "root")
    if not (folder / ".fetched").exists():
        program = shutil.which("debootstrap", path=SYSTEM_PATH)
        need(program, "debootstrap")
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([program, "--variant=minbase", RELEASE, folder], check=True)
        for archive in folder.glob("var/cache/apt/archives/*.deb"):
            archive.unlink()
        (folder / ".fetched").touch()
    return folder


def commit_working_tree(folder):
    """Makes a repository of the checkout's files as they are now."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in "init -q", "add .", "-c user.name=t -c user.email=t@localhost commit -qm t":
        subprocess.run(["git", *step.split()], cwd=folder, check=True)


class System:
    """Runs commands in a folder as if that were the whole machine."""

    def __init__(self, root):
        self.root = Path(root)
        self.env = {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive"}
        self.init = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--fork", "--kill-child", "bash", "-c", INIT, root],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.init.stdout.readline() == b"ready\n"

    def share_network_settings(self):
        """Proxies, and the certificates that they may need."""
        self.env |= {k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")}
        shutil.copy("/etc/resolv.conf", self.root / "etc")
        shutil.copy(CERTIFICATES, self.root / "etc/host.crt")
        for name in "SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS":
            self.env[name] = "/etc/host.crt"
        lines = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True).splitlines()
        settings = [line for line in lines if "Proxy" in line or "::Check-" in line]
        (self.root / "etc/apt/apt.conf.d/99host").write_text("\n".join(settings) + "\n")

    def __call__(self, script, user="root", status=0):
        """Returns all that it printed."""
        home = "/root" if user == "root" else f"/home/{user}"
        spaces = f"/proc/{self.init.pid}/ns"
        command = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        result = subprocess.run(
            [*command, "bash", "-ec", f"cd {shlex.quote(home)}; {script}"],
            env=self.env | {"HOME": home, "USER": user},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"{user}$ {script}\n{result.stdout}", flush=True)
        assert result.returncode == status, result.stdout[-4000:]
        return result.stdout

    def close(self):
        self.init.communicate()
