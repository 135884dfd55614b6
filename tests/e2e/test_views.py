"""What the GPUs and jobs use: top, describe, list, get node and cluster-info."""

import os
import re
import select
import signal

import pyte
import pytest
import yaml

from support import GIB, eventually
from support.server import Gpuslice, until
from support.sim import CONTEXT_MIB
from support.terminal import Terminal, terminal_fixture  # noqa: F401

UTF8 = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": None}
ENTER, LEAVE = b"\033[?1049h", b"\033[?1049l"


class Watcher:
    """What a person sees in a terminal."""

    def __init__(self, terminal):
        self.terminal = terminal
        self.screen = pyte.Screen(100, 30)
        self.stream = pyte.ByteStream(self.screen)

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.screen.erase_in_display(2)
        self.terminal.resize(rows, columns)

    def sees(self, pattern):
        while not re.search(pattern, text := "\n".join(map(str.rstrip, self.screen.display))):
            assert select.select([self.terminal.master], [], [], 30)[0], text
            self.stream.feed(data := os.read(self.terminal.master, 65536))
            self.terminal.seen += data
        return text


@pytest.fixture
def watch(lived_in):
    """Starts `top` in a terminal."""
    made = []

    def start(*arguments, gs=lived_in, **env):
        made.append(Terminal(gs, "top", "-n", "100ms", *arguments, env=UTF8 | env))
        return Watcher(made[-1])

    yield start
    for each in made:
        each.hang_up()


def sample_quickly(gs):
    gs("server", "set", "sample-interval", "100ms")
    gs("server", "set", "alert-delay", "100ms")


def holding(job, size):
    job.use()
    job.alloc(size)
    return job


def history(gs, name):
    return gs.json("top", name)["history"]["points"]


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory, request):
    """Two jobs and a stranger on one card, a job on a MIG instance, and one that waits."""
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:1,H100:1:mig,cpu=16,memory=64Gi")
    request.addfinalizer(gs.close)
    sample_quickly(gs)
    flags = ["--gpu", "A100:0.5", "--cpu", "2", "--memory", "4Gi"]
    holding(gs.cuda_job("bert", *flags, "--alert-on-gpu-utilization-low", "50"), 10 * GIB)
    gs.submit("nb", "--gpu", "A100:0.25")
    gs.cuda_job("piece", "--gpu", "H100:3g.40gb").use()
    gs.submit("plain", "--cpu", "1")
    gs.submit("waits", "--gpu", "A100:1")
    gs.foreigner = holding(gs.stranger(CUDA_VISIBLE_DEVICES=gs.gpu()["uuid"]), 2 * GIB).process.pid
    eventually(lambda: gs.gpu()["foreign_mib"] > 2048)
    eventually(lambda: any((p["gpu_memory_bytes"] or 0) > 10 * GIB for p in history(gs, "bert")))
    eventually(lambda: gs.show("bert")["alerts"])
    eventually(lambda: gs.show("piece")["usage"]["gpu"]["utilization"] is None)
    eventually(lambda: all(j["usage"]["memory"]["bytes"] for j in gs.json("top")["running"]))
    return gs


def row(text, start):
    return next(line for line in text.splitlines() if line.startswith(start))


def test_piped_it_prints_once_and_plainly(lived_in):
    text = lived_in("top", env={"LC_ALL": "C"}).stdout
    assert text.isascii() and "\033" not in text and "(simulated)" in text
    assert re.search(r"\[#{6,7}=+\.+\] .* 29.6Gi +39.4Gi +0%", row(text, "0 A100 40G"))
    assert row(text, "  bert").split() == ["bert", "#####=====", "10.4Gi", "19.7Gi", "0%"]
    assert row(text, "  nb").split() == ["nb", "=====", "0", "9.8Gi", "0%"]
    assert row(text, "  (").endswith(f"foreign, pid {lived_in.foreigner}")
    assert row(text, "  piece").split()[-3:] == ["?", "MIG", "3g.40gb"]
    assert "Jobs: 4 running (used/requested), 1 waiting" in text
    assert re.search(r"bert .* 10.4Gi/19.7Gi +0% +[\d.]+/2 +[\d.]+Mi/4Gi .*UtilizationLow", text)
    assert "█" in lived_in("top", "jobs", env=UTF8).stdout


