"""A server on which nothing can run, for requests that a program has made up.

It has no privileges, and a network with nothing but its own loopback. Once it is up, the kernel
lets it execute no file and load no library, and it may make no folder for a job."""

import contextlib
import ctypes
import os
import pwd
import struct
import subprocess

from support import need
from support.accounts import User, open_folder
from support.remote import Listening
from support.sandbox import CLONE_NEWNS, call, enter_namespaces
from support.server import copy_of_the_build

SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_NOEXEC = 442, -100, 0x8000, 8


def seal(server):
    """This thread is in the server's mount namespace, and leaves it for a copy."""
    jobs = server.home / "jobs"
    os.chown(jobs, 0, 0)
    jobs.chmod(0o555)
    with contextlib.ExitStack() as stack:
        theirs = stack.enter_context(open("/proc/thread-self/ns/mnt"))
        call("unshare", CLONE_NEWNS)
        ours = stack.enter_context(open("/proc/thread-self/ns/mnt"))
        stack.callback(os.chdir, os.getcwd())
        stack.callback(call, "setns", ours.fileno(), 0)
        call("setns", theirs.fileno(), 0)
        change = struct.pack("4Q", MOUNT_ATTR_NOEXEC, 0, 0, 0)
        size = ctypes.c_size_t(len(change))
        call("syscall", SYS_MOUNT_SETATTR, AT_FDCWD, "/", AT_RECURSIVE, change, size)


@contextlib.contextmanager
def sealed_server(simulate, prepare):
    """Gives an admin's client, for this thread and what it starts. `prepare` gets it before the
    seal, and must leave no job unfinished."""
    need(os.geteuid() == 0, "root, to seal a server")
    with open_folder() as folder, contextlib.ExitStack() as stack:
        enter_namespaces(stack)
        program = copy_of_the_build(folder)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        server = User("nobody", folder / "home", program)
        server.home.mkdir(0o700)
        os.chown(server.home, *pwd.getpwnam("nobody")[2:4])
        server.folder = server.home
        server.env |= {"GPUSLICE_SIMULATE": simulate, "HOME": str(server.home), "PATH": "/no/path"}
        served = stack.enter_context(contextlib.closing(Listening(server, folder)))
        admin = served.user("fuzzer", "--admin")
        admin.folder = server.home
        prepare(admin)
        assert admin.json("list") == []
        seal(server)
        yield admin
