"""Real Unix accounts, and a system server that they share."""

import contextlib
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import eventually, need
from support.server import Gpuslice, copy_of_the_build

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def administer(*command):
    """Tests that run side by side take turns at the lock on the account files."""
    env = {"PATH": SYSTEM_PATH}
    eventually(lambda: subprocess.run(command, env=env, capture_output=True).returncode == 0, 120)


class Accounts:
    """alice and bob are users, carol is an admin, and alice and carol are in the group `team`."""

    def __init__(self, folder):
        tag = secrets.token_hex(3)
        self.folder = folder
        self.admins, self.team = f"gsadmins{tag}", f"gsteam{tag}"
        self.alice, self.bob, self.carol = (f"gs{name}{tag}" for name in ("alice", "bob", "carol"))
        self.program = copy_of_the_build(folder / "installed")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)

    def add(self, stack):
        for group in self.admins, self.team:
            administer("groupadd", group)
            stack.callback(administer, "groupdel", group)
        groups = {self.alice: self.team, self.bob: "", self.carol: f"{self.admins},{self.team}"}
        for name, others in groups.items():
            home = self.folder / name
            administer("useradd", "--no-log-init", "-M", "-d", home, "-G", others, name)
            stack.callback(administer, "userdel", "--force", name)
            home.mkdir(0o700)
            shutil.chown(home, name, name)


@contextlib.contextmanager
def open_folder():
    """One that every account can pass through, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="gpuslice-lab-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextlib.contextmanager
def accounts():
    need(os.geteuid() == 0, "root, to make accounts")
    with open_folder() as folder, contextlib.ExitStack() as stack:
        made = Accounts(folder)
        made.add(stack)
        yield made


class User(Gpuslice):
    """Runs the program as an account, in its home folder and with a login's environment."""

    def __init__(self, name, home, program):
        super().__init__(home, program=program)
        self.name = name
        self.account = pwd.getpwnam(name)
        self.folder = Path(self.account.pw_dir)
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.folder), "GPUSLICE_HOME": str(home)}
        self.env |= {k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")}

    def start(self, *arguments, **options):
        uid, gid = self.account.pw_uid, self.account.pw_gid
        groups = os.getgrouplist(self.name, gid)
        own = {"user": uid, "group": gid, "extra_groups": groups, "cwd": self.folder}
        return super().start(*arguments, **own | options)


class Lab:
    """A system server, with `root`, `alice`, `bob` and the admin `carol` as its clients."""

    def __init__(self, people, folder, simulate):
        self.people = people
        self.folder = folder
        self.root = Gpuslice(folder / "state", simulate, people.program)
        self.alice, self.bob, self.carol = (
            User(name, self.root.home, people.program)
            for name in (people.alice, people.bob, people.carol)
        )
        self.server = None

    def start_server(self, **options):
        self.root.home.mkdir(exist_ok=True)
        arguments = ["server", "run", "--system", "--admin-group", self.people.admins]
        with open(self.root.home / "server.log", "a") as log:
            self.server = self.root.start(*arguments, stdout=log, stderr=log, **options)

        def answers():
            assert self.server.poll() is None, (self.root.home / "server.log").read_text()
            return self.root("server", "status", status=None).returncode == 0

        eventually(answers)

    def close(self):
        for user in self.alice, self.bob, self.carol:
            user.end_clients()
        if self.server:
            if self.server.poll() is not None:
                self.start_server()
            self.root("cancel", "*/*", status=None)
            self.root("server", "stop")
        self.root.end_clients()
        self.root.check_log()
