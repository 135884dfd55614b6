"""The Kubernetes cluster of tests/kube/lab."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from support import BUILD, ROOT, eventually, need
from support.sandbox import CLONE_NEWNET, call

LAB = ROOT / "tests" / "kube" / "lab"
TOOLS = ROOT / ".deps" / "kube" / "bin"

# Where pods reach the API server, and whatever a test has listening.
CONTROL_ADDRESS = "10.200.0.1"
BUSYBOX = "localhost/kube-lab/busybox:1"


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.kubeconfig = self.folder / "cluster" / "kubeconfig"
        self.env = {"GPUSLICE_KUBE_LAB": str(self.folder), "GPUSLICE_BUILD": str(BUILD)}

    @property
    def image(self):
        return (self.folder / "cluster" / "image").read_text().strip()

    def lab(self, *arguments, **options):
        return run(LAB, *arguments, env=os.environ | self.env, **options).strip()

    @contextlib.contextmanager
    def network(self):
        """Moves this thread, and so all that it starts, into the control plane's network."""
        holder = (self.folder / "cluster" / "holder").read_text().split()[0]
        with open("/proc/thread-self/ns/net") as former, open(f"/proc/{holder}/ns/net") as lab:
            call("setns", lab.fileno(), CLONE_NEWNET)
            try:
                yield
            finally:
                call("setns", former.fileno(), CLONE_NEWNET)

    def kubectl(self, *arguments, **options):
        return self.lab("exec", "kubectl", *arguments, **options)

    def helm(self, *arguments, **options):
        return self.lab("exec", "helm", *arguments, **options)

    def get(self, *arguments):
        """One object, or a list of them."""
        found = json.loads(self.kubectl("get", *arguments, "--output=json"))
        return found.get("items", found)

    def create(self, *objects):
        listing = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--validate=false", "--filename=-", input=json.dumps(listing))

    def exists(self, *arguments):
        return bool(self.kubectl("get", *arguments, "--ignore-not-found", "--output=name"))

    def await_pod(self, namespace, name, *phases):
        def probe():
            pod = self.get("pod", name, "--namespace", namespace)
            phase = pod["status"]["phase"]
            assert phase in (*phases, "Pending", "Running"), pod["status"]
            return phase in phases and pod

        return eventually(probe, timeout=60)

    def kubeconfig_with_certificate(self, user, group="system:masters"):
        return Path(self.lab("user", user, group))

    @contextlib.contextmanager
    def account(self, namespace):
        """Makes its default account an admin. Each call of what it yields gives a new token, and
        revokes the one before."""
        place = "--namespace", namespace

        def token():
            self.kubectl("delete", "secret/anchor", "--ignore-not-found", *place)
            self.kubectl("create", "secret", "generic", "anchor", *place)
            bound = "--bound-object-kind=Secret", "--bound-object-name=anchor"
            return self.kubectl("create", "token", "default", *bound, *place)

        grant = "--clusterrole=cluster-admin", f"--serviceaccount={namespace}:default"
        self.kubectl("create", "clusterrolebinding", namespace, *grant)
        try:
            yield token
        finally:
            self.kubectl("delete", "clusterrolebinding", namespace)

    def sim_dir(self, node):
        """For support.sim.set_faults."""
        return self.folder / "cluster" / node / "gpus"

    def gpu_uuids(self, node):
        cards = (self.sim_dir(node) / "cards").read_text().splitlines()
        return [card.split("\t")[0] for card in cards]

    @contextlib.contextmanager
    def cards(self, node, strategy, *cards):
        """Lends an idle node other cards. Each is "whole", or MIG profiles joined by commas."""
        try:
            self.lab("gpus", node, strategy, *cards)
            yield
        finally:
            self.lab("gpus", node)

    @contextlib.contextmanager
    def stopped(self, *parts):
        """Kills apiserver, scheduler, controllers, nodeN (its kubelet) or nodeN-plugin."""
        self.lab("stop", *parts)
        try:
            yield
        finally:
            self.lab("start", *parts)

    def expire_watches(self):
        """Breaks every watch. One that resumes from where it was gets a 410."""
        with self.stopped("apiserver"):
            self.lab("compact")


@contextlib.contextmanager
def temporary_cluster(folder):
    need(os.geteuid() == 0, "root, to give a cluster namespaces of its own")
    need((TOOLS / "kubelet").exists(), "Kubernetes, from scripts/fetch-test-deps")
    cluster = Cluster(folder)
    # Its input ends even if the tests are killed.
    remover = subprocess.Popen(
        ["sh", "-c", 'read -r _; exec "$0" down', LAB],
        stdin=subprocess.PIPE,
        env=os.environ | cluster.env,
        start_new_session=True,
    )
    with remover:
        cluster.lab("up")
        yield cluster
    assert remover.returncode == 0
