"""What a project gives each job by default, and the most that it allows one."""

import json

from support import GIB, MIB


def dry(gs, *flags):
    return gs.submit("job", "--dry-run", *flags)["resources"]


def refusal(gs, *flags):
    return gs("submit", "job", *flags, "--", "true", status=2).stderr


def rule(gs, *flags):
    return gs.json("project", "update", "default", *flags)


def test_defaults_fill_in_only_what_is_not_stated(gs):
    rule(gs, "--default-gpu", "A100:0.25", "--default-cpu", "3", "--default-memory", "2Gi")
    rule(gs, "--default-disk", "64Mi")
    gs.kill_server()
    given = dry(gs)
    assert (given["gpu"]["model"], given["gpu"]["portion_request"]) == ("A100", 0.25)
    assert given["cpu"] == {"request_millis": 3000, "limit_millis": None}
    assert (given["memory"]["request_bytes"], given["disk"]["size_bytes"]) == (2 * GIB, 64 * MIB)

    own = dry(gs, "--gpu", "8Gi", "--cpu-limit", "1")
    assert (own["gpu"]["model"], own["gpu"]["memory_request_bytes"]) == (None, 8 * GIB)
    assert (own["cpu"]["request_millis"], own["memory"]["request_bytes"]) == (1000, 2 * GIB)
    assert dry(gs, "--gpu", "0")["gpu"]["count"] == 0

    shown = gs("describe", "project", "default").stdout
    assert "--gpu A100:0.25 --cpu 3 --memory 2Gi --disk 64Mi" in shown
    assert rule(gs, "--default-gpu", "none")["default_gpu"] is None
    assert dry(gs)["gpu"]["count"] == 0


def test_flags_beside_a_file_leave_its_default_gpu(gs):
    rule(gs, "--default-gpu", "0.5")
    file = "name: job\ncommand: [sleep, '1']\n"
    (job,) = gs.json("apply", "-f", "-", "--cpu", "2", "--dry-run", input=file)
    assert job["resources"]["gpu"]["portion_request"] == 0.5


def test_maxima_hold_for_requests_and_limits(gs):
    rule(gs, "--max-gpu", "0.5", "--max-cpu", "4", "--max-memory", "8Gi", "--max-disk", "64Mi")
    rule(gs, "--max-nodes", "1")
    for flags, advice in [
        ("--gpu 1", "--gpu 0.5"),
        ("--gpu 30Gi", "--gpu 0.5"),
        ("--gpu 0.25 --gpu-portion-limit 0.75", "--gpu 0.5"),
        ("--gpu 8Gi --gpu-memory-limit 30Gi", "--gpu 0.5"),
        ("--cpu 4001m", "--cpu 4"),
        ("--cpu-limit 5", "--cpu 4"),
        ("--memory 9Gi", "--memory 8Gi"),
        ("--memory-limit 9Gi", "--memory 8Gi"),
        ("--disk 65Mi", "--disk 64Mi"),
        ("--nodes 2", "--nodes 1"),
    ]:
        message = refusal(gs, *flags.split())
        assert "in the project default" in message and f"Try {advice}" in message, flags
    assert dry(gs, "--gpu", "0.5", "--cpu", "4", "--memory", "8Gi", "--disk", "64Mi")
    assert gs.json("list", "--all") == []

    answer = gs.request("POST", "workloads", {"command": ["true"], "resources": {"gpu": 1}})
    assert (answer.status, json.loads(answer.body)["field"]) == (422, "resources.gpu")


def test_several_cards_count_together(machine):
    gs = machine("A100:4,cpu=16,memory=64Gi")
    rule(gs, "--max-gpu", "2.5")
    assert "Try --gpu 2," in refusal(gs, "--gpu", "3")
    assert "--max-gpu" in refusal(gs, "--gpu-devices-request", "4", "--gpu-portion-request", "0.7")
    assert dry(gs, "--gpu-devices-request", "4", "--gpu-portion-request", "0.6")


def test_a_mig_profile_counts_as_its_share(machine):
    gs = machine("H100:1:mig,cpu=16,memory=64Gi")
    rule(gs, "--max-gpu", "0.25")
    assert "--max-gpu is 0.25" in refusal(gs, "--gpu", "3g.40gb")
    assert dry(gs, "--gpu", "1g.10gb")["gpu"]["mig_profile"] == "1g.10gb"


def test_a_maximum_is_the_limit_of_a_job_that_states_none(gs):
    rule(gs, "--max-cpu", "2", "--max-memory", "64Mi")
    given = dry(gs, "--gpu", "1")
    assert given["cpu"] == {"request_millis": 2000, "limit_millis": 2000}
    assert given["memory"] == {"request_bytes": 64 * MIB, "limit_bytes": 64 * MIB}


def test_an_update_is_held_to_them_and_accepted_jobs_keep_what_they_have(gs):
    gs.submit("job", "--gpu", "0.75", "--cpu", "1")
    rule(gs, "--max-gpu", "0.5", "--max-cpu", "4")
    gs.reach("job", "Running")
    gs("update", "job", "--cpu", "2")
    assert "--max-cpu is 4" in gs("update", "job", "--cpu", "5", status=2).stderr
    assert "--max-gpu is 0.5" in gs("update", "job", "--gpu", "0.8", status=2).stderr
    kept = gs.show("job")["resources"]
    assert (kept["gpu"]["portion_request"], kept["cpu"]["request_millis"]) == (0.75, 2000)


def test_rules_that_make_no_sense_are_refused(gs):
    before = rule(gs, "--max-gpu", "0.5", "--max-memory", "1Gi")
    for flags, words in [
        ("--default-gpu 1", "above --max-gpu 0.5"),
        ("--default-memory 2Gi", "above --max-memory 1Gi"),
        ("--default-gpu 1.5", "--default-gpu 1.5: a fraction"),
        ("--max-cpu 0", "would allow nothing"),
        ("--max-nodes 0", "from 1 to 4096"),
        ("--max-memory lots", "max_memory: "),
    ]:
        assert words in gs("project", "update", "default", *flags.split(), status=2).stderr
    assert gs.request("PATCH", "projects/default", {"configs_only": "maybe"}).status == 400
    assert gs.request("PATCH", "projects/default", {"default_gpu": ["1"]}).status == 400
    del before["warnings"], before["exposed"]
    assert (
        json.loads(gs.request("PATCH", "projects/default", before).body).items() >= before.items()
    )
