"""`export` on one machine prints what a cluster would get."""

import pytest

from support.server import FOREVER


def exported(gs, *flags):
    gs.submit("gate")
    gs.submit("Job.1", "--after", "gate", *flags)
    return gs.json("export", "Job.1")


def affinity_of(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    return required["nodeSelectorTerms"][0]["matchExpressions"]


def test_whole_gpus_are_a_resource_and_their_model_an_affinity(gs):
    selector = "zone notin (a,b),!spot"
    pod, service = exported(
        gs, "--gpu", "A100:1", "--memory", "1500M", "--port", "8080:80", "--node-selector", selector
    )
    (main,) = pod["spec"]["containers"]
    assert main["args"] == FOREVER
    assert main["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert main["resources"]["requests"]["memory"] == "1500000000"
    assert [(each["key"], each["operator"], each.get("values")) for each in affinity_of(pod)] == [
        ("zone", "NotIn", ["a", "b"]),
        ("spot", "DoesNotExist", None),
        ("nvidia.com/gpu.product", "In", ["NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-SXM4-80GB"]),
    ]
    assert service["metadata"]["name"] == "job-1-2"
    assert service["spec"]["ports"] == [{"name": "port-8080", "port": 8080, "targetPort": 80}]


def test_a_fraction_has_a_reservation_and_no_gpu_of_its_own(gs):
    reservation, pod = exported(gs, "--gpu", "0.25")
    assert reservation["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert "limits" not in pod["spec"]["containers"][0]["resources"]
    assert gs("export", "Job.1").stdout.count("\n---\n") == 1


@pytest.mark.parametrize(
    "flags", [["--secret", "keys"], ["--image", "busybox", "-v", "claim:data:/data"]]
)
def test_what_only_a_cluster_has_is_refused_on_one_machine(gs, flags):
    assert "of Kubernetes" in gs("submit", "x", *flags, "--", "true", status=2).stderr
