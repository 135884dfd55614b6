"""What people do in the dashboard, checked by what the command line then says."""

import contextlib
import csv
import io
import re
import shlex
import sys

import pytest
from playwright.sync_api import expect

from support import GIB, ROOT, eventually
from support.browser import button, card, choose, field, fill, flaws, go, link, row, sign_in_link
from support.server import Gpuslice, until

pytestmark = pytest.mark.xdist_group("dashboard-paths")

TRAIN = [sys.executable, ROOT / "examples/train.py", "--mib", "2000", "--seconds", "1000"]


def agree(page, action):
    button(page.get_by_role("dialog"), action).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_form_works_memory_out_and_its_command_line_makes_the_same(gs, page):
    link(page.locator("main"), "New workload").click()
    slices, summary = field(page, "GPU memory that it gets"), card(page, "Summary")
    button(page, "0.75").click()
    expect(slices).to_contain_text("30,332 MiB")
    choose(page, "MIG")
    field(page, "MIG profile").select_option("2g.20gb")
    expect(slices).to_contain_text("19.6 GiB of each H100")
    choose(page, "GPU memory")
    page.get_by_role("textbox", name="GPU memory", exact=True).fill("10G")
    expect(slices).to_contain_text("9,537 MiB")
    choose(page, "GPU portion")
    field(page, "Card").select_option("A100 40G")
    fill(page, Portion="30%", Portion_limit="0.5", CPU_cores="2", Memory="4Gi", Name="bert")
    fill(page, Command='echo "it\'s $GREETING"; sleep 1000', Working_folder="/tmp")
    page.get_by_text("More options").click()
    fill(page, Variables="GREETING=a b\nEMPTY=", Timeout="2h")
    expect(slices).to_contain_text("12,132 MiB")
    expect(summary).to_contain_text("It would start now")
    program, *words = shlex.split(summary.locator("code").text_content())
    typed = gs.json(*words, "--dry-run")

    button(page, "Submit").click()
    expect(page).to_have_url("/workloads/1")
    made = gs.reach("bert", "Running")
    same = "name", "project", "type", "resources", "command", "env", "timeout_ms", "working_dir"
    assert program == "gpuslice"
    assert {key: made[key] for key in same} == {key: typed[key] for key in same}
    assert made["gpus"][0]["request_mib"] == 12132
    gs.await_log("bert", "it's a b")

    link(page, "Clone").click()
    button(page, "Submit").click()
    expect(page).to_have_url("/workloads/2")
    clone = gs.show("2")
    assert {key: clone[key] for key in same} == {key: made[key] for key in same} | {
        "name": "bert-2"
    }


def test_errors_stand_beside_their_fields(gs, page):
    gs.submit("taken", "--gpu", "A100:1")
    go(page, "/new")
    expect(card(page, "Summary")).to_contain_text("It would wait")
    for label, value, error in [
        ("Name", "taken", "is taken by workload 1"),
        ("Portion", "", "Expected a value such as 0.25"),
        ("Portion limit", "0.1", "Portion limit 0.1 is below portion 0.25"),
        ("Memory", "4", "Did you mean 4Gi"),
        ("CPU cores", "900", "has 16 cores"),
    ]:
        before = field(page, label).input_value()
        field(page, label).fill(value)
        expect(field(page, label)).to_have_attribute("aria-invalid", "true")
        expect(field(page, label)).to_have_accessible_description(re.compile(error))
        field(page, label).fill(before)
    button(page, "Submit").click()
    expect(field(page, "Command")).to_have_accessible_description(re.compile("no command"))
    assert len(gs.json("list", "--all")) == 1


def test_a_configs_only_project_offers_the_configs_alone(gs, page):
    gs("project", "create", "class", "--configs-only")
    for name, gpu in ("small", "0.25"), ("medium", "0.5"), ("impossible", "8"):
        gs("config", "create", name, "--gpu", gpu)
    go(page, "/new")
    field(page, "Project").select_option("class")
    resources = card(page, "Compute resources")
    expect(resources.locator(".tile strong")).to_have_text(["medium", "small"])
    expect(resources.get_by_role("textbox")).to_have_count(0)
    choose(page, "small")
    fill(page, Name="homework", Command="sleep 1000")
    button(page, "Submit").click()
    assert gs.reach("homework", "Running")["resources"]["gpu"]["portion_request"] == 0.25


