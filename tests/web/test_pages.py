"""What every page shows of a busy machine, and how it fares with axe-core and on a phone."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from support import GIB, ROOT
from support.browser import PHONE, button, card, field, flaws, go, link, row
from support.server import Gpuslice
from support.tasks import Task

pytestmark = pytest.mark.xdist_group("dashboard-pages")

HOSTILE = "<img src=x onerror=\"document.title='hacked'\"><script>alert(1)</script>"
LONG = "a-very-long-name-" + "x" * 40


def holding(mib):
    return [sys.executable, ROOT / "examples/train.py", "--mib", str(mib), "--seconds", "1000"]


@pytest.fixture(scope="module")
def busy(tmp_path_factory, request):
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:2,H100:1:mig,cpu=32,memory=256Gi")
    request.addfinalizer(gs.close)
    gs("project", "create", "vision", "--gpu-quota", "0.25")
    gs.submit("lender", "--gpu", "0.5", "-p", "vision", command=holding(1000))
    gs.submit("borrower", "--gpu", "0.25", "--gpu-portion-limit", "0.5", command=holding(12000))
    gs.submit("slice", "--gpu", "H100:3g.40gb", command=holding(5000))
    gs.submit(LONG, "--gpu", "A100:2")
    script = r'printf "%s\n\033[31mred\033[0m\n10%%\r100%%\r\n" "$0"; exit 3'
    gs.submit("hostile", "--retries", "1", command=["sh", "-c", script, HOSTILE])
    gs.submit("grid", "--array", "1-60", "--after", LONG)
    gs.submit("nb", "--type", "workspace", "--port", "auto:8888")
    pipeline = Task(gs, "pipeline")
    pipeline.call("step", command=["true"])
    pipeline.api("POST", "progress", {"step": 1, "total_steps": 4, "metrics": {"loss": 2}})
    gs("target", "create", "llama", "--num-parameters", "8e9", "--precision", "bf16")
    gs("config", "create", "small", "--gpu", "0.25", "--description", HOSTILE)
    gs("config", "request", "wide", "--gpu", "0.5", "--reason", HOSTILE, "--", "echo", HOSTILE)
    stranger = gs.stranger(CUDA_VISIBLE_DEVICES="1", CUDA_DEVICE_ORDER="PCI_BUS_ID")
    stranger.use()
    stranger.alloc(2 * GIB)
    gs.reach("hostile", "Failed")
    return gs


@pytest.fixture(scope="module")
def page(visit, busy):
    with visit(busy) as signed_in:
        yield signed_in


@pytest.mark.parametrize(
    ("path", "text", "opener"),
    [
        ("/", r"borrower9.9 GiB \+ 2.3 GiB borrowed", None),
        ("/?view=map", "Unhealthy", None),
        ("/workloads", "0 of 60 done", None),
        ("/workloads/borrower", r"Used12.1 GiBRequest9.9 GiBLimit19.7 GiB", None),
        ("/workloads/lender", "Advice", "Resize"),
        ("/workloads/grid?page=2", r"51.60 of 60", None),
        ("/workloads/pipeline/tasks", "stepSucceeded", None),
        ("/workloads/hostile/logs", "red", None),
        ("/workloads/hostile/events", "Attempt 2 ended", None),
        ("/workloads/hostile/attempts", "Error, status 3", None),
        ("/new", "It would start now", None),
        ("/projects", "0.5 of 0.25 · 0.25 borrowed", None),
        ("/configs", "Can run", None),
        ("/targets", "llama8Bbf16", None),
        ("/requests", "wide0.5 GPU", None),
        ("/nodes", "2 . A100 40G, 1 . H100", None),
        ("/report", "vision.+lender", None),
        ("/workloads/nobody", "It may have been deleted", None),
    ],
)
def test_a_page_shows_its_subject_without_a_flaw(page, path, text, opener):
    go(page, path)
    expect(page.locator("main")).to_contain_text(re.compile(text))
    if opener:
        button(page, opener).click()
        expect(page.get_by_role("dialog")).to_contain_text("MiB")
    assert flaws(page) == []


def test_a_bar_is_cut_in_proportion(page):
    go(page, "/")
    expect(page.locator("main")).to_contain_text("These GPUs are simulated")
    first, second, mig = (page.locator(".bar").nth(index) for index in range(3))
    expect(first).to_contain_text("borrowed")
    expect(second).to_contain_text("Outside · 2.4 GiB")

    def part(bar, text):
        whole, box = bar.bounding_box(), bar.locator(".segment", has_text=text).bounding_box()
        return pytest.approx(box["width"] / whole["width"], abs=0.01)

    assert part(first, "lender") == 0.5
    assert part(first, "borrower") == 12420 / 40443
    assert part(mig, "3g.40gb") == 0.5
    expect(card(page, "Queue")).to_contain_text("Waiting for 2 whole A100s")
    expect(card(page, "Most wasted GPU-hours")).to_contain_text("lender")


def test_search_sorting_and_pages_live_in_the_address(page):
    go(page, "/workloads")
    names = page.locator("tbody .name")
    page.get_by_role("searchbox").fill("grid")
    expect(page.locator(".pager")).to_contain_text("of 61")
    button(page, "Submitted").click()
    button(page, "Next").click()
    expect(page).to_have_url("/workloads?q=grid&sort=id&page=2")
    page.reload()
    expect(names).to_have_text([f"grid[{index}]" for index in range(50, 61)])
    page.get_by_role("searchbox").fill("")
    field(page, "Project").select_option("vision")
    expect(names).to_have_text(["lender"])
    page.get_by_role("searchbox").fill("nothing like it")
    link(page, "Clear the filters").click()
    link(page, "Failed 1").click()
    expect(names).to_have_text(["hostile"])


def test_users_text_stays_text(page):
    for path, opener in [
        ("/workloads/hostile", None),
        ("/new?clone=5", None),
        ("/configs", None),
        ("/requests", "Approve wide"),
        ("/workloads/hostile/logs", None),
    ]:
        go(page, path)
        if opener:
            button(page, opener).click()
        shown = page.get_by_role("dialog") if opener else page.locator("main")
        expect(shown).to_contain_text("<script>alert(1)</script>")
        expect(page.locator("body script, main img")).to_have_count(0)
    assert page.get_by_role("log").text_content() == f"{HOSTILE}\nred\n100%"


def test_a_workspace_has_its_link_and_a_job_its_progress(page, busy):
    go(page, "/workloads/nb")
    expect(link(page, "Open workspace")).to_have_attribute("href", busy.show("nb")["url"])
    go(page, "/workloads/pipeline")
    expect(card(page, "Details")).to_contain_text("Step 1 of 4")
    expect(page.get_by_role("figure", name="loss")).to_contain_text("Value2")


def test_a_phone_has_a_menu(page):
    page.set_viewport_size(PHONE)
    expect(link(page, "Nodes")).to_be_hidden()
    button(page, "Menu").click()
    link(page, "Nodes").click()
    expect(row(page, "Healthy")).to_be_visible()
    expect(link(page, "Nodes")).to_be_hidden()


def test_a_large_cluster_is_a_map_that_opens_into_bars(visit, busy):
    """No test has 125 nodes, so this one multiplies the real answer's."""
    overview = json.loads(busy.request("GET", "overview").body)
    (node,) = overview["nodes"]
    pod = {"pid": None, "name": "team/notebook", "used_mib": None}
    taken = {"index": 7, "used_mib": None, "utilization": None, "foreign_processes": [pod]}
    gpus = [node["gpus"][0] | {"index": index} for index in range(7)]
    gpus.append({"model": "T4", "usable_mib": 15000, "booked_mib": 0} | taken)
    overview["nodes"] = [node | {"name": f"node-{i:03}", "gpus": gpus} for i in range(125)]
    with visit(busy) as page:
        page.route("**/api/v1/overview*", lambda route: route.fulfill(json=overview))
        expect(page.locator(".upright")).to_have_count(1000)
        page.locator(".map a", has_text="node-077").click()
        expect(page).to_have_url("/?node=node-077")
        expect(page.locator(".gpu")).to_have_count(8)
        expect(page.locator(".gpu").last).to_contain_text(re.compile("team/notebook.+use unknown"))
