"""The lab itself: what the other tests here take for granted."""

import json
import socket

import pytest

from support import eventually
from support.cluster import BUSYBOX, CONTROL_ADDRESS

pytestmark = pytest.mark.slow

PLAIN = {"runtimeClassName": None}
LIST_CARDS = """python -c '
import pynvml as nvml
nvml.nvmlInit()
for index in range(nvml.nvmlDeviceGetCount()):
    print(nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetHandleByIndex(index)))'"""


class Pods:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def start(self, name, line, node="node1", image=None, limits=None, spec=None, **env):
        container = {
            "name": "main",
            "image": image or self.cluster.image,
            "command": ["sh", "-c", line],
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "resources": {"limits": limits},
        }
        spec = {
            "containers": [container],
            "restartPolicy": "Never",
            "runtimeClassName": "nvidia",
            "nodeSelector": {"kubernetes.io/hostname": node},
        } | (spec or {})
        metadata = {"name": name, "namespace": self.namespace}
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def output(self, name):
        self.cluster.await_pod(self.namespace, name, "Succeeded", "Failed")
        return self.cluster.kubectl("logs", name, "--namespace", self.namespace)


@pytest.fixture
def pods(cluster, namespace):
    return Pods(cluster, namespace)


def test_nodes_describe_their_cards_as_simulated(cluster):
    for name in "node1", "node2":
        node = cluster.get("node", name)
        labels = node["metadata"]["labels"]
        assert node["status"]["allocatable"]["nvidia.com/gpu"] == "2"
        assert labels["nvidia.com/gpu.product"] == "NVIDIA-A100-SXM4-40GB"
        assert labels["nvidia.com/cuda.driver-version.full"].endswith("-sim")


def test_a_pod_sees_only_the_cards_that_it_is_given_or_names(cluster, pods):
    first, second = cluster.gpu_uuids("node1")
    one = {"nvidia.com/gpu": 1}
    pods.start("given", f"echo $NVIDIA_VISIBLE_DEVICES; {LIST_CARDS}", limits=one)
    pods.start("named", LIST_CARDS, NVIDIA_VISIBLE_DEVICES=first)
    pods.start("all", LIST_CARDS, "node2", NVIDIA_VISIBLE_DEVICES="all")
    pods.start("runc", LIST_CARDS, "node2", spec=PLAIN, NVIDIA_VISIBLE_DEVICES="all")
    pods.start("unknown", "true", "node2", NVIDIA_VISIBLE_DEVICES=first)
    assert pods.output("given").split() in ([first, first], [second, second])
    assert pods.output("named") == first
    assert pods.output("all").split() == cluster.gpu_uuids("node2")
    assert "NVML Shared Library Not Found" in pods.output("runc")
    refused = cluster.await_pod(pods.namespace, "unknown", "Failed")
    assert f"{first}: unknown device" in json.dumps(refused["status"])


def test_a_pod_in_the_hosts_pids_sees_who_uses_a_card(pods):
    watch = """python -c '
import time, pynvml as nvml
nvml.nvmlInit()
while not (users := nvml.nvmlDeviceGetComputeRunningProcesses(nvml.nvmlDeviceGetHandleByIndex(0))):
    time.sleep(0.05)
print(open(f"/proc/{users[0].pid}/comm").read())'"""
    nobody = {"securityContext": {"runAsUser": 65534}}
    pods.start("user", "sleep 1000 | take-gpu-memory", spec=nobody, NVIDIA_VISIBLE_DEVICES="1")
    pods.start("watcher", watch, spec={"hostPID": True}, NVIDIA_VISIBLE_DEVICES="1")
    assert pods.output("watcher") == "take-gpu-memory"


@pytest.mark.parametrize(
    ("layout", "resource", "count", "label"),
    [
        (["mixed", "whole", "3g.20gb,1g.5gb"], "mig-1g.5gb", "1", "mig-1g.5gb.memory"),
        (["single", "1g.5gb,1g.5gb", "1g.5gb"], "gpu", "3", "gpu.memory"),
    ],
)
def test_a_pod_gets_one_mig_instance(cluster, pods, layout, resource, count, label):
    with cluster.cards("node2", *layout):
        node = cluster.get("node/node2")
        assert node["status"]["allocatable"][f"nvidia.com/{resource}"] == count
        assert node["metadata"]["labels"][f"nvidia.com/{label}"] == "4864"
        line = "echo 1 | CUDA_VISIBLE_DEVICES=0 take-gpu-memory"
        pods.start("slice", line, "node2", limits={f"nvidia.com/{resource}": 1})
        assert json.loads(pods.output("slice")) == {"granted": True, "total_mib": 4864}
    assert "mig-" not in "".join(cluster.get("node/node2")["metadata"]["labels"])


def test_the_image_has_the_build_and_the_gpu_programs(pods, machine):
    line = """set -e
        gpuslice --version
        python -c 'import gpuslice, ssl; print(gpuslice.TaskEnvironment.__name__)'
        echo 100 | take-gpu-memory
        python /jobs/sized_job.py 100
        echo 'count()' | python /jobs/cuda_job.py"""
    pods.start("programs", line, NVIDIA_VISIBLE_DEVICES="0")
    assert pods.output("programs").splitlines() == [
        machine(None)("--version").stdout.strip(),
        "TaskEnvironment",
        '{"granted": true, "total_mib": 40443}',
        "holding",
        "1",
    ]


def test_a_plain_pod_reaches_a_server_of_the_test(pods):
    with socket.create_server((CONTROL_ADDRESS, 0)) as server:
        server.settimeout(60)
        line = f"(which gpuslice || echo plain) | nc {CONTROL_ADDRESS} {server.getsockname()[1]}"
        pods.start("caller", line, "node2", BUSYBOX, spec=PLAIN)
        with server.accept()[0] as connection:
            assert connection.recv(100) == b"plain\n"


def test_a_client_certificate_names_its_user(cluster):
    kubeconfig = cluster.kubeconfig_with_certificate("tester", "guests")
    assert "tester" in cluster.kubectl("--kubeconfig", kubeconfig, "auth", "whoami")


def test_a_watch_from_before_the_compaction_is_gone(cluster):
    version = json.loads(cluster.kubectl("get", "--raw=/api/v1/pods"))["metadata"]
    cluster.expire_watches()
    path = f"/api/v1/pods?watch=1&timeoutSeconds=5&resourceVersion={version['resourceVersion']}"
    assert json.loads(cluster.kubectl("get", "--raw", path))["object"]["code"] == 410


def test_a_kubelet_that_returns_runs_what_waited_for_it(cluster, pods):
    with cluster.stopped("node2"):
        pods.start("late", LIST_CARDS, "node2", NVIDIA_VISIBLE_DEVICES="0")
        eventually(lambda: cluster.get("pod/late", "-n", pods.namespace)["spec"].get("nodeName"))
        assert "startTime" not in cluster.get("pod/late", "-n", pods.namespace)["status"]
    assert pods.output("late") == cluster.gpu_uuids("node2")[0]
