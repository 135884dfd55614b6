"""The OpenAPI document, and Schemathesis against a server on which nothing can run."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest
from openapi_spec_validator import validate

from support import ROOT
from support.openapi import Document
from support.receiver import Receiver
from support.sealed import sealed_server

# Seconds for the long run, which also follows links from one answer to the next request.
LONG_RUN_S = int(os.environ.get("GPUSLICE_FUZZ_SECONDS", "0"))
SEED = os.environ.get("GPUSLICE_FUZZ_SEED", "1")

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "documented_names_are_known",
]


def test_the_document_is_valid_and_its_examples_are_accepted(gs):
    gs("list")
    document = Document(gs)
    validate(document.json)
    assert json.loads(gs.request("GET", "/openapi.json").body) == document.json
    for name, path in [
        ("NewWorkload", "workloads"),
        ("ProjectChange", "projects"),
        ("TargetChange", "/v1/customization/targets"),
        ("ConfigChange", "/v1/customization/configs"),
    ]:
        (example,) = document.json["components"]["schemas"][name]["examples"]
        document.check(example, name)
        assert gs.request("POST", f"{path}?dry_run=true", example).status == 200


def test_the_fields_of_a_workload_come_with_their_flags_and_ranges(gs):
    gs("list")
    schemas = Document(gs).json["components"]["schemas"]
    priority = schemas["NewWorkload"]["properties"]["priority"]
    assert (priority["maximum"], "`--priority`" in priority["description"]) == (100, True)
    assert (
        "shell" in schemas["NewWorkload"]["properties"].keys() - schemas["Workload"]["properties"]
    )
    assert "timeout_ms" not in schemas["WorkloadChange"]["properties"]


def prepare(admin):
    admin("run", "done", "--gpu", "0.25", "--", "/bin/echo", "hello")
    admin("project", "create", "vision")
    target = {"name": "llama", "num_parameters": 1000, "precision": "bf16"}
    option = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1}
    config = {"name": "llama", "target": target, "training_options": [option], "command": ["true"]}
    assert admin.request("POST", "/v1/customization/configs", config).status == 201


@pytest.fixture
def sealed():
    with sealed_server("A100:2,H100:1:mig,cpu=64,memory=512Gi", prepare) as admin:
        yield admin


def test_a_sealed_server_runs_nothing_and_calls_nobody(sealed):
    marker = sealed.folder / "ran"
    sealed.submit("job", command=["/usr/bin/touch", marker])
    assert "Permission denied" in sealed.reach("job", "Failed")["message"]
    assert not marker.exists()
    with contextlib.closing(Receiver()) as receiver:
        sealed.request("PATCH", "settings", {"alert_webhook": receiver.url})
        assert not json.loads(sealed.request("POST", "webhook/test").body)["delivered"]
        assert receiver.requests == []
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


def run_schemathesis(admin, folder, *options):
    document = Document(admin).closed
    del document["components"]["schemas"]["SettingsChange"]["properties"]["alert_webhook"]
    (folder / "api.json").write_text(json.dumps(document))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "api.json", "--url", admin.url]
    command += ["--header", f"Authorization: Bearer {admin.token}", "--checks", ",".join(CHECKS)]
    command += ["--seed", SEED, "--generation-database", "none", "--suppress-health-check", "all"]
    command += ["--generation-with-security-parameters", "false", "--request-timeout", "60"]
    # A backup is made by another process, which a sealed server cannot start.
    command += ["--exclude-operation-id", "stopServer", "--exclude-operation-id", "backUpServer"]
    env = {"GPUSLICE_URL": admin.url, "GPUSLICE_TOKEN": admin.token}
    env |= {"SCHEMATHESIS_HOOKS": str(ROOT / "tests/support/fuzz_hooks.py"), "COLUMNS": "120"}
    result = subprocess.run(
        [*command, *options], cwd=folder, env=env, capture_output=True, text=True
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    workloads = json.loads(admin.request("GET", "workloads?after=1&limit=5000").body)
    assert workloads and all(a["started_at"] is None for w in workloads for a in w["attempts"])


@pytest.mark.timeout(300 + 2 * LONG_RUN_S)
def test_schemathesis_finds_nothing(sealed, tmp_path):
    brief = "--phases=examples,fuzzing", "--max-examples=10", "--no-shrink"
    run_schemathesis(sealed, tmp_path, *([f"--max-time={LONG_RUN_S}"] if LONG_RUN_S else brief))
