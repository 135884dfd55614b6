"""Users ask for configs, and admins answer."""

import json

import pytest

from support import GIB


@pytest.fixture
def ann(served):
    return served.user("ann")


@pytest.fixture
def boss(served):
    return served.user("boss", "--admin")


def ask(user, name, *flags, **options):
    return user("config", "request", name, "--gpu", "0.5", *flags, **options)


def states(user, *flags):
    return {each["name"]: each["state"] for each in user.json("config", "requests", *flags)}


def test_an_approved_request_becomes_a_config(ann, boss):
    boss("project", "update", "default", "--configs-only")
    assert "request 1" in ask(ann, "wide", "--memory", "32Gi", "--reason", "batches of 64").stdout
    job = "submit", "job", "--config", "wide", "--dry-run", "--", "true"
    assert "there is no config" in ann(*job, status=2).stderr
    assert "only an admin" in ann("config", "approve", "wide", status=2).stderr
    assert "only an admin" in ann("config", "decline", "wide", status=2).stderr
    listed = boss("config", "requests").stdout
    assert "--gpu 0.5 --memory-request 32Gi" in listed and "batches of 64" in listed

    boss("config", "approve", "1", "--memory", "24Gi", "-m", "all we can spare")

    given = ann.json(*job)["resources"]
    assert (given["gpu"]["portion_request"], given["memory"]["request_bytes"]) == (0.5, 24 * GIB)
    assert "boss: all we can spare" in ann("config", "requests").stdout
    assert "Approved already, by boss" in boss("config", "decline", "1", status=2).stderr
    late, made, approved = boss.json("audit", "--action", "config*")
    assert (late["action"], late["outcome"]) == ("config-request.decline", "refused")
    assert (approved["action"], approved["subject"]) == ("config-request.approve", "1")
    assert (made["action"], made["subject"]) == ("config.create", "default/wide")
    assert made["details"]["resources"]["memory"] == {"request_bytes": 24 * GIB}


def test_declining_and_withdrawing_and_who_sees_what(served, ann, boss):
    ben = served.user("ben")
    ask(ann, "one")
    ask(ben, "two", "--image", "python:3.12", "--reason", "\x1b[2Jplease")
    assert "ann has asked for a config one already" in ask(ben, "one", status=2).stderr
    assert states(ben) == {"two": "Pending"}
    assert "another user's" in ben("config", "requests", "1", status=2).stderr
    assert "no request" in ben("config", "withdraw", "one", status=2).stderr
    assert "You can decline it" in boss("config", "withdraw", "1", status=2).stderr
    listed, shown = boss("config", "requests").stdout, boss("config", "requests", "two").stdout
    assert "+image" in listed and "python:3.12" in shown and "\x1b" not in listed + shown

    boss("config", "decline", "one", "-m", "use small")
    ben("config", "withdraw", "2")
    assert ann.json("config", "requests", "one")["message"] == "use small"
    assert states(boss) == {"one": "Declined", "two": "Withdrawn"}
    assert states(boss, "--pending") == {} and boss.json("config", "list") == []
    assert "request 3" in ask(ann, "one").stdout


def test_a_name_that_was_taken_meanwhile_leaves_the_request_pending(gs):
    ask(gs, "wide")
    gs("config", "create", "wide", "--gpu", "1")
    assert "there is a config wide already" in gs("config", "approve", "wide", status=2).stderr
    assert "fraction" in gs("config", "approve", "wide", "--gpu", "1.5", status=2).stderr
    assert states(gs) == {"wide": "Pending"}
    gs("config", "approve", "wide", "--name", "lab/half")
    gs.kill_server()
    assert states(gs) == {"lab/half": "Approved"}
    job = gs.submit("job", "--dry-run", "--config", "half")
    assert job["resources"]["gpu"]["portion_request"] == 0.5


def test_a_request_is_checked_as_a_config_is(gs):
    gs("config", "create", "small", "--gpu", "0.25")
    assert "Use it, or choose another name" in ask(gs, "small", status=2).stderr
    assert "say what the config is to have" in gs("config", "request", "x", status=2).stderr
    assert "there is no target" in ask(gs, "x", "--target", "llama", status=2).stderr
    good = {"name": "x", "resources": {"gpu": 1}}
    for body, words in [
        ([], "a JSON object"),
        ({}, "a config with a name"),
        ({"config": "small"}, "expected an object"),
        ({"config": good | {"resorces": {}}}, "resources"),
        ({"config": good | {"description": "x" * 40000}}, "at most 32 KiB"),
        ({"config": good, "reason": "x" * 2001}, "at most 2000 bytes"),
        ({"config": good, "state": "Approved"}, "unknown field"),
    ]:
        answer = gs.request("POST", "config-requests", body)
        assert answer.status == 400 and words in json.loads(answer.body)["detail"], body
    assert states(gs) == {}
    assert "cannot run here" in gs("config", "request", "big", "--gpu", "H100:8").stderr


def test_pending_requests_are_limited_and_old_ones_forgotten(gs):
    def post(name):
        return gs.request("POST", "config-requests", {"config": {"name": name}})

    gs("server", "start")
    assert [post(f"c{i}").status for i in range(21)] == [201] * 20 + [409]
    gs.request("POST", "config-requests/20/withdraw")
    for _ in range(1000):
        assert post("again").status == 201
        gs.request("POST", "config-requests/again/withdraw")
    post("last")
    gs.kill_server()
    ids = [each["id"] for each in gs.json("config", "requests")]
    assert ids == [*range(1, 20), *range(21, 1022)]
