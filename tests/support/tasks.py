"""Tasks that a test steers, without the SDK."""

import json
import secrets
import socket
import sys

from support import ROOT
from support.puppet import Puppet
from support.server import FOREVER

LIGHT = {"cpu": "500m", "memory": "512Mi"}


def document(name, resources=LIGHT, command=FOREVER, key=None, cache_key=None, **fields):
    task = {"name": name, "key": key, "cache_key": cache_key}
    return {"name": name, "task": task, "command": command, "resources": resources} | fields


class Task(Puppet):
    """A task_job.py, which is started by the test or, if `by` is a Task, by that."""

    def __init__(self, by, name, resources=LIGHT, **fields):
        self.listener = socket.socket(socket.AF_UNIX)
        address = f"gpuslice-test-{secrets.token_hex(8)}"
        self.listener.bind("\0" + address)
        self.listener.listen()
        command = [sys.executable, "-IS", str(ROOT / "tests/support/task_job.py"), address]
        self.posted = post(by, document(name, resources, command, **fields))
        self.stream = None
        # Collecting this would close its socket, and so end the task.
        vars(by).setdefault("started_tasks", []).append(self)

    def next_attempt(self):
        self.stream = self.listener.accept()[0].makefile("rw")

    def send(self, expression):
        if not self.stream:
            self.next_attempt()
        print(expression, file=self.stream, flush=True)

    def receive(self):
        return json.loads(self.stream.readline())

    def call(self, *arguments, **fields):
        return post(self, document(*arguments, **fields))

    def exit(self, status=0):
        self.send(f"os._exit({status})")
        self.stream = None


def post(by, body):
    if isinstance(by, Task):
        return by.api("POST", "workloads", body)
    by("list")
    return json.loads(by.request("POST", "workloads", body).body)
