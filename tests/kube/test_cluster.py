"""What the server makes of a cluster that others use too, and that an admin has set up."""

import contextlib
import json

import pytest

from support import eventually
from support.cluster import BUSYBOX
from support.driven import SMALL

ON_NODE1 = ["--node-selector", "kubernetes.io/hostname=node1"]


def node_of(gs, name):
    return gs.json("get", "node", name)


def checks_of(gs):
    found = gs.json("doctor", status=None)
    return {check["name"]: (check["status"], check["detail"]) for check in found}


@contextlib.contextmanager
def marked(cluster, how, node, mark, undo):
    cluster.kubectl(how, "--overwrite", "node", node, mark)
    try:
        yield
    finally:
        cluster.kubectl(how, "--overwrite", "node", node, undo)


@pytest.fixture
def rdma(cluster):
    def set_to(count):
        patch = json.dumps(
            {"status": {"capacity": {"rdma/hca": count}, "allocatable": {"rdma/hca": count}}}
        )
        cluster.kubectl(
            "patch", "node", "node2", "--subresource=status", "--type=merge", "-p", patch
        )

    set_to("1")
    yield
    set_to(None)


def test_other_peoples_pods_are_counted(gs, cluster, namespace):
    def container(name, **limits):
        return {
            "name": name,
            "image": BUSYBOX,
            "command": ["true"],
            "resources": {"limits": limits},
        }

    main = container("main", cpu="250m", **{"nvidia.com/gpu": "2"}) | {"command": ["sleep", "1000"]}
    spec = {"nodeName": "node1", "terminationGracePeriodSeconds": 1, "containers": [main]}
    spec["initContainers"] = [container("first", cpu="0.4", memory="1e8")]
    metadata = {"name": "theirs", "namespace": namespace, "annotations": {"odd": "a\0b"}}
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    node = eventually(lambda: (it := node_of(gs, "node1"))["cpu"]["booked_millis"] and it)
    assert (node["cpu"]["booked_millis"], node["memory"]["booked_bytes"]) == (400, 10**8)
    assert [gpu["used_mib"] for gpu in node["gpus"]] == [None, None]
    for view in ["top"], ["get", "node", "node1"]:
        text = gs(*view).stdout
        assert f"{namespace}/theirs" in text and "-1" not in text.replace(namespace, "")

    assert gs.shell("ours", "true", "--gpu", "1", *ON_NODE1)["state"] == "Pending"
    cluster.kubectl("delete", "pod", "theirs", "--namespace", namespace, "--wait=false")
    gs.reach("ours", "Succeeded", attempt=1)


@pytest.mark.slow
def test_taints_cordons_and_extended_resources_decide_where_jobs_go(gs, cluster, rdma):
    with marked(cluster, "taint", "node2", "nvidia.com/gpu=present:NoSchedule", "nvidia.com/gpu-"):
        eventually(lambda: node_of(gs, "node2")["taints"] and node_of(gs, "node2")["extended"])
        assert "taint" in gs.shell("plain", "true", "--resource", "rdma/hca=1")["message"]
        assert (
            gs.shell("first", "sleep 1000", "--gpu", "1", "--resource", "rdma/hca")["node"]
            == "node2"
        )
        second = gs.shell("second", "true", "--gpu", "1", "--resource", "rdma/hca")
        assert second["reason"] == "WaitingForResource"
        gs.reach("first", "Running")
        assert gs.pod("first")["spec"]["containers"][0]["resources"]["limits"]["rdma/hca"] == "1"
    cluster.kubectl("cordon", "node1")
    try:
        eventually(lambda: node_of(gs, "node1")["taints"])
        assert "unschedulable" in gs.shell("kept-off", "true", *ON_NODE1)["message"]
    finally:
        cluster.kubectl("uncordon", "node1")
    gs.reach("kept-off", "Succeeded")


