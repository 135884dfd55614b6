"""The Helm chart, installed in the lab.

The lab has no storage provisioner, so the store's volume is made by hand. It has no DNS either, so
the Service gets a fixed address, which the pod template puts in jobs' /etc/hosts."""

import json
import secrets
import shutil
import subprocess

from support import ROOT, eventually
from support.cluster import LAB
from support.remote import Remote

CHART = ROOT / "deploy" / "helm" / "gpuslice"
SERVICE_ADDRESS = "10.96.0.20"
NODE_ADDRESS = "10.200.0.11"


def merged(base, changes):
    """A change to None removes the key."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return {key: value for key, value in result.items() if value is not None}


def local_volume(name, folder):
    node = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}
    spec = {
        "capacity": {"storage": "50Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": name,
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
    }
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


class Release:
    """Its namespace has its name, and is held to the strictest level of Pod Security."""

    def __init__(self, cluster, folder, image):
        self.cluster, self.folder, self.clients = cluster, folder, []
        self.name = f"gpuslice-{secrets.token_hex(2)}"
        self.jobs, self.helpers = f"{self.name}-jobs", f"{self.name}-helpers"
        self.store = cluster.folder / "cluster" / self.name
        self.store.mkdir()
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.name, "labels": labels}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        cluster.create(namespace, local_volume(self.name, self.store))
        repository, tag = image.rsplit(":", 1)
        alias = {"ip": SERVICE_ADDRESS, "hostnames": [f"{self.name}.{self.name}.svc"]}
        self.values = {
            "image": {"repository": repository, "tag": tag},
            "store": {"storageClass": self.name},
            "service": {"type": "NodePort", "clusterIP": SERVICE_ADDRESS},
            "tls": {"hosts": [NODE_ADDRESS]},
            "jobs": {"podTemplate": {"spec": {"hostAliases": [alias]}}},
        }

    def helm(self, verb, *arguments, **options):
        return self.cluster.helm(*verb.split(), self.name, *arguments, "-n", self.name, **options)

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.name, *arguments, **options)

    def get(self, *arguments):
        return self.cluster.get(*arguments, "--namespace", self.name)

    def deploy(self, wait=True, **changes):
        """Installs or upgrades."""
        self.values = merged(self.values, changes)
        flags = ["--values=-", *(["--wait", "--timeout=120s"] if wait else [])]
        try:
            self.helm("upgrade --install", CHART, *flags, input=json.dumps(self.values))
        except AssertionError:
            print(self.kubectl("describe", "pods"), self.logs("server"), self.logs("catalog"))
            raise

    def logs(self, container):
        return self.kubectl("logs", f"{self.name}-0", "--container", container, check=False)

    def client(self, *token_flags):
        """Comes from outside, by the Service's node port."""
        port = self.get("service", self.name)["spec"]["ports"][0]["nodePort"]
        inside = ["exec", f"{self.name}-0", "--"]
        token = self.kubectl(*inside, "gpuslice", "token", "create", *token_flags)
        authority = self.folder / "ca.crt"
        authority.write_text(self.kubectl(*inside, "cat", "/etc/gpuslice/tls/ca.crt"))
        home = self.folder / f"client{len(self.clients)}"
        self.clients.append(Remote(home, f"https://{NODE_ADDRESS}:{port}", token, authority))
        eventually(lambda: self.clients[-1]("list", status=None).returncode == 0)
        return self.clients[-1]

    def may(self, verb, resource, namespace=None):
        """Whether the server's account may, by the API server's own word."""
        account = f"--as=system:serviceaccount:{self.name}:{self.name}"
        place = f"--namespace={namespace}" if namespace else "--all-namespaces"
        answer = self.cluster.kubectl(
            "auth", "can-i", verb, *resource.split(), place, account, check=False
        )
        assert answer in ("yes", "no"), answer
        return answer == "yes"

    def refusal(self, namespace, **spec):
        """What the cluster says against such a pod, or nothing."""
        spec = {"containers": [{"name": "main", "image": "any"}]} | spec
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        command = [LAB, "exec", "kubectl", "create", "-n", namespace, "--dry-run=server", "-f-"]
        options = {"env": self.cluster.env | {"PATH": "/usr/bin:/bin"}, "input": json.dumps(pod)}
        return subprocess.run(command, capture_output=True, text=True, **options).stderr

    def close(self):
        for client in self.clients:
            client.end_clients()
        self.helm("uninstall", "--ignore-not-found")
        ours = f"--selector=app.kubernetes.io/instance={self.name}"
        self.cluster.kubectl("delete", "namespaces", ours, "--wait=false")
        self.cluster.kubectl("delete", f"namespace/{self.name}", f"pv/{self.name}", "--wait=false")
        shutil.rmtree(self.store, ignore_errors=True)
