"""The metrics agree with the other views, and promtool takes them and the dashboard."""

import json
import os
import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
import yaml

from support import GIB, MIB, ROOT, eventually, need
from support.server import Connection, Gpuslice
from support.sim import CONTEXT_MIB, set_faults

PROMTOOL = ROOT / ".deps/prometheus/usr/bin/promtool"
DASHBOARD = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
SAMPLE = re.compile(r"^(gpuslice_\S*?(?:\{.*\})?) (\S+)$", re.MULTILINE)


def promtool(*arguments, **options):
    need(PROMTOOL.exists(), "Debian's promtool, from scripts/fetch-test-deps")
    done = subprocess.run([PROMTOOL, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Scrape:
    def __init__(self, gs):
        self.families = {f["name"].removeprefix("gpuslice_"): f for f in gs.json("metrics")}

    def __call__(self, name, **labels):
        """The one sample that has these labels, or None."""
        samples = self.families.get(name, {}).get("samples", [])
        found = [s["value"] for s in samples if labels.items() <= s["labels"].items()]
        assert len(found) <= 1, samples
        return found[0] if found else None


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A server with something to say in every metric."""
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:2,cpu=16,memory=64Gi")
    gs("server", "set", "sample-interval", "100ms")
    gs("server", "set", "alert-delay", "100ms")
    gs("project", "create", "vision", "--gpu-quota", "1.5", "--gpu-limit", "2")
    gs("run", "--", "true")
    gs("run", "--", "false", status=1)
    gs("node", "exclude", "1")
    flags = ["-p", "vision", "--gpu", "0.5", "--gpu-portion-limit", "0.75", "--disk", "64Mi"]
    flags += ["--cpu", "1.5", "--cpu-limit", "2", "--memory", "1Gi", "--memory-limit", "2Gi"]
    job = gs.cuda_job("bert", *flags, "--alert-on-gpu-utilization-low", "50")
    job.use()
    job.alloc(3 * GIB)
    job.free(job.alloc(2 * GIB))
    gs.submit("sweep", "-p", "vision", "--gpu", "0.75", "--array", "1-2")
    gs.submit("plain")

    def has_caught_up():
        scrape = Scrape(gs)
        held = pytest.approx((3 * 1024 + CONTEXT_MIB) / 40443, abs=0.001)
        return (
            scrape("workload_alert_firing")
            and scrape("workload_used_gpus") == held
            and scrape("workload_cpu_used_cores", workload="bert") is not None
            and scrape("gpu_utilization_ratio", gpu="0") is not None
        )

    eventually(has_caught_up)
    yield gs
    gs.close()


def test_promtool_takes_them(busy):
    connection = Connection(busy.home)
    connection.request("GET", "/metrics")
    response = connection.getresponse()
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    for text in response.read().decode(), busy("metrics").stdout:
        promtool("check", "metrics", input=text)
        series = [name for name, _ in SAMPLE.findall(text)]
        assert len(set(series)) == len(series) > 100
    connection.close()
    assert busy.request("GET", "metrics?format=xml").status == 400


def test_cards_and_nodes(busy):
    scrape, card = Scrape(busy), busy.gpu()
    assert scrape("build_info", simulated="true") == scrape("node_info", simulated="true") == 1
    assert scrape("gpu_info", gpu="0", uuid=card["uuid"], model=card["model"]) == 1
    for figure in "usable", "booked", "used", "lent":
        assert scrape(f"gpu_memory_{figure}_bytes", gpu="0") == card[f"{figure}_mib"] * MIB
    assert card["used_mib"] == 3 * 1024 + CONTEXT_MIB
    assert [scrape("gpu_excluded", gpu=index) for index in "01"] == [0, 1]
    assert (scrape("node_cpu_usable_cores"), scrape("node_cpu_booked_cores")) == (16, 2.5)
    assert scrape("node_memory_usable_bytes") == 64 * GIB


def test_projects_and_the_queue(busy):
    scrape = Scrape(busy)
    figures = ["quota", "limit", "booked", "waiting", "used", "wasted"]
    *exact, used, wasted = (scrape(f"project_{name}_gpus", project="vision") for name in figures)
    assert exact == [1.5, 2, 0.5, 1.5] and used + wasted == pytest.approx(0.5) and used > 0
    assert scrape("project_limit_gpus", project="default") is None
    assert scrape("workloads", project="vision", state="Pending") == 2
    assert scrape("workloads", project="default", state="Running") == 1
    assert scrape("project_longest_wait_seconds", project="vision") > 0
    assert scrape("project_alerts_firing", project="vision") == 1
    ends = ["Succeeded", "Failed", "Cancelled"]
    finished = [scrape("workloads_finished_total", project="default", state=s) for s in ends]
    assert finished == [1, 1, 0]


def test_running_workloads(busy):
    scrape, workload = Scrape(busy), busy.show("bert")
    for name, expected in {
        "gpu_memory_request_bytes": workload["gpus"][0]["request_mib"] * MIB,
        "gpu_memory_limit_bytes": workload["gpus"][0]["limit_mib"] * MIB,
        "gpu_memory_used_bytes": 3 * GIB + CONTEXT_MIB * MIB,
        "gpu_memory_peak_bytes": 5 * GIB + CONTEXT_MIB * MIB,
        "gpu_utilization_ratio": 0,
        "cpu_request_cores": 1.5,
        "cpu_limit_cores": 2,
        "memory_request_bytes": GIB,
        "memory_limit_bytes": 2 * GIB,
        "disk_limit_bytes": 64 * MIB,
    }.items():
        assert scrape(f"workload_{name}", workload="bert", project="vision") == expected, name
    used, peak = (scrape(f"workload_memory_{n}_bytes", workload="bert") for n in ("used", "peak"))
    assert MIB < used <= peak < GIB
    assert 0 < scrape("workload_cpu_seconds_total", workload="bert") < 60
    assert scrape("workload_alert_firing", workload="bert", kind="GPUUtilizationLow") == 1
    assert scrape("workload_memory_limit_bytes", workload="plain") is None
    assert scrape("workload_booked_gpus", workload="plain") is None
    listed = scrape.families["workload_info"]["samples"]
    assert [sample["labels"]["workload"] for sample in listed] == ["bert", "plain"]


def test_the_manual_lists_every_metric(busy):
    documented = set()
    for row in re.findall(r"^\| (`.*?) \|", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE):
        for before, choices, after in re.findall(r"`(\w*)(?:\{(.*?)\})?(\w*)`", row):
            documented |= {before + choice + after for choice in choices.split(",")}
    assert documented == Scrape(busy).families.keys()


def test_every_query_of_the_dashboard_finds_something_in_real_metrics(busy, tmp_path):
    samples = SAMPLE.findall(busy("metrics").stdout)
    series = [
        {
            "series": (name[:-1] + "," if "{" in name else name + "{") + 'instance="lab"}',
            "values": f"{value} {value}",
        }
        for name, value in samples
    ]
    checks = []
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$instance", "lab").replace("$project", "vision")
            # A label that is not there would quietly leave a legend empty, or merge its lines.
            labels = re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])
            labels += re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
            checks.append(f"count({query}) > bool 0")
            checks += [
                f'count(({query}) and on ({label}) {{__name__=~".+", {label}=~".+"}}) > bool 0'
                for label in labels
            ]
            checks += [f"count({name}) > bool 0" for name in re.findall(r"gpuslice_\w+", query)]
    expected = {"eval_time": "1m", "exp_samples": [{"labels": "{}", "value": 1}]}
    test = {"input_series": series, "promql_expr_test": [expected | {"expr": c} for c in checks]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test | {"interval": "1m"}]}))
    promtool("test", "rules", tmp_path / "test.yaml")
    assert len(checks) > 50

    for variable in DASHBOARD["templating"]["list"][1:]:
        name, label = re.fullmatch(r"label_values\((\w+).*, (\w+)\)", variable["query"]).groups()
        assert any(re.match(rf"{name}\b.*\b{label}=", one["series"]) for one in series)


def test_what_is_unknown_has_no_sample(gs):
    set_faults(gs.sim_dir(), lost=[0])
    scrape = eventually(lambda: (scrape := Scrape(gs))("gpu_healthy") == 0 and scrape)
    assert scrape("gpu_memory_used_bytes") is scrape("gpu_utilization_ratio") is None
    assert scrape("webhook_failing") is None
    promtool("check", "metrics", input=gs("metrics").stdout)


def test_a_finished_workload_leaves_no_series(gs):
    gs.submit("brief", "--gpu", "0.25")
    assert 'workload="brief"' in gs("metrics").stdout
    gs("cancel", "brief")
    assert "brief" not in gs("metrics").stdout
    assert Scrape(gs)("workloads_finished_total", state="Cancelled") == 1


def test_any_name_of_a_host_stays_one_label(gs):
    need(os.geteuid() == 0, "root, to name a host")
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1])\n"
    rename += "os.execv(sys.argv[2], sys.argv[2:])"
    gs(
        "--uts",
        sys.executable,
        "-c",
        rename,
        b'a"}\\\n\x1b\xff',
        gs.program,
        "list",
        program="unshare",
    )
    text = gs("metrics").stdout
    promtool("check", "metrics", input=text)
    assert re.search(r'^gpuslice_gpu_healthy\{node="a\\"\}\\\\[ -~]+",gpu="0"\} 1$', text, re.M)


def test_a_file_for_node_exporter_is_public_and_never_stale(gs, tmp_path):
    file = tmp_path / "textfile" / "gpuslice.prom"
    gs("list")
    assert "No such file" in gs("metrics", "--file", file, status=1).stderr
    file.parent.mkdir()
    assert "expected a regular file" in gs("metrics", "--file", file.parent, status=2).stderr
    gs("metrics", "--file", file, umask=0o077)
    assert "gpuslice_build_info{" in file.read_text() and file.stat().st_mode & 0o777 == 0o644
    gs("server", "stop")
    assert "not running" in gs("metrics", "--file", file, status=1).stderr
    assert file.read_text() == "" and list(file.parent.iterdir()) == [file]


def test_any_account_can_serve_them_and_nothing_else(lab):
    exporter = lab.alice.start("metrics", "--listen", "0")
    url, port = re.search(
        r"(http://127\.0\.0\.1:(\d+))/metrics", exporter.stderr.readline()
    ).groups()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        try:
            response = opener.open(url + path)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()

    lab.bob.submit("private", "-e", "KEY=s3cret")
    with socket.create_connection(("127.0.0.1", port)):
        status, text = get("/metrics")
    assert status == 200 and f'owner="{lab.bob.name}"' in text and "s3cret" not in text
    assert get("/api/v1/workloads")[0] == 404
    assert "already in use" in lab.alice("metrics", "--listen", port, status=1).stderr
    lab.root("server", "stop")
    lab.server.wait()
    assert get("/metrics") == (503, "the server is not running.\n")
    lab.start_server()
    assert get("/metrics")[0] == 200


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--listen 70000", "--listen 70000: expected a port"),
        ("--listen localhost", "as in 9477 or 0.0.0.0:9477"),
        ("--listen 0 --file x", "exclude each other"),
    ],
)
def test_bad_flags(gs, words, expected):
    assert expected in gs("metrics", *words.split(), status=2).stderr