def test_an_autoscaled_pool_counts_before_it_has_nodes(drive, cluster):
    pool = {"name": "burst", "labels": {"pool": "burst"}, "max_nodes": 2, "gpu": "A100:2"}
    gs = drive(autoscaled_pools=[pool | {"cpu": 2, "memory": "8Gi"}])
    nodes = gs.json("cluster-info")["nodes"]
    assert [(node["name"], node["autoscaled"]) for node in nodes[2:]] == [
        ("burst#1", True),
        ("burst#2", True),
    ]
    assert gs.shell("near", "true", "--gpu", "1")["node"] in ("node1", "node2")
    gs.reach("near", "Succeeded")

    for name, gpu in ("whole", "1"), ("part", "0.5"):
        gs.shell(
            name, "echo $NVIDIA_VISIBLE_DEVICES", "--gpu", gpu, "--node-selector", "pool=burst"
        )
    for name in "whole", "part":
        gs.reach(name, "Starting", reason="WaitingForAutoscaler")
    waiting = [pod["spec"] for pod in gs.objects() if "nodeName" not in pod["spec"]]
    assert [(spec["nodeSelector"], spec.get("affinity")) for spec in waiting] == [
        ({"pool": "burst"}, None)
    ] * 2

    # As far as anybody can tell, this is the autoscaler's new node.
    with marked(cluster, "label", "node2", "pool=burst", "pool-"):
        gs("wait", "whole", "part")
        assert sorted(gs.logs(name).strip() for name in ("whole", "part")) == sorted(
            cluster.gpu_uuids("node2")
        )
        assert "node2" not in gs("cluster-info").stdout


def test_a_project_has_its_namespace_and_a_job_stays_where_it_started(drive, cluster, namespace):
    gs = drive(namespace="kube-public", project_namespaces={"vision": namespace}, image=None)
    gs("project", "create", "vision", "--gpu-quota", "1")
    gs.shell("job", "sleep 1000", "--project", "vision", "--image", BUSYBOX)
    gs.reach("job", "Running")
    assert gs.pod("job")["metadata"]["namespace"] == namespace
    gs.stop_server()
    assert "--kubeconfig" in gs("list", status=1).stderr
    assert "folder of a server on Kubernetes" in gs("server", "run", status=2).stderr
    (gs.home / "settings.json").write_text("namespace: kube-public")
    gs.start_server()
    assert gs("exec", "job", "--", "echo", "alive").stdout == "alive\n"
    gs("cancel", "job")
    gs.await_nothing_left()


def test_doctor_names_what_is_missing(drive, cluster, namespace):
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "pods", "services"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]},
        {"apiGroups": ["coordination.k8s.io", "node.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
    cluster.create(role | {"metadata": {"name": namespace}})
    cluster.kubectl(
        "create", "clusterrolebinding", namespace, "--clusterrole", namespace, "--user", namespace
    )
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
    kubeconfig = cluster.kubeconfig_with_certificate(namespace, "nobody")
    gs = drive(kubeconfig=kubeconfig, runtime_class="absent")
    bare = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "bare", "labels": {"nvidia.com/gpu.present": "true"}},
    }
    unlabelled = bare | {
        "metadata": {"name": "unlabelled"},
        "status": {"capacity": {"nvidia.com/gpu": "1"}},
    }
    cluster.create(bare, unlabelled)
    try:
        eventually(lambda: len(gs.json("cluster-info")["nodes"]) == 4)
        checks = checks_of(gs)
    finally:
        cluster.kubectl("delete", "node", "bare", "unlabelled")
    for name, status, words in [
        ("Permissions", "failed", f"get pods/log in {namespace}"),
        ("Runtime class", "failed", "no RuntimeClass absent"),
        ("Warden pods", "warning", "hostPID"),
        ("Device plugin", "failed", "of bare as"),
        ("GPU labels", "warning", "of unlabelled are only given whole"),
        ("Nodes", "warning", "2 of 4 not ready"),
        ("Pipelines", "warning", "--listen"),
    ]:
        assert checks[name][0] == status and words in checks[name][1], checks


@pytest.mark.slow
def test_without_wardens_a_fraction_is_still_capped(gs, cluster, namespace):
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
    job = gs.cuda_job("part", "--gpu", "2Gi", "--memory", "256Mi")
    assert job.use()["total"] == 2 << 30
    assert gs.show("part")["gpus"][0]["used_mib"] is None
    assert (
        "no wardens" in gs("submit", "x", *SMALL, "--auto-size", "--dry-run", "--", "true").stderr
    )
