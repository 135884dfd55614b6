"""What the chart makes of its values, and which it refuses. No cluster is needed."""

import json
import re
import subprocess

import pytest
import yaml

from support import ROOT, need
from support.cluster import TOOLS
from support.release import CHART, merged


def helm(*arguments, **values):
    need((TOOLS / "helm").exists(), "helm, from scripts/fetch-test-deps")
    values = merged({"image": {"repository": "registry.example.org:5000/gpuslice"}}, values)
    command = [TOOLS / "helm", *arguments, CHART, "--namespace=gpus", "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def test_it_passes_helms_lint_and_has_the_programs_version():
    assert helm("lint", "--strict").returncode == 0
    version = re.search(r"project\(gpuslice VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version[1]


def test_every_value_is_in_the_manual():
    manual = (ROOT / "docs" / "helm.md").read_text()
    for group, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        for key in value if isinstance(value, dict) and value else [None]:
            assert f"`{group}.{key}`" in manual or f"`{key or group}`" in manual, (group, key)


def test_values_become_settings_that_the_server_takes(machine, tmp_path):
    team = {"key": "team", "operator": "Exists"}
    pool = {"name": "h100", "labels": {"pool": "h100"}, "max_nodes": 4, "gpu": "H100:8"}
    pool |= {"cpu": 96, "memory": 1_000_000_000_000}
    jobs = {
        "podTemplate": {"spec": {"nodeSelector": {"zone": "a"}, "tolerations": [{"key": "spot"}]}},
        "nodeSelector": {"gpus": "true"},
        "tolerations": [team],
        "autoscaledPools": [pool],
        "projectNamespaces": {"vision": "2026"},
        "nodePatience": "5m",
    }
    image = {"digest": f"sha256:{'0' * 64}", "pullSecrets": ["registry"]}
    done = helm(
        "template", "gpuslice", jobs=jobs, image=image, tls={"existingSecret": "own", "caKey": ""}
    )
    objects = [each for each in yaml.safe_load_all(done.stdout) if each]
    assert "2026" in [each["metadata"]["name"] for each in objects if each["kind"] == "Namespace"]
    (text,) = (each["data"]["settings.json"] for each in objects if each["kind"] == "ConfigMap")
    settings = json.loads(text)
    assert settings["image"] == f"registry.example.org:5000/gpuslice@{image['digest']}"
    assert settings["autoscaled_pools"] == [pool]
    assert settings["pod_template"]["spec"] == {
        "nodeSelector": {"zone": "a", "gpus": "true"},
        "tolerations": [{"key": "spot"}, team],
        "imagePullSecrets": [{"name": "registry"}],
    }
    # It reads them before it looks for the cluster.
    (tmp_path / "settings.json").write_text(text)
    flags = ["--in-cluster", "--cluster-settings", tmp_path / "settings.json"]
    outside = {"KUBERNETES_SERVICE_HOST": None}
    assert "only in a pod" in machine(None)("server", "run", *flags, env=outside, status=2).stderr


@pytest.mark.parametrize(
    "values, words",
    [
        ({"image": {"repository": ""}}, "--set image.repository="),
        ({"image": {"repository": "example.org/gpuslice:1"}}, "/image/repository"),
        ({"jobs": {"nodeSelectors": {}}}, "nodeSelectors"),
        ({"jobs": {"namespace": "gpus"}}, "could mount the server's TLS key"),
        ({"jobs": {"projectNamespaces": {"a": "gpus"}}}, "could mount the server's TLS key"),
        ({"jobs": {"namespace": "gpuslice-helpers"}}, "allows privileged pods"),
        ({"helpers": {"namespace": "gpus"}}, "an uninstall deletes it"),
        ({"jobs": {"hostPaths": ["/data"], "podSecurity": "restricted"}}, "jobs.hostPaths needs"),
        ({"tls": {"hosts": ["gpus.example.org:443"]}}, "/tls/hosts/0"),
        ({"configs": {"small": "0.25"}}, "/configs/small"),
    ],
)
def test_a_bad_value_is_named(values, words):
    done = helm("template", "gpuslice", **values)
    assert done.returncode != 0
    assert words in done.stderr
