"""The log of what admins do."""

import json

import pytest


def actions(gs, *flags):
    entries = reversed(gs.json("audit", *flags))
    return [(entry["action"], entry["subject"], entry["outcome"]) for entry in entries]


def test_changes_are_logged_and_outlive_a_kill(gs):
    node = gs.json("node", "list")[0]["name"]
    gs("project", "create", "vision", "--gpu-quota", "0.5")
    gs("project", "update", "vision", "--weight", "2")
    gs("project", "update", "vision", "--weight", "heavy", status=2)
    gs("node", "label", node, "disk=nvme")
    gs("server", "set", "loan-grace", "5s")
    gs("project", "delete", "vision")
    gs.kill_server()
    gs("server", "stop", status=None)
    assert actions(gs) == [
        ("project.create", "vision", "done"),
        ("project.update", "vision", "done"),
        ("project.update", "vision", "refused"),
        ("node.update", node, "done"),
        ("settings.update", None, "done"),
        ("project.delete", "vision", "done"),
    ]
    assert gs.json("audit")[-2]["details"] == {"weight": "2"}
    assert "gpu_quota=0.5" in gs("audit").stdout


def test_every_kind_of_admins_action_is_logged(gs):
    gs("target", "create", "llama", "--params", "1B", "--precision", "bf16", "--model-path", "/m")
    gs("target", "update", "llama", "--disable")
    gs("config", "create", "small", "--gpu", "0.25")
    gs("config", "update", "small", "--cpu", "2")
    gs("apply", "-f", "-", input="kind: Config\nname: small\nresources: {gpu: 0.5}\n")
    gs("apply", "-f", "-", input="kind: Config\nname: smaller\nresources: {gpu: 0.1}\n")
    gs("project", "update", "default", "--configs-only")
    gs("config", "request", "wide", "--gpu", "1")
    gs("config", "decline", "wide")
    gs("config", "delete", "small")
    gs("target", "delete", "llama")
    gs("node", "exclude", "0")
    gs("node", "taint", gs.json("node", "list")[0]["name"], "team:NoSchedule")
    gs("webhook", "test", status=None)
    gs("server", "stop")
    assert [action for action, _, _ in actions(gs)] == [
        *("target.create", "target.update", "config.create", "config.update", "config.update"),
        "config.create",
        *("project.update", "config-request.create", "config-request.decline", "config.delete"),
        *("target.delete", "settings.update", "node.update", "webhook.test", "server.stop"),
    ]
    assert all("small" in subject for _, subject, _ in actions(gs, "--action", "config.*"))


def test_looking_trying_and_own_work_are_not_logged(gs):
    gs.submit("mine")
    gs("logs", "mine")
    gs("delete", "mine")
    gs("project", "list")
    assert gs.request("POST", "projects?dry_run=true", {"name": "trial"}).status == 200
    assert gs("audit").stdout == "The audit log has no entries.\n"


def test_acting_on_and_entering_anothers_workload(served):
    ann, boss = served.user("ann"), served.user("boss", "--admin")
    job = ann.submit("bert")["id"]
    ann.reach("bert", "Running")
    ann("exec", "bert", "--", "true")
    ann("project", "create", "hers", status=2)
    assert "only an admin" in ann("audit", status=2).stderr
    boss("exec", "ann/bert", "-e", "KEY=hunter2", "--", "echo", "hunter2")
    boss("logs", "ann/bert")
    boss("update", "ann/bert", "--priority", "10")
    boss("delete", "ann/bert")
    entries = boss.json("audit", "--user", "boss")
    assert [entry["action"].removeprefix("workload.") for entry in reversed(entries)] == [
        *("exec", "logs", "update", "cancel", "delete")
    ]
    assert {(e["subject"], e["workload_id"], e["token_id"]) for e in entries} == {
        ("ann/bert", job, boss.token[4:12])
    }
    assert "hunter2" not in json.dumps(entries)
    assert boss.json("audit", "--user", "ann") == []


def test_no_secret_is_kept(gs):
    token = gs("token", "create", "--note", "laptop").stdout.strip()
    gs("token", "create", "--note", f"replaces {token}")
    gs.request("DELETE", f"tokens/{token}")
    gs("token", "delete", token)
    gs("server", "set", "alert-webhook", "http://127.0.0.1:1/hunter2")
    assert gs.request("PATCH", "settings", {"alert_wbhk": "http://127.0.0.1/hunter2"}).status == 400
    log = gs("audit", "-o", "json").stdout
    assert token[12:] not in log and "hunter2" not in log
    assert ("token.create", token[4:12], "done") in actions(gs)
    assert actions(gs, "--action", "token.delete")[-1] == ("token.delete", token[4:12], "done")


def test_filters_and_pages(gs):
    for name in "abc":
        gs("project", "create", name)
    gs("project", "delete", "b")
    assert [subject for _, subject, _ in actions(gs, "-n", "2")] == ["c", "b"]
    assert len(actions(gs, "--action", "project", "--since", "1h")) == 4
    assert len(actions(gs, "--action", "*.delete")) == 1
    assert actions(gs, "--until", "1h") == []
    assert [e["id"] for e in json.loads(gs.request("GET", "audit?before=3").body)] == [2, 1]


@pytest.mark.parametrize(
    ("flag", "value"), [("--since", "lately"), ("--limit", "0"), ("--limit", "many")]
)
def test_bad_flags_are_named(gs, flag, value):
    assert f"{flag} {value}: expected" in gs("audit", flag, value, status=2).stderr
