"""Each form of command in Run:ai's tutorial on GPU fractions, with only the program's name changed.

One small image stands under all the names that the tutorial uses."""

import shlex
from pathlib import Path

import pytest

from support import GIB, eventually
from support.images import IMAGE, bridge_address, page

pytest_plugins = ["support.engines"]

NAMES = [
    "pytorch/pytorch:latest",
    "jupyter/tensorflow-notebook",
    "huggingface/transformers-pytorch-gpu",
    "tensorflow/serving:latest-gpu",
]

SERVE = """echo $GPU_FRACTION > /tmp/index.html
echo fraction $GPU_FRACTION
exec httpd -f -h /tmp -p ${GPUSLICE_PORT:-8000}
"""

PYTHON = '#!/bin/sh\necho "$@" > /workspace/models/arguments\n'

WORKLOAD = """apiVersion: run.ai/v1
kind: Workload
metadata:
  name: elastic-training
spec:
  resources:
    gpu: {type: portion, request: 0.25, limit: 1.0, scaling: elastic}
    cpu: {request: 2, limit: 8}
    memory: {request: 4Gi, limit: 16Gi}
"""


@pytest.fixture
def runai(podman, gs):
    changes = ['CMD ["/bin/sh", "/etc/serve"]', "ENV PATH=/bin:/etc"]
    podman.add_image(IMAGE, *changes, serve=SERVE, python=PYTHON)
    podman("tag", IMAGE, *(f"docker.io/{name}" for name in NAMES))
    return lambda line: gs(*shlex.split(line))


def portion(request, cpu, memory):
    return (
        f"--gpu-request-type portion --gpu-portion-request {request} "
        f"--cpu-request {cpu} --memory-request {memory}"
    )


def running(gs, name):
    gs.await_log(name, "fraction")
    return gs.reach(name, "Running")


def test_a_quarter_of_a_gpu_and_then_a_half(runai, gs):
    runai(f'submit "fractional-training" --image {NAMES[0]} {portion(0.25, 2, "4Gi")}')
    job = running(gs, "fractional-training")
    assert job["gpus"][0]["limit_mib"] == 10110
    assert job["resources"]["cpu"]["request_millis"] == 2000
    assert job["resources"]["memory"]["request_bytes"] == 4 * GIB
    runai("update fractional-training --gpu-portion-request 0.5")
    assert gs.reach("fractional-training", "Running", attempt=1)["gpus"][0]["limit_mib"] == 20221


def test_a_notebook_and_an_inference_service(runai, gs):
    runai(
        f'submit "jupyter-dev" --image {NAMES[1]} {portion(0.1, 1, "2Gi")} '
        "--port 8888:8888 --interactive"
    )
    runai(
        f'submit "inference-api" --image {NAMES[3]} {portion(0.25, 2, "4Gi")} '
        "--port 8501:8501 --service-type LoadBalancer"
    )
    assert running(gs, "jupyter-dev")["type"] == "workspace"
    assert running(gs, "inference-api")["type"] == "inference"
    assert ":8888" in runai("describe jupyter-dev").stdout
    bridge = bridge_address()
    assert eventually(lambda: page("127.0.0.1:8888")) == b"0.1\n"
    assert eventually(lambda: page(f"{bridge}:8501")) == b"0.25\n"
    assert page(f"{bridge}:8888") is None


def test_fine_tuning_with_a_volume_and_a_command(runai):
    Path("/data/models").mkdir(parents=True)
    runai(
        f'submit "bert-fine-tune" --image {NAMES[2]} {portion(0.5, 4, "8Gi")} '
        '--volume /data/models:/workspace/models --command "python fine_tune.py --batch_size 16"'
    )
    runai("wait bert-fine-tune")
    assert Path("/data/models/arguments").read_text() == "fine_tune.py --batch_size 16\n"


def test_dynamic_fractions_from_flags_and_from_a_file(runai, gs, tmp_path):
    runai(
        f'submit "dynamic-training" --image {NAMES[0]} {portion(0.25, 2, "4Gi")} '
        "--gpu-portion-limit 0.75"
    )
    (tmp_path / "workload-config.yaml").write_text(WORKLOAD)
    runai(f"apply -f {tmp_path}/workload-config.yaml --image {NAMES[0]}")
    for name, limit_mib in ("dynamic-training", 30332), ("elastic-training", 40443):
        gpu = running(gs, name)["gpus"][0]
        assert (gpu["request_mib"], gpu["limit_mib"]) == (10110, limit_mib)


def test_a_whole_gpu_with_the_projects_image(runai, gs):
    runai(f"project update default --default-image {NAMES[0]}")
    runai('submit "large" --gpu-request 1')
    assert gs.await_log("large", "fraction") == "fraction 1.0\n"


def test_monitoring(runai, gs):
    runai(f"project update default --default-image {NAMES[0]}")
    runai(
        'submit "monitored-workload" --gpu-portion-request 0.5 '
        "--alert-on-gpu-utilization-low 50 --alert-on-memory-usage-high 90"
    )
    running(gs, "monitored-workload")
    assert "GPU Utilization" in runai("describe monitored-workload").stdout
    assert "monitored-workload" in runai("list --show-resources").stdout
    assert "monitored-workload" in runai("cluster-info --show-gpu-allocation").stdout