def test_programs_get_who_is_on_each_card(lived_in):
    top = lived_in.json("top")
    node = top["nodes"][0]["name"]
    shown = lived_in.json("get", "node", node, "--show-workloads")
    cluster = yaml.safe_load(lived_in("cluster-info", "--show-gpu-allocation", "-o", "yaml").stdout)
    for view in top["nodes"][0], shown, cluster["nodes"][0]:
        (bert, nb), (piece,) = (gpu["allocations"] for gpu in view["gpus"])
        assert (bert["name"], bert["used_mib"]) == ("bert", 10 * 1024 + CONTEXT_MIB)
        assert (nb["request_mib"], piece["mig"]["profile"]) == (10110, "3g.40gb")
    for view in top, shown:
        assert [job["name"] for job in view["running"]] == ["bert", "nb", "piece", "plain"]
    assert [each["name"] for each in lived_in.json("get", "node")] == [node]
    assert f"This one is called {node}." in lived_in("get", "node", "other", status=2).stderr


@pytest.mark.parametrize(
    "view",
    [
        "get node --show-workloads",
        "get nodes --show-workloads",
        "cluster-info --show-gpu-allocation",
    ],
)
def test_who_shares_a_card_is_listed_under_it(lived_in, view):
    text = lived_in(*view.split()).stdout
    assert "simulated" in text and ("plain" in text) == ("workloads" in view)
    assert re.search(r"\n0 A100.*\n  bert .*\n  nb .*\n  \(.*\n1 H100.*\n  piece ", text)


def test_list_and_describe_show_use_and_alerts(lived_in):
    assert row(lived_in("list").stdout, "1 ").endswith("alert: GPUUtilizationLow")
    table = lived_in("list", "--show-resources").stdout
    assert row(table, "1 ").split()[3:6] == ["A100:0.5", "10.4Gi/19.7Gi", "0%"]
    assert row(table, "4 ").split()[3:6] == ["-", "-", "-"]
    assert [cell[0] for cell in row(table, "5 ").split()[4:9]] == ["-"] * 5
    text = lived_in("describe", "bert").stdout
    assert row(text, "GPU Utilization:").endswith(" 0% now, 0% on average")
    assert re.search(r"Memory used: +[\d.]+Mi now, [\d.]+Mi at its peak", text)
    assert "GPUUtilizationLow (attempt 1), firing since 2" in text and "below 50%" in text
    assert row(lived_in("describe", "piece").stdout, "GPU Utilization:").split()[2] == "unknown"
    assert "not running" in row(lived_in("describe", "waits").stdout, "GPU Utilization:")


def test_one_job_against_its_request(lived_in):
    text = lived_in("top", "bert", env=UTF8).stdout
    *figures, sparkline = row(text, "GPU memory").split()[2:]
    assert figures[:5] == ["10.4Gi", "-", "10.4Gi", "19.7Gi", "19.7Gi"] and sparkline[-1] == "▅"
    assert "simulated" in text and "GPUUtilizationLow: " in text
    assert row(lived_in("top", "piece").stdout, "GPU util").split()[2] == "unknown"
    assert "GPU" not in lived_in("top", "job", "plain").stdout
    assert "has used nothing" in lived_in("top", "waits").stdout
    assert history(lived_in, "waits") == []


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("bret", 'Did you mean "bert"?'),
        ("--interval 1ms", "--interval 1ms: expected from 100ms to 1h."),
        ("--interval soon", "--interval soon: "),
        ("--attempt 1", "--attempt needs the name of one job"),
        ("bert --attempt 2", "bert has had 1 attempt."),
    ],
)
def test_bad_input_is_named(lived_in, flags, expected):
    assert expected in lived_in("top", *flags.split(), status=2).stderr


def test_a_finished_job_keeps_its_spike_and_its_resolved_alert(gs, terminal):
    sample_quickly(gs)
    job = gs.cuda_job("spike", "--gpu", "0.5", "--alert-on-memory-usage-high", "50")
    job.use()
    eventually(lambda: history(gs, "spike"))
    address = job.alloc(16 * GIB)
    eventually(lambda: "alert: GPUMemoryHigh" in gs("list").stdout)
    job.free(address)
    eventually(lambda: "alert" not in gs("list").stdout)
    eventually(
        lambda: re.search(r"\*\.+$", row(gs("top", "spike", env={"LC_ALL": "C"}).stdout, "GPU m"))
    )
    job.process.communicate()
    assert "GPUMemoryHigh (attempt 1), resolved 2" in gs("describe", "spike").stdout
    assert "16.4Gi/19.7Gi" in gs("list", "--all", "--show-resources").stdout
    shown = terminal("top", "spike", env=UTF8 | {"NO_COLOR": "1"})
    shown.expect(b"Disk")
    assert shown.process.wait() == 0 and b"\033" not in shown.seen
    assert re.search(r"GPU memory +- +- +16.4Gi .*▇+▂+", shown.seen.decode())


