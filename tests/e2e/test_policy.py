"""Configs as presets, and projects that take nothing else."""

import json
import re
import sys

import pytest

from support import GIB
from support.configs import SMALL, add_config, change_config
from support.server import until

OFFER = "The configs on offer are: small, large."


@pytest.fixture
def offered(gs):
    gs("server", "start")
    add_config(gs, "small", resources=SMALL)
    add_config(gs, "large", resources={"gpu": 0.75, "cpu": 4, "memory": "16Gi"})
    add_config(gs, "beyond", resources={"gpu": "H100:8"})
    return gs


@pytest.fixture
def strict(offered):
    offered("project", "update", "default", "--configs-only")
    return offered


def shape(workload):
    given = workload["resources"]
    return (
        given["gpu"]["portion_request"],
        given["cpu"]["request_millis"] / 1000,
        given["memory"]["request_bytes"] / GIB,
    )


def dry(gs, *flags, **options):
    return gs.submit("job", "--dry-run", *flags, **options)


def refusal(gs, *flags):
    return gs("submit", "job", *flags, "--", "true", status=2).stderr


def test_a_config_is_a_preset_that_the_job_is_held_to(offered):
    job = offered.cuda_job("job", "--config", "small")
    job.use()
    assert job.alloc(15 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    assert shape(offered.show("job")) == (0.25, 2, 8)
    assert re.search(r"Config: +small\n", offered("describe", "job").stdout)


def test_elsewhere_stated_values_go_over_the_config_and_defaults_under_it(offered):
    gs = offered
    assert shape(dry(gs, "--config", "small", "--cpu", "3")) == (0.25, 3, 8)
    assert shape(dry(gs, "--config", "small", "--gpu", "1")) == (1, 2, 8)
    file = "name: job\nconfig: small\ncommand: [sleep, '1']\n"
    assert shape(*gs.json("apply", "-f", "-", "--memory", "1Gi", input=file)) == (0.25, 2, 1)
    gs("cancel", "job")
    assert "with the config small: --cpu-limit 1" in refusal(gs, "--config=small", "--cpu-limit=1")

    add_config(gs, "no-gpu", resources={"cpu": 6})
    gs("project", "update", "default", "--default-gpu", "1", "--default-memory", "3Gi")
    assert shape(dry(gs, "--config", "no-gpu")) == (None, 6, 3)
    gs("project", "update", "default", "--default-gpu", "none", "--max-gpu", "0.5")
    assert "--max-gpu is 0.5" in refusal(gs, "--config", "large")


def test_a_config_that_is_missing_or_cannot_run(offered):
    message = refusal(offered, "--config", "smal")
    assert "Did you mean small?" in message and OFFER in message
    assert "the config beyond: --gpu H100:8 can never run" in refusal(offered, "--config", "beyond")
    assert "needs --config" in refusal(offered, "--config-option", "lora")
    answer = offered.request("POST", "workloads", {"command": ["true"], "config": ""})
    assert (answer.status, json.loads(answer.body)["field"]) == (400, "config")


def test_training_options_and_what_a_config_runs(gs):
    gs("server", "start")
    options = [
        {"training_type": "sft", "finetuning_type": "lora", "resources": {"gpu": 0.5}},
        {"training_type": "dpo", "finetuning_type": "all_weights", "num_gpus": 1},
    ]
    trainer = {"command": "echo $A $B", "env": {"A": "config", "B": "config"}}
    add_config(gs, "llama", namespace="meta", training_options=options, **trainer)
    assert "Name one of sft/lora, dpo/all_weights" in refusal(gs, "--config", "llama")
    assert "It has sft/lora, dpo" in refusal(gs, "--config", "llama", "--config-option", "grpo")
    for typed, portion in ("sft/lora", 0.5), ("lora", 0.5), ("dpo", 1):
        job = dry(gs, "--config", "llama", "--config-option", typed)
        assert (job["config"], shape(job)[0]) == ("meta/llama", portion)
        assert typed in job["config_option"] and job["command"][0] == "sleep"
    flags = "--config", "meta/llama", "--config-option", "lora", "-e", "B=user"
    assert gs("run", "job", *flags).stdout == "config user\n"


def test_a_default_config(offered):
    gs = offered
    assert OFFER in gs("project", "update", "default", "--default-config", "x", status=2).stderr
    gs("project", "update", "default", "--default-config", "small")
    assert (dry(gs)["config"], dry(gs, "--config", "large")["config"]) == ("small", "large")
    assert shape(dry(gs, "--config", "none")) == (None, 1, 0.25)
    answer = gs.request("DELETE", "/v1/customization/configs/default/small")
    assert answer.status == 409 and b"default config of the project default" in answer.body
    gs("project", "update", "default", "--configs-only")
    assert dry(gs, "--config", "none")["config"] == "small"


def test_accepted_jobs_keep_what_they_got(strict):
    gs = strict
    gs.submit("first", "--config", "large")
    gs.submit("waiting", "--config", "large")
    gs.reach("first", "Running")
    change_config(gs, "large", resources={"gpu": 0.1, "cpu": 1})
    assert shape(dry(gs, "--config", "large")) == (0.1, 1, 16)
    assert gs.request("DELETE", "/v1/customization/configs/default/large").status == 200
    gs.kill_server()
    assert shape(gs.show("first")) == shape(gs.reach("waiting", "Pending")) == (0.75, 4, 16)
    gs("suspend", "first")
    assert shape(gs.reach("waiting", "Running")) == (0.75, 4, 16)
    gs("cancel", "waiting")
    gs("resume", "first")
    assert shape(gs.reach("first", "Running")) == (0.75, 4, 16)


def resource_flags(gs):
    """From the help, so that a new flag is tried too, in each of its spellings."""
    samples = {"AMOUNT": "0.25", "N": "1", "PORTION": "0.25", "SIZE": "8Gi", "CORES": "2"}
    samples |= {"SIZE|auto": "auto", "NAME=COUNT": "rdma/hca=1", "": None, "TYPE": None}
    lines = re.findall(
        r"^  (?:-\w, |    )(--[\w-]+) (\S*).*\n(?: +\(also (.*)\))?",
        gs("update", "--help").stdout,
        re.MULTILINE,
    )
    others = ("--config", "--gpu-view", "--gpu-request-type", "--project", "--priority", "--idle")
    others += ("--alert", "--restart", "--output")
    return [
        [name, *filter(None, [samples[value]])]
        for flag, value, aliases in lines
        if not flag.startswith(others)
        for name in [flag, *aliases.replace(",", "").split()]
    ]


def test_every_flag_is_refused_with_and_without_a_config(strict):
    flags = resource_flags(strict)
    assert ["--cpu-core-limit", "2"] in flags and ["--large-shm"] in flags
    flags += [["--gpu", "0"], ["--gpu", "A100"], ["--nodes", "1"], ["--toleration", "team"]]
    flags += [["--node-selector", "a=b"], ["--auto-size"]]
    flags += [["--gpu", "0.25", "--cpu", "2", "--memory", "8Gi"]]
    for flag in flags:
        for config in [], ["--config", "small"]:
            message = refusal(strict, *config, *flag)
            assert "only from configs, so leave out --" in message and OFFER in message, flag
    assert "leave out --gpu, --cpu-limit." in refusal(strict, "--gpu", "1", "--cpu-limit", "1")
    assert OFFER in strict("run", "--gpu", "1", "--", "true", status=125).stderr
    assert OFFER in refusal(strict, "--gpu", "1", "--dry-run", "--array", "1-3")
    assert strict.json("list", "--all") == []


def test_what_is_no_resource_value_passes(strict):
    assert shape(dry(strict)) == (None, 1, 0.25)
    job = dry(
        strict, "--config", "small", "--gpu-view", "card", "--priority", "1", "--retries", "1"
    )
    assert (shape(job), job["resources"]["gpu"]["view"]) == ((0.25, 2, 8), "card")
    strict("project", "create", "free")
    assert shape(dry(strict, "-p", "free", "--gpu", "0.1"))[0] == 0.1
    assert "from configs only" in strict("describe", "project", "default").stdout
    strict("project", "update", "default", "--no-configs-only")
    assert shape(dry(strict, "--gpu", "0.1"))[0] == 0.1


def test_files_are_refused_at_the_line(strict, tmp_path):
    good = "name: good\nconfig: small\ncommand: [sleep, '1000']\n"
    file = tmp_path / "jobs.yaml"
    for stated in [
        "resources: {gpu: 0.25}",
        "resources: {memory: {limit: 1Gi}}",
        "spec: {resources: {gpu: {request: 0.25, scaling: elastic}}}",
        "nodes: 1",
        "auto_size: true",
    ]:
        file.write_text(f"{good}---\n{good.replace('good', 'bad')}{stated}\n")
        message = strict("apply", "-f", file, status=2).stderr
        assert "jobs.yaml:8:" in message and OFFER in message, stated
    assert OFFER in strict("apply", "-f", "-", "--cpu", "1", input=good, status=2).stderr
    assert strict.json("list", "--all") == []
    assert shape(*strict.json("apply", "-f", "-", input=good)) == (0.25, 2, 8)
    assert "Unchanged" in strict("apply", "-f", "-", input=good).stdout


def test_a_printed_workload_can_be_applied_again_but_not_edited(strict):
    strict.submit("job", "--config", "small")
    strict.submit("plain")
    printed = strict("get", "workload", "-o", "json").stdout
    shown = strict.show("job")
    strict("cancel", "*")
    for old, new in ("0.25", "0.5"), ("2000", "2001"), ('"small"', "null"):
        assert OFFER in strict("apply", "-f", "-", input=printed.replace(old, new), status=2).stderr
    again = strict.json("apply", "-f", "-", input=printed)
    assert [shape(each) for each in again] == [(0.25, 2, 8), (None, 1, 0.25)]
    assert strict.request("POST", "workloads", shown | {"name": "copy"}).status == 201


def test_update_takes_only_another_config(strict):
    gs = strict
    job = gs.cuda_job("job", "--config", "small")
    job.use()
    for flag in [*resource_flags(gs), ["--config", "large", "--cpu", "1"]]:
        assert OFFER in gs("update", "job", *flag, "--restart", status=2).stderr, flag
    assert gs.request("PATCH", "workloads/job", {"resources": {"gpu": 1}}).status == 403
    assert "can never run" in gs("update", "job", "--config", "beyond", status=2).stderr
    assert "keeps the resources" in gs("update", "job", "--config", "none", status=2).stderr
    assert shape(gs.json("update", "job", "--priority", "10")) == (0.25, 2, 8)

    grown = gs.json("update", "job", "--config", "large")
    assert (grown["config"], shape(grown), grown["attempt"]) == ("large", (0.75, 4, 16), 1)
    assert isinstance(job.alloc(15 * GIB), int)


def test_a_config_for_other_nodes_needs_a_restart_and_reaches_an_arrays_members(offered):
    gs = offered
    add_config(gs, "tolerant", resources=SMALL, tolerations=[{"key": "team", "operator": "Exists"}])
    gs.submit("grid", "--config", "large", "--array", "1-2")
    gs.reach("grid[1]", "Running")
    gs("update", "grid", "--config", "small")
    assert [shape(gs.show(f"grid[{i}]"))[0] for i in (1, 2)] == [0.75, 0.25]
    gs("cancel", "grid")
    gs.submit("job", "--config", "small")
    gs.reach("job", "Running")
    assert "Add --restart" in gs("update", "job", "--config", "tolerant", status=2).stderr
    gs("update", "job", "--config", "tolerant", "--restart")
    assert gs.reach("job", "Running", attempt=2)["tolerations"] == ["team"]


def test_raw_http_is_refused_for_users_and_admins(served, strict):
    job = {"command": ["true"], "config": "small"}
    for caller in served.user("ann"), served.user("boss", "--admin"):
        for stated, field in [
            ({"resources": {"gpu": "A100:1"}}, "resources.gpu.count"),
            ({"resources": {"cpu": {"request_millis": 0}}}, "resources.cpu.request_millis"),
            ({"resources": {"shm": {"auto": True}}}, "resources.shm.auto"),
            ({"auto_size": True}, "auto_size"),
            ({"id": 1, "state": "Running", "nodes": 1}, "nodes"),
        ]:
            for body in job | stated, [job, job | stated]:
                answer = caller.request("POST", "workloads", body)
                problem = json.loads(answer.body)
                assert (answer.status, problem["field"]) == (403, field)
                assert OFFER in problem["detail"]
    assert strict.json("list", "--all") == []
    empty = {"resources": {"gpu": None, "cpu": {}}, "auto_size": False, "tolerations": []}
    assert strict.request("POST", "workloads", job | empty).status == 201


def test_auto_size_stops_growing_once_the_project_takes_configs_only(offered, gate):
    fill = f"{sys.executable} -c 'bytearray(b\"x\") * 200_000_000'"
    offered.submit("job", "--auto-size", "--memory-limit", "32Mi", command=until(gate, fill))
    offered("project", "update", "default", "--configs-only")
    gate.touch()
    failed = offered.reach("job", "Failed")
    assert (failed["reason"], failed["attempt"]) == ("OOMKilled", 1)


def test_the_offer_stays_short_and_says_when_there_is_none(gs):
    gs("project", "update", "default", "--configs-only")
    assert "No config is on offer yet" in refusal(gs, "--gpu", "1")
    for i in range(30):
        add_config(gs, f"{'long-' * 8}{i}", resources=SMALL)
    message = refusal(gs, "--gpu", "1")
    assert ", and more." in message and message.endswith("config request --help\n")


def test_the_doctor_tries_the_gpu_in_another_project(strict):
    strict("project", "create", "admins", "--gpu-quota", "1", "--default-config", "large")
    assert "only from configs" in strict("doctor", "--gpu", status=None).stdout
    assert "only from configs" not in strict("doctor", "--gpu", "-p", "admins").stdout


def test_pod_annotations_come_from_the_config_alone(gs):
    gs("list")
    add_config(gs, "meshed", pod_spec={"annotations": {"mesh.example.org/inject": "a=b c"}})
    add_config(gs, "plain")
    shown = gs.submit("job", "--config", "meshed")
    assert shown["pod_annotations"] == ["mesh.example.org/inject=a=b c"]
    again = gs.show("job") | {"name": "again"}
    assert gs.request("POST", "workloads?dry_run=true", again).status == 200
    for change in {"pod_annotations": ["own=1"]}, {"config": None}, {"config": "plain"}:
        assert gs.request("POST", "workloads", again | change).status == 403
    assert gs.request("PATCH", "workloads/job", {"pod_annotations": ["own=1"]}).status == 400
    assert not gs.json("update", "job", "--config", "plain")["pod_annotations"]
    for key in "gpuslice/gpus", "a=b":
        config = {"name": "bad", "pod_spec": {"annotations": {key: "1"}}}
        assert gs.request("POST", "/v1/customization/configs", config).status == 400


@pytest.mark.parametrize("word", ["NaN", "inf", "None"])
def test_what_a_broken_script_prints_is_no_gpu_model(gs, word):
    config = f"kind: Config\nname: broken\nresources: {{gpu: {word}}}\n"
    assert "expected a value such as" in gs("apply", "-f", "-", input=config, status=2).stderr