def test_a_workload_is_resized_suspended_and_ended(gs, page):
    gs.submit("bert", "--gpu", "0.5", "--gpu-portion-limit", "0.75", command=TRAIN)
    page.locator(".segment", has_text="bert").click()
    gs.await_log("bert", "Training")

    button(page, "Resize").click()
    fill(page, Portion="0.4", Portion_limit="")
    agree(page, "Resize")
    assert [gs.show("bert")["gpus"][0][key] for key in ("request_mib", "limit_mib")] == [16177] * 2

    expect(card(page, "Advice").locator("code")).to_contain_text("--gpu 0.0")
    button(page, "Apply").click()
    expect(card(page, "Advice")).to_contain_text("It asks for just that")
    assert 2420 < gs.show("bert")["gpus"][0]["request_mib"] < 4000

    button(page, "Resize").click()
    choose(page, "MIG")
    button(page.get_by_role("dialog"), "Resize").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot be resized as it runs")
    assert gs.show("bert")["attempt"] == 1
    agree(page, "Restart it with these")
    assert gs.reach("bert", "Running", attempt=2)["gpus"][0]["mig"]

    state = page.locator(".page-head .state")
    button(page, "Suspend").click()
    agree(page, "Suspend it")
    expect(state).to_have_text("Suspended")
    button(page, "Resume").click()
    expect(state).to_have_text("Running")
    button(page, "Cancel").click()
    agree(page, "Cancel it")
    button(page, "Delete").click()
    agree(page, "Delete it")
    expect(page.locator("main")).to_contain_text("There are no workloads yet")
    assert gs.json("list", "--all") == []


def test_logs_stream_and_outlast_the_server(gs, page, tmp_path):
    gate = tmp_path / "gate"
    waiting = shlex.join(until(gate, "echo later; sleep 1000"))
    gs.submit("talker", command=["sh", "-c", f"seq 6000; {waiting}"])
    go(page, "/workloads/1/logs")
    expect(page.get_by_role("log")).to_contain_text("6000")
    gs.kill_server()
    expect(page.get_by_role("alert")).to_contain_text("The server is away")
    expect(page.get_by_role("log")).to_contain_text("6000")
    gs("list")
    expect(page.get_by_role("alert")).to_have_count(0)
    gate.touch()
    expect(page.get_by_role("log")).to_contain_text("later")
    assert page.get_by_role("log").text_content().split() == [*map(str, range(1002, 6001)), "later"]
    with page.expect_download() as download:
        button(page, "Download").click()
    assert download.value.path().read_text() == gs.logs("talker")


