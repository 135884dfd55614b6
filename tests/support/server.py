"""The built program with a state folder of its own, used as a person would use it."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from support import BUILD, PARTS, SIM_LIBS, eventually
from support.puppet import Puppet

PROGRAM = BUILD / "gpuslice"
CUDA_JOB = Path(__file__).with_name("cuda_job.py")
FOREVER = ["sleep", "1000"]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))


def until(gate, then="true"):
    """A command that runs until the file `gate` exists."""
    return ["sh", "-c", f'until [ -e "$0" ]; do sleep 0.02; done; {then}', str(gate)]


def copy_of_the_build(folder):
    """Installs the program and its parts, and returns the program."""
    shutil.copytree(PARTS, folder / "lib" / "gpuslice", symlinks=True)
    (folder / "bin").mkdir()
    return shutil.copy(PROGRAM, folder / "bin")


class Connection(http.client.HTTPConnection):
    def __init__(self, home):
        super().__init__("gpuslice", timeout=60)
        self.home = home

    def connect(self):
        folder = os.open(self.home, os.O_PATH)
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(f"/proc/self/fd/{folder}/server.sock")
        os.close(folder)


def without_usage(workload):
    """What stays the same while it runs."""
    attempts = [attempt | {"usage": None} for attempt in workload["attempts"]]
    return workload | {"usage": None, "attempts": attempts}


class Gpuslice:
    def __init__(self, home, simulate=None, program=PROGRAM):
        self.home = Path(home)
        self.program = program
        self.processes = []
        inherited = os.environ.items()
        self.env = {k: v for k, v in inherited if not k.startswith(("CUDA_", "GPUSLICE_"))}
        self.env["GPUSLICE_HOME"] = str(home)
        if simulate:
            self.env["GPUSLICE_SIMULATE"] = simulate

    def start(self, *arguments, env=None, program=None, **options):
        """A variable that is given as None is removed."""
        env = {k: v for k, v in (self.env | (env or {})).items() if v is not None}
        words = [a if isinstance(a, bytes) else str(a) for a in arguments]
        pipe = subprocess.PIPE
        defaults = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "text": True}
        self.processes.append(
            subprocess.Popen([program or self.program, *words], env=env, **defaults | options)
        )
        return self.processes[-1]

    def __call__(self, *arguments, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(input)
        assert status is None or process.returncode == status, (process.returncode, stdout, stderr)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        cut = arguments.index("--") if "--" in arguments else len(arguments)
        return json.loads(self(*arguments[:cut], "-o", "json", *arguments[cut:], **options).stdout)

    def submit(self, name, *flags, command=FOREVER, **options):
        return self.json("submit", name, *flags, "--", *command, **options)

    def show(self, name):
        return self.json("describe", name)

    def state(self, name):
        return self.show(name)["state"]

    def reach(self, name, state, **fields):
        """Also waits for a submission that is still on its way."""

        def probe():
            result = self("describe", name, "-o", "json", status=None)
            workload = json.loads(result.stdout or "{}")
            return (fields | {"state": state}).items() <= workload.items() and workload

        return eventually(probe)

    def logs(self, name):
        return self("logs", name).stdout

    def await_log(self, name, text):
        return eventually(lambda: text in (log := self.logs(name)) and log)

    def cuda_job(self, name, *flags, under=()):
        command = ["--", *under, sys.executable, CUDA_JOB]
        return Puppet(self.start("run", name, *flags, *command, stdin=subprocess.PIPE))

    def sim_dir(self):
        self("list")
        (folder,) = (self.home / "sim").iterdir()
        return folder

    def stranger(self, **env):
        """A cuda_job.py on the simulated cards that gpuslice did not start."""
        env |= {"GPUSLICE_SIM_DIR": str(self.sim_dir()), "LD_LIBRARY_PATH": str(SIM_LIBS)}
        return Puppet(self.start(CUDA_JOB, program=sys.executable, stdin=subprocess.PIPE, env=env))

    def gpu(self, index=0):
        return self.json("cluster-info")["nodes"][0]["gpus"][index]

    def warden_pid(self):
        return self.child_pid("gpuslice-warden")

    def child_pid(self, name):
        return eventually(lambda: self.find_child(name))

    def find_child(self, name):
        children = psutil.Process(self.server_pid()).children()
        with contextlib.suppress(psutil.NoSuchProcess):
            return next((c.pid for c in children if c.name() == name), None)

    def server_pid(self):
        return self.json("server", "status")["pid"]

    def kill_server(self):
        kill(self.server_pid())

    def request(self, method, path, body=None, **headers):
        """Returns the response, with its content in `.body`. A path may start with a slash."""
        connection = Connection(self.home)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path if path[:1] == "/" else f"/api/v1/{path}", data, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def end_clients(self):
        for process in self.processes:
            process.kill()
            process.wait()
            for stream in process.stdin, process.stdout, process.stderr:
                if stream and not stream.closed:
                    getattr(getattr(stream, "buffer", stream), "raw", stream).close()

    def close(self):
        self.end_clients()
        if (self.home / "state.db").exists():
            self("cancel", "*", status=None)
            self("server", "stop")
        self.check_log()

    def check_log(self):
        log = self.home / "server.log"
        text = log.read_text(errors="replace") if log.exists() else ""
        assert "Sanitizer" not in text and "runtime error" not in text, text