def test_an_array_and_an_earlier_attempt(gs, gate):
    gs.submit("other")
    gs.submit("sweep", "--array", "0-1", "--gpu", "0.1", command=until(gate))
    running = gs.json("top", "sweep")["running"]
    assert [job["name"] for job in running] == ["sweep[0]", "sweep[1]"]
    gs.reach("sweep[1]", "Running")
    gs.submit("grown", "--gpu", "0.25", "--cpu", "1")
    gs.reach("grown", "Running")
    gs("suspend", "grown")
    gs("update", "grown", "--gpu", "0.5")
    gs("resume", "grown")
    gs.reach("grown", "Running")
    first, latest = (gs("top", "grown", *flags).stdout for flags in (["--attempt", "1"], []))
    assert "Attempt 1 of 2" in first and " 9.8Gi" in first and "19.7Gi" not in first
    assert "Attempt 2 of 2" in latest and "19.7Gi" in row(latest, "GPU memory")


@pytest.mark.parametrize(("ending", "status"), [(b"q", 0), (b"\x03", 0), (None, -signal.SIGTERM)])
def test_the_terminal_is_left_as_it_was(watch, ending, status):
    watcher = watch()
    watcher.sees(r"(?s)█.*bert.*q quits")
    terminal = watcher.terminal
    terminal.type(ending) if ending else terminal.process.terminate()
    terminal.expect(LEAVE)
    assert terminal.process.wait() == status and terminal.is_restored()
    assert terminal.seen.startswith(ENTER) and terminal.seen.endswith(b"\033[?25h" + LEAVE)


def test_ctrl_z_gives_the_terminal_back_and_takes_it_again(watch):
    watcher = watch()
    watcher.sees("q quits")
    watcher.terminal.type(b"\x1a")
    # With no shell above it, the kernel lets it go on at once.
    watcher.terminal.expect(LEAVE + ENTER)
    watcher.terminal.type(b"q")
    assert watcher.terminal.process.wait() == 0 and watcher.terminal.is_restored()


def test_it_follows_the_size_of_the_window(watch):
    watcher = watch("-n", "1h")
    watcher.sees(r"(?s)\n  bert .*q quits")
    watcher.resize(14, 100)
    assert "\n  bert" not in watcher.sees(r"(?s)bert, nb.*plain.*q quits")
    watcher.resize(5, 40)
    text = watcher.sees("Lines 1-4 of 12")
    assert re.search(r"0 A100 40G +\[.*\].* 0%\n", text) and "…\n" in text
    watcher.terminal.type(b"\033[B")
    watcher.sees("Lines 2-5 of 12")
    watcher.terminal.type(b"G")
    assert re.search(r"bert +10.4Gi/19.7Gi +0%", watcher.sees("Lines 9-12 of 12"))
    watcher.resize(1, 1)
    watcher.resize(30, 100)
    watcher.sees(r"(?s)\n  bert .*\nq quits")


def test_without_colour_or_utf8(watch):
    watcher = watch("bert", NO_COLOR="1", LC_ALL="C")
    watcher.sees(r"(?s)GPU memory [^\n]*=\n.*q quits")
    assert watcher.terminal.seen.isascii() and not re.search(rb"\[\d+m", watcher.terminal.seen)


@pytest.mark.parametrize(("flags", "env"), [(["--once"], {}), ([], {"TERM": "dumb"})])
def test_once_on_a_terminal(watch, flags, env):
    watcher = watch(*flags, **env)
    watcher.sees("plain")
    assert watcher.terminal.process.wait() == 0 and ENTER not in watcher.terminal.seen


def test_it_outlasts_the_server_and_redraws_only_what_changes(watch, gs):
    watcher = watch(gs=gs)
    watcher.sees("Jobs: 0 running")
    gs("server", "stop")
    assert "A100" in watcher.sees("the server is not running. Trying again")
    gs("server", "status", status=1)
    gs.submit("later")
    watcher.sees(r"(?s)later.*\nq quits")
    seen = watcher.terminal.seen
    assert seen.count(b"booked but unused") <= 2 and seen.count(b"A100") <= 2 and b"[2J" not in seen


def test_ctrl_c_gets_past_a_server_that_hangs(watch, gs):
    watcher = watch(gs=gs)
    watcher.sees("q quits")
    server = gs.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        watcher.sees("the server does not answer. Trying again")
        watcher.terminal.type(b"\x03")
        assert watcher.terminal.process.wait() == 0 and watcher.terminal.is_restored()
    finally:
        os.kill(server, signal.SIGCONT)


def test_on_a_shared_machine_owners_are_named_and_commands_are_not(lab):
    lab.alice.submit("hers", "--gpu", "0.5", "-e", "TOKEN=hunter2")
    lab.alice.reach("hers", "Running")
    assert row(lab.bob("top").stdout, "  hers").endswith(lab.alice.name)
    for view in ["top"], ["top", f"{lab.alice.name}/hers"], ["get", "node", "--show-workloads"]:
        shown = lab.bob(*view, "-o", "json").stdout
        assert "hers" in shown and "hunter2" not in shown
