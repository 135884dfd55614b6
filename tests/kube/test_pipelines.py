"""Pipelines whose tasks are pods, and call the server over TLS."""

import pytest

from support.cluster import CONTROL_ADDRESS
from support.remote import make_certificate

PIPELINE = """
import gpuslice as flyte

def environment(name, **more):
    resources = flyte.Resources(cpu=(0.01, 1), memory="256Mi", **more)
    return flyte.TaskEnvironment(name, resources=resources)

plain, part = environment("plain"), environment("part", gpu=0.25)
greedy = environment("greedy", gpu=2)

@part.task
def scale(x: int) -> float:
    return x * flyte.fraction()

@plain.task
def total(n: int) -> float:
    return sum(flyte.map(scale, range(1, n + 1)))

@greedy.task
def both() -> None:
    pass

@greedy.task
def hoard() -> None:
    both()
"""


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "flow.py").write_text(PIPELINE)
    return tmp_path / "code" / "flow.py"


def test_a_pipeline_runs_unchanged_and_a_deadlock_is_explained(drive, pipeline, tmp_path):
    certificate, key = make_certificate(tmp_path, hosts=f"IP:{CONTROL_ADDRESS}")
    flags = ["--listen", f"{CONTROL_ADDRESS}:0", "--tls-cert", certificate, "--tls-key", key]
    one_node = {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node2"}}}
    gs = drive(*flags, server_ca_file=str(certificate), pod_template=one_node)
    assert [node["name"] for node in gs.json("cluster-info")["nodes"]] == ["node2"]
    assert gs("run", pipeline, "total", "--n", "2").stdout == "0.75\n"
    stuck = gs("run", pipeline, "hoard", status=1)
    assert "whose pod cannot give its GPUs back" in stuck.stderr


def test_a_task_is_refused_where_it_could_not_call_the_server(gs, pipeline):
    assert "--listen" in gs("run", pipeline, "total", "--n", "2", status=125).stderr