def test_an_admin_keeps_projects_configs_and_nodes(gs, page):
    link(page, "Projects").click()
    button(page, "New project").click()
    fill(page, Name="vision", GPU_quota="a lot", Memory_quota="8Gi")
    button(page, "Save").click()
    expect(field(page, "GPU quota")).to_have_attribute("aria-invalid", "true")
    fill(page, GPU_quota="1")
    agree(page, "Save")
    gs.submit("bert", "-p", "vision", "--gpu", "0.5", "--memory", "1Gi")
    expect(row(page, "vision")).to_contain_text("0.5 of 1")
    button(page, "Edit vision").click()
    fill(page, GPU_quota="0.25", Memory_quota="")
    button(page, "Save").click()
    agree(page, "Save anyway")
    vision = gs.json("describe", "project", "vision")
    assert (vision["gpu_quota"], vision["memory_quota_bytes"]) == (0.25, None)

    link(page, "Requests").click()
    button(page, "Ask for a config").click()
    fill(page, Name="wide", CPU_cores="2", Memory="32Gi", Why_you_need_it="large batches")
    agree(page, "Ask")
    button(page, "Approve wide").click()
    fill(page, Memory="24Gi")
    agree(page, "Approve")
    link(page, "Configs").click()
    button(page, "Edit wide").click()
    choose(page, "GPU memory")
    fill(page, CPU_cores="")
    agree(page, "Save")
    resources = gs.json("config", "describe", "wide")["resources"]
    assert not resources.get("cpu")
    assert resources["memory"] == {"request_bytes": 24 * GIB}
    assert resources["gpu"] == {"count": 1, "memory_request_bytes": 8 * GIB}

    link(page, "Targets").click()
    button(page, "New target").click()
    fill(page, Name="meta/llama", Parameters="8e9")
    agree(page, "Save")
    assert gs.json("target", "describe", "meta/llama")["num_parameters"] == 8e9

    link(page, "Nodes").click()
    page.get_by_role("button", name="Edit").click()
    fill(page, Labels=field(page, "Labels").input_value() + "\nrack=7", Taints="old:NoSchedule")
    page.get_by_label("Keep new jobs off GPU 1").check()
    agree(page, "Save")
    (node,) = gs.json("cluster-info")["nodes"]
    assert (node["labels"]["rack"], node["taints"]) == ("7", ["old:NoSchedule"])
    assert [gpu["excluded"] for gpu in node["gpus"]] == [False, True]


def test_the_export_is_the_command_lines_csv(gs, page):
    gs.submit("bert", "--gpu", "0.5", command=["sleep", "0.2"])
    gs.reach("bert", "Succeeded")
    go(page, "/report?price=2.5")
    expect(row(page, "bert")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Export CSV").click()

    def table(text):
        return [line | {"until": None} for line in csv.DictReader(io.StringIO(text))]

    printed = gs("report", "--price", "2.5", "-o", "csv").stdout
    assert table(download.value.path().read_text()) == table(printed) != []


def test_the_keyboard_is_enough(gs, page):
    def tab_to(target):
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"the keyboard never reaches {target}")

    tab_to(link(page, "Skip to the content"))
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    tab_to(field(page, "Command"))
    page.keyboard.type("sleep 1000")
    tab_to(page.get_by_role("radio", name="GPU portion"))
    page.keyboard.press("ArrowLeft")
    tab_to(button(page, "Submit"))
    page.keyboard.press("Enter")
    tab_to(button(page, "Cancel"))
    assert gs.show("1")["gpus"][0]["whole"]
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(button(page, "Cancel")).to_be_focused()
    assert gs.state("1") != "Cancelled"


def test_signing_out_and_in_keeps_the_address_and_the_theme(gs, page):
    expect(page).to_have_url("/")
    expect(page.locator("main")).to_contain_text("gpuslice run --gpu 0.25")
    button(page, "Dark theme").click()
    page.goto("/projects")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    button(page, "Light theme").click()
    secret = page.evaluate("localStorage['gpuslice.token']")
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    fill(page, Or_use_a_token=secret)
    button(page, "Sign in").click()
    expect(field(page, "Or use a token")).to_have_attribute("aria-invalid", "true")
    page.goto("/projects#signin=stale")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    assert flaws(page) == []

    # The link opens in a tab of its own, and this one follows.
    page.context.new_page().goto(sign_in_link(gs))
    page.bring_to_front()
    expect(page.get_by_role("heading", name="Projects")).to_be_visible()
    for token in gs.json("token", "list"):
        gs("token", "delete", token["id"])
    eventually(lambda: go(page, "/nodes") or page.get_by_role("heading", name="Sign in").count())


def test_a_chart_sets_one_cards_use_against_one_cards_request(visit, tmp_path):
    with contextlib.closing(Gpuslice(tmp_path / "two", "A100:2")) as gs:
        gs.submit("pair", "--gpu", "8Gi", "--gpu-devices-request", "2")
        with visit(gs) as page:
            page.goto("/workloads/pair")
            expect(page.get_by_text("GPU memory, on the fullest card")).to_be_visible()
            bound = re.compile(r"Request and limit\W*8\sGiB")
            expect(page.locator(".charts")).to_contain_text(bound)
