"""A server that drives the lab's cluster."""

import json
import signal
import socket

from support import eventually
from support.cluster import CONTROL_ADDRESS
from support.puppet import Puppet
from support.server import Gpuslice

# The lab's nodes have this machine's few cores.
SMALL = ["--cpu", "10m", "--memory", "32Mi"]
FOREVER = ["sleep", "1000"]


def free_port():
    with socket.create_server((CONTROL_ADDRESS, 0)) as probe:
        return probe.getsockname()[1]


class Driven(Gpuslice):
    """`settings` are those of --cluster-settings. A value of None takes a default of ours back."""

    def __init__(self, home, cluster, namespace, /, *flags, kubeconfig=None, **settings):
        super().__init__(home)
        self.cluster, self.namespace = cluster, namespace
        self.home.mkdir(exist_ok=True)
        self.log = self.home / "server.log"
        file = self.home / "settings.json"
        file.write_text(json.dumps({"namespace": namespace, "image": cluster.image} | settings))
        self.flags = ["--kubeconfig", kubeconfig or cluster.kubeconfig, "--cluster-settings", file]
        self.flags += flags
        self.server = None

    def start_server(self):
        with open(self.log, "a") as log:
            self.server = self.start("server", "run", *self.flags, stderr=log)

        def answers():
            assert self.server.poll() is None, self.log.read_text()
            return self("server", "status", status=None).returncode == 0

        eventually(answers)
        return self

    def stop_server(self, how=signal.SIGTERM):
        self.server.send_signal(how)
        self.server.wait()

    def kill_server(self):
        self.stop_server(signal.SIGKILL)

    def submit(self, name, *flags, command=FOREVER, **options):
        return super().submit(name, *flags, command=command, **options)

    def shell(self, name, line, *flags):
        """Submits a small job."""
        return self.submit(name, *SMALL, *flags, command=["sh", "-c", line])

    def cuda_job(self, name, *flags, under=()):
        command = ["--", *under, "python", "/jobs/cuda_job.py"]
        return Puppet(self.start("run", name, "--cpu", "10m", *flags, *command, stdin=-1))

    def objects(self, kind="pods", role=None):
        """Those of any gpuslice server in the namespace."""
        selector = f"gpuslice/role={role}" if role else "gpuslice/role"
        return self.cluster.get(kind, "--namespace", self.namespace, "--selector", selector)

    def pod(self, name, rank=0):
        """Of a workload that is placed."""
        shown = eventually(lambda: (it := self.show(name)["kubernetes"])["pods"] and it)
        where = "pod", shown["pods"][rank]["name"], "--namespace", shown["namespace"]
        eventually(lambda: self.cluster.exists(*where))
        return self.cluster.get(*where)

    def await_nothing_left(self):
        eventually(lambda: not self.objects("pods,services"))

    def close(self):
        # A server that stops gives up its lease, for which the next would otherwise wait.
        if self.server and self.server.poll() is None:
            self.stop_server()
        elif self.server and self.server.returncode < 0:
            self.cluster.kubectl("delete", "lease/gpuslice", "--namespace=kube-system")
        self.end_clients()
        self.check_log()
