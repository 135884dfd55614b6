"""How much of the server one user can take."""

import contextlib
import json

import pytest

from support import MIB
from support.remote import Listening
from support.server import FOREVER

JOB = {"command": FOREVER}


@pytest.fixture
def served(gs, tmp_path):
    with contextlib.closing(Listening(gs, tmp_path)) as listening:
        yield listening
        gs("cancel", "*/*", status=None)  # a plain * means only the caller's


def test_a_user_who_asks_too_often_waits_and_others_do_not(gs, served):
    ann, bob = served.user("ann"), served.user("bob")
    assert "whole number" in gs("server", "set", "request-rate", "2s", status=2).stderr
    gs("server", "set", "request-rate", "2")
    answers = (ann.request("GET", "server") for _ in range(1000))
    count, refusal = next((n, a) for n, a in enumerate(answers) if a.status != 200)
    assert count >= 20 and (refusal.status, refusal.headers["Retry-After"]) == (429, "1")
    assert "2 a second" in json.loads(refusal.body)["detail"]
    assert bob.request("GET", "server").status == 200
    assert ann("run", "--", "echo", "served").stdout == "served\n"


def test_a_users_unfinished_workloads_are_limited(gs, served):
    ann, bob = served.user("ann"), served.user("bob")
    gs("server", "set", "workload-limit", "3")
    two = [JOB | {"name": "a"}, JOB | {"name": "b"}]
    assert ann.request("POST", "workloads", two).status == 201
    for too_much in [JOB, JOB], JOB | {"array": "1-2"}, JOB | {"env": ["A=" + "x" * 20_000]}:
        assert ann.request("POST", "workloads", too_much).status == 409
    ann.submit("c")
    assert "the most is 3" in ann("submit", "d", "--", "true", status=2).stderr
    bob.submit("a")
    ann("cancel", "c")
    ann.submit("d")
    gs("server", "set", "workload-limit", "1")
    assert ann.request("POST", "workloads", two).status == 201, "it adds nothing"
    assert len(gs.json("list", "--all")) == 5


def test_a_page_of_large_workloads_ends_early(gs):
    gs("list")
    large = JOB | {"env": ["A=" + "x" * (3 * MIB // 2)]}
    assert gs.request("POST", "workloads", [large] * 5).status == 201
    first = gs.request("GET", "workloads")
    second = gs.request("GET", first.headers["Link"][1:].split(">")[0])
    assert [len(json.loads(page.body)) for page in (first, second)] == [3, 2]
    assert "Link" not in second.headers
    assert [workload["id"] for workload in gs.json("list", "--all")] == [1, 2, 3, 4, 5]
