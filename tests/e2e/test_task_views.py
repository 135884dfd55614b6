"""Tasks in list, describe and top, and in the patterns of the commands that act on several."""

import re

import pytest

from support.server import FOREVER
from support.tasks_by_hand import as_task, post, post_many


@pytest.fixture
def root(gs):
    """A run with a failed child and a running grandchild, and an ordinary job in between."""
    gs.env |= {"LC_ALL": "C.UTF-8"}
    gs("server", "start")
    main = post(gs, "env.main")
    gs.submit("plain")
    post(gs, "env.fetch", main, ["false"])
    fit = post(gs, "other.fit", main)
    post(gs, "env.step", fit)
    post(gs, "env.score", main)
    gs.reach("3", "Failed"), gs.reach("5", "Running"), gs.reach("6", "Running")
    return main


def names(text):
    """The second column of the last table."""
    heading, *rows = text[text.rindex("ID  ") :].splitlines()
    start, end = (word.start() for word in list(re.finditer(r"\S+", heading))[1:3])
    return [row[start:end].rstrip() for row in rows]


UNFINISHED = ["env.main-1", "├─ other.fit-4", "│  └─ env.step-5", "└─ env.score-6"]
ALL = [UNFINISHED[0], "├─ env.fetch-3", *UNFINISHED[1:]]


def test_list_and_top_show_each_task_under_its_parent(gs, root):
    assert names(gs("list").stdout) == names(gs("top").stdout) == [*UNFINISHED, "plain"]
    assert names(gs("list", "--all").stdout) == [*ALL, "plain"]
    assert names(gs("list", "env.*").stdout) == ["env.main-1", "└─ env.score-6", "env.step-5"]
    assert names(gs("list", env={"LC_ALL": "C"}).stdout)[1:3] == [
        "|- other.fit-4",
        "|  `- env.step-5",
    ]
    assert gs("list", "-q").stdout.split() == ["1", "2", "4", "5", "6"]


def test_one_task_is_shown_with_its_family(gs, root):
    assert names(gs("describe", "env.main").stdout) == names(gs("top", "env.main").stdout) == ALL
    assert names(gs("describe", "4").stdout) == ["other.fit-4", "└─ env.step-5"]
    leaf = gs("describe", "5").stdout
    assert re.search(
        r"Task: +env.step\nParent: +other.fit-4 \(4\)\nRoot: +env.main-1 \(1\)\n", leaf
    )
    assert "ID  " not in leaf and "Task:" not in gs("describe", "plain").stdout
    assert [task["id"] for task in gs.json("top", "4")["tasks"]] == [4, 5]


def test_a_large_map_is_folded_around_what_failed_or_runs(gs):
    gs("server", "start")
    main = post(gs, "env.main")
    headers = as_task(gs, main)
    post_many(gs, 12, "env.square", headers, ["true"])
    post(gs, "env.square", main, ["false"])
    gs("wait", "env.square-*", status=1)
    post_many(gs, 200, "env.square", headers, FOREVER, resources={"cpu": {"request": "6"}})
    gs.reach("15", "Running"), gs.reach("16", "Running")
    for command in ("list", "--all"), ("describe", "1"):
        text = gs(*command).stdout
        shown = [name[3:] for name in names(text)[1:]]
        assert shown == [f"env.square-{id}" for id in range(14, 19)] + ["208 more env.square"]
        assert text.endswith("196 Pending, 12 Succeeded\n")
    assert "195 more env.square" in gs("list").stdout
    assert len(names(gs("list", "--all", "env.*").stdout)) == len(gs.json("list", "--all")) == 214


def test_in_a_pattern_a_root_stands_for_its_run(gs, root):
    assert [task["id"] for task in gs.json("wait", "env.*", "--timeout", "1ms", status=124)] == [1]
    assert [job["name"] for job in gs.json("get", "workload")] == ["plain"]
    assert gs("cancel", "env.*").stdout == "env.main-1 was cancelled.\n"
    assert gs("list", "-q").stdout == "2\n"
    assert gs("delete", "*.*").stdout == "Deleted env.main-1 (1).\n"
    assert gs("list", "-q", "--all").stdout == "2\n"


def test_delete_of_a_running_task_takes_its_descendants_and_no_more(gs, root):
    gs("delete", "other.*")
    assert gs("list", "-q", "--all").stdout.split() == ["1", "2", "3", "6"]


def test_suspend_and_resume_reach_every_task_that_matches(gs, root):
    assert {task["id"]: task["state"] for task in gs.json("suspend", "env.*")} == dict.fromkeys(
        [1, 5, 6], "Suspended"
    )
    assert [task["id"] for task in gs.json("resume", "env.*")] == [1, 5, 6]


def test_another_users_run_is_listed_and_described(lab):
    post(lab.root, "env.step", post(lab.root, "env.main"))
    assert names(lab.bob("list").stdout) == ["env.main-1", "`- env.step-2"]
    assert "env.main-1 (1)" in lab.bob("describe", "2").stdout
    assert "env.step" not in lab.bob("describe", "1").stdout + lab.bob("top", "1").stdout
    assert "env.step-2" in lab.carol("describe", "1").stdout
