"""Search, the overview, word of changes, and what a dry run foresees."""

import json
import re
import subprocess
from contextlib import closing
from datetime import datetime
from http.client import IncompleteRead

import psutil
import pytest

from support import BUILD, MIB, eventually
from support.openapi import Document
from support.server import until
from support.sessions import Tab, signed_in

STATES = ["Pending", "Starting", "Running", "Suspended", "Succeeded", "Failed", "Cancelled"]


def natural(text):
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def duration(workload):
    start, end = (
        datetime.strptime(workload[key], "%Y-%m-%dT%H:%M:%S.%fZ")
        for key in ("started_at", "finished_at")
    )
    return end - start


KEYS = {
    "name": lambda w: natural(w["name"]),
    "state": lambda w: STATES.index(w["state"]),
    "type": lambda w: ["training", "workspace", "inference"].index(w["type"]),
    "duration": duration,
} | {k: lambda w, k=k: w[k] for k in ("id", "owner", "project", "started_at", "finished_at")}


def names(tab, **query):
    return [row["name"] for row in tab.get("search", **query)["rows"]]


def test_search_agrees_with_the_plain_list(gs):
    subprocess.run([BUILD / "bench/fill", gs.home, "400"], check=True)
    tab = signed_in(gs)
    every = tab.get("workloads")
    filters = [
        ({"q": "", "state": "", "owner": ""}, lambda w: True),
        ({"q": " LORA  visi"}, lambda w: "lora" in w["name"] and w["project"] == "vision"),
        ({"state": "failed,Cancelled"}, lambda w: w["state"] != "Succeeded"),
        ({"owner": "user2", "type": "workspace"},
         lambda w: (w["owner"], w["type"]) == ("user2", "workspace")),
        ({"project": "speech", "q": "user"}, lambda w: w["project"] == "speech"),
    ]  # fmt: skip
    for query, passes in filters:
        for sort, key in KEYS.items():
            found = sorted(filter(passes, every), key=lambda w: (key(w), w["id"]))
            ids = [workload["id"] for workload in found]
            for sign, offset in ("", 0), ("-", len(ids) // 2), ("", len(ids) - 2):
                page = tab.get("search", sort=sign + sort, offset=offset, limit=7, **query)
                expected = (ids[::-1] if sign else ids)[offset : offset + 7]
                assert ([row["id"] for row in page["rows"]], page["total"]) == (expected, len(ids))

    page = tab.get("search", state="Failed", offset=10**15)
    assert page["rows"] == []
    assert page["states"] == {s: sum(w["state"] == s for w in every) for s in STATES}
    assert page["owners"] == sorted({workload["owner"] for workload in every})
    for text in "%", "*", "' OR 1=1 --", "é", "train.py":
        assert names(tab, q=text) == []
    bad = "state=Runing", "type=a", "sort=size", "sort=-", "limit=501", "offset=-1", "q=" + "a+" * 9
    for query in *bad, "q=" + "a" * 257:
        refusal = tab.request("GET", f"search?{query}")
        assert refusal.status == 400
        assert json.loads(refusal.body)["detail"].startswith(query.partition("=")[0])


def test_search_follows_every_change(gs):
    tab = signed_in(gs)
    assert names(tab) == []
    gs.submit("first", "--gpu", "1")
    array = gs.submit("grid", "--gpu", "1", "--array", "9-10")
    gs.submit("dry", "--dry-run")
    gs.reach("first", "Running")
    assert names(tab, state="Running") == names(tab, q="1", state="Running") == ["first"]
    assert names(tab, top_level=True, mine=True) == ["grid", "first"]
    assert names(tab, parent=array["id"], sort="name") == ["grid[9]", "grid[10]"]

    gs("delete", "grid")
    gs("cancel", "first")

    page = tab.get("search")
    assert [(row["name"], row["state"]) for row in page["rows"]] == [("first", "Cancelled")]
    assert page["total"] == page["states"]["Cancelled"] == 1


def test_rows_keep_what_another_users_job_said(served):
    ann, bob = served.user("ann"), served.user("bob")
    ann("run", "job", "--", "/secret/program", status=None)
    (own,), (other,) = (Tab(served.url, user.token).get("search")["rows"] for user in (ann, bob))
    assert "/secret" in own["message"] and "/secret" not in json.dumps(other)
    assert names(Tab(served.url, bob.token), mine=True) == []


def test_the_overview_shows_who_is_on_each_gpu_and_who_waits(machine):
    gs = machine("A100:1,H100:1:mig,cpu=64,memory=512Gi")
    tab = signed_in(gs)
    job = gs.cuda_job("lent", "--gpu", "A100:0.1", "--gpu-portion-limit", "0.5")
    job.use()
    job.alloc(6000 * MIB)
    gs.submit("part", "--gpu", "H100:3g.40gb")
    gs.submit("grid", "--gpu", "A100:1", "--array", "1-30")
    gs.submit("urgent", "--gpu", "A100:1", "--priority", "60")
    gs.reach("part", "Running")

    answer = tab.request("GET", "overview")

    Document(tab).check_answer("GET /api/v1/overview", answer)
    overview = json.loads(answer.body)
    (node,) = overview["nodes"]
    shared, divided = node["gpus"]
    (tenant,) = shared["tenants"]
    assert tenant["request_mib"] == shared["booked_mib"] < 6000 <= tenant["used_mib"]
    assert divided["tenants"][0]["mig"]["uuid"] == divided["instances"][0]["uuid"]
    assert overview["workloads"] == {"running": 2, "pending": 31}
    assert [row["name"] for row in overview["queue"]] == ["urgent", "grid[1]"]
    assert all(row["reason"] and row["message"] for row in overview["queue"])
    brief = tab.get("overview", brief=True, queue=1, node=node["name"])
    assert "tenants" not in brief["nodes"][0]["gpus"][0] and len(brief["queue"]) == 1
    assert tab.request("GET", "overview?node=elsewhere").status == 404


def test_a_waiting_page_hears_of_each_kind_of_change(gs):
    tab = signed_in(gs)

    def hears(topic, action):
        after = tab.get("changes")["revision"]
        with closing(tab.connect()) as page:
            path = f"/api/v1/changes?after={after}&topics={topic}"
            page.request("GET", path, headers={"Authorization": f"Bearer {tab.token}"})
            waiting = page.getresponse()
            action()
            news = json.load(waiting)
        assert news["changed"] == [topic] and news["revision"] > after

    quiet = tab.get("changes")["revision"]
    gs.submit("dry", "--dry-run")
    tab.get("search")
    assert tab.get("changes", after=quiet, wait_ms=200, topics="workloads,admin")["changed"] == []
    hears("cluster", lambda: gs.stranger().use())
    hears("admin", lambda: gs("project", "create", "vision"))
    hears("workloads", lambda: gs.submit("job"))
    hears("usage", lambda: None)
    hears("workloads", lambda: gs("cancel", "job"))
    hears("workloads", lambda: gs("delete", "job"))
    assert "admin" in tab.get("changes", after=quiet)["changed"]

    before = tab.get("changes")["revision"]
    gs("server", "stop")
    gs("list")
    for after in before, 2**53:
        assert len(tab.get("changes", after=after)["changed"]) == 4
    for query in "topics=gpus", "wait_ms=25001", "after=x":
        assert tab.request("GET", f"changes?{query}").status == 400


def test_pages_that_close_or_outlast_the_server_leave_nothing_behind(gs):
    tab = signed_in(gs)
    server = psutil.Process(gs.json("server", "status")["pid"])
    path = f"/api/v1/changes?topics=admin&after={tab.get('changes')['revision']}"
    tab.get("overview")
    eventually(lambda: len(server.net_connections("inet")) == 1)
    pages = [tab.connect() for _ in range(20)]
    for page in pages:
        page.request("GET", path, headers={"Authorization": f"Bearer {tab.token}"})
    tab.get("server")
    for page in pages[1:]:
        page.close()
    eventually(lambda: len(server.net_connections("inet")) == 2)
    gs("server", "stop")
    with pytest.raises(IncompleteRead):
        pages[0].getresponse().read()


def foreseen_and_so(gs, name, *flags):
    """Returns the dry run, having checked it against the real submission."""
    dry = gs.submit(name, "--dry-run", *flags)
    real = gs.submit(name, *flags)
    assert dry["starts_now"] == (real["state"] != "Pending")
    assert dry["starts_now"] or dry["reason"] == real["reason"]
    assert "starts_now" not in real
    return dry


def test_a_dry_run_foresees_room_and_turns(gs, gate):
    gs.submit("early", "--gpu", "0.5", command=until(gate))
    assert foreseen_and_so(gs, "whole", "--gpu", "1")["reason"] == "WaitingForGPU"
    assert foreseen_and_so(gs, "passer", "--gpu", "0.25")["starts_now"]
    assert foreseen_and_so(gs, "next", "--after", "passer")["reason"] == "WaitingForDependency"
    gate.touch()
    gs("wait", "early")
    assert "held for whole (2)" in foreseen_and_so(gs, "late", "--gpu", "0.1")["message"]
    assert foreseen_and_so(gs, "urgent", "--gpu", "0.2", "--priority", "90")["starts_now"]


def test_a_dry_run_foresees_preemption_and_causes_none(gs):
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; sleep 1000"]
    gs.submit("spare", "--gpu", "0.5", "--preemptible", "--grace-period", "1s", command=stubborn)
    gs.await_log("spare", "ready")
    flags = "--gpu", "1", "--priority", "90"
    assert "would preempt spare (1)" in gs.submit("big", "--dry-run", *flags)["message"]
    assert gs.show("spare")["reason"] == ""
    assert foreseen_and_so(gs, "big", *flags)["reason"] == "WaitingForPreemption"
