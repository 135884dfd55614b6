"""`advise` and --auto-size, on simulated cards. tests/unit/test_advice.c has the arithmetic."""

import re
import shlex
import sys

import pytest

from support import GIB, MIB, ROOT
from support.limits import shell


def takes(*amounts):
    return [sys.executable, "-IS", ROOT / "tests/support/sized_job.py", *amounts]


def takes_in_turn(amounts):
    return ["sh", "-c", f'for mib in {amounts}; do "$@" $mib || exit; done', "-", *takes()]


def fills(mib):
    return ["dd", "if=/dev/zero", "of=/dev/null", f"bs={mib}M", "count=1", "status=none"]


def gpu_of(document):
    return document["resources"]["gpu"]


def dry(gs, name, *flags):
    return gs.submit(name, "--dry-run", *flags, command=["true"])


def reasons(gs, name):
    return [attempt["reason"] for attempt in gs.show(name)["attempts"]]


def test_a_tenth_is_advised_and_ten_then_share_the_card(machine, gate):
    gs = machine("A100:1")
    first = gs("run", "bert", "--gpu", "A100:1", "--", *takes(3072))
    assert "used 3.4Gi of its 39.4Gi of GPU memory" in first.stderr.splitlines()[-1]
    assert "try --gpu A100:0.098 --cpu" in first.stderr.splitlines()[-1]

    advice = gs.json("advise", "bert")
    assert 0.09 <= gpu_of(advice)["portion_request"] <= 0.1
    assert advice["asked"] == gs.show("bert")["resources"]
    assert advice["resources"] == dry(gs, "bert", *shlex.split(advice["flags"]))["resources"]
    assert (advice["confidence"], advice["simulated"]) == ("low", True)
    hours = advice["gpu_hours"]
    assert hours["saved"] == pytest.approx(hours["booked"] * 0.902, rel=0.01)
    lines = [" ".join(line.split()) for line in gs("advise", "bert").stdout.splitlines()]
    assert advice["flags"] in lines and "RESOURCE ASKED USED ADVICE" in lines
    assert re.match(r"GPU A100:1 3.4Gi at its peak.* A100:0.098 \(3.8Gi\)$", lines[3])

    flags = ["--suffix", "--gpu", "A100:1", "--auto-size", "--env", f"GATE={gate}"]
    names = [gs.submit("bert", *flags, command=takes(3072))["name"] for _ in range(10)]
    for name in names:
        gs.await_log(name, "holding")
    assert [gs.state(name) for name in names] == ["Running"] * 10
    gate.touch()
    gs("wait", *names)
    assert gs.json("advise", "bert")["confidence"] == "high"


def test_run_is_silent_when_the_request_was_used_or_is_needed(gs):
    assert "advise" not in gs("run", "job", "--gpu", "0.25", "--", *takes(9000)).stderr
    assert "advise" not in gs("run", "job", "--gpu", "0.25", "--", *takes(100)).stderr
    assert gs("run", "-q", "other", "--gpu", "1", "--", *takes(100)).stderr == ""


def test_a_gpu_that_was_never_used_is_dropped_and_offered_again_now_and_then(gs):
    counts = []
    for _ in range(9):
        gs("run", "prep", "--gpu", "1", "--auto-size", "--", "true")
        counts.append(gpu_of(gs.show("prep"))["count"])
    assert counts == [1, 1, 0, 0, 0, 0, 0, 1, 0]
    advice = gs.json("advise", "prep")
    assert gpu_of(advice)["count"] == 0 and "--gpu" not in advice["flags"]
    result = gs("run", "prep", "--gpu", "1", "--auto-size", "--", *takes(100))
    assert "It never used its GPU" in result.stderr
    assert reasons(gs, "prep") == ["Error", ""]


def test_unused_gpus_are_dropped_until_the_job_fails_without(machine):
    gs = machine("A100:4")
    gs("run", "wide", "--gpu", "4", "--", *takes(38000, 38000))
    assert gs.json("advise", "wide")["flags"].startswith("--gpu 2 ")
    gs("run", "wide", "--gpu", "4", "--auto-size", "--", *takes(1, 1, 1))
    assert reasons(gs, "wide") == ["Error", ""]


def test_saying_nothing_of_a_gpu_is_not_asking_for_none(gs):
    gs("run", "job", "--gpu", "1", "--", *takes(100))
    assert gpu_of(dry(gs, "job", "--auto-size"))["count"] == 1
    assert gpu_of(dry(gs, "job", "--auto-size", "--gpu", "0"))["count"] == 0


def test_a_job_whose_input_is_used_up_is_not_run_again(gs):
    command = ["sh", "-c", 'cat; "$@"', "-", *takes(5000)]
    result = gs("run", "fed", "--gpu", "0.05", "--auto-size", "--", *command, input="x", status=1)
    assert "piped input is used up" in result.stderr and reasons(gs, "fed") == ["GPUOutOfMemory"]


def test_members_that_wait_start_at_the_size_that_worked(gs):
    gs.submit("sweep", "--gpu", "0.05", "--auto-size", "--array", "1-3%1", command=takes(9000))
    gs("wait", "sweep")
    assert [gs.show(f"sweep[{i}]")["attempt"] for i in (1, 2, 3)] == [2, 1, 1]


def test_unlike_cards_get_a_size_and_the_alternatives(machine):
    gs = machine("A100:1,T4:1,H100:1:mig")
    gs("run", "pinned", "--gpu", "A100:1", "--", *takes(6000))
    advice = gs.json("advise", "pinned")
    assert advice["flags"].startswith("--gpu A100:0.18 ")
    assert [other["flags"] for other in advice["alternatives"]] == [
        "--gpu T4:0.49",
        "--gpu 1g.10gb",
    ]

    gs("run", "anywhere", "--gpu", "1", "--", *takes(6000))
    assert 6.7 * GIB < gpu_of(gs.json("advise", "anywhere"))["memory_request_bytes"] < 7.3 * GIB

    gs("run", "part", "--gpu", "7g.80gb", "--", *takes(12000))
    assert gpu_of(gs.json("advise", "part"))["mig_profile"] == "1g.20gb"


def test_running_out_is_only_a_lower_bound(gs):
    gs("run", "big", "--gpu", "0.1", "--", *takes(5000), status=1)
    advice = gs.json("advise", "big")
    assert advice["lower_bound"] and gpu_of(advice)["portion_request"] == 0.2
    assert "only a lower bound" in gs("advise", "big").stdout
    gs("run", "big", "--gpu", "0.1", "--auto-size", "--", *takes(5000))
    assert reasons(gs, "big") == [""]
    advice = gs.json("advise", "big")
    assert not advice["lower_bound"] and gpu_of(advice)["portion_request"] == 0.16


def test_a_job_that_follows_its_slice_is_shrunk_once_at_most(gs):
    portions = []
    for _ in range(4):
        gs("run", "server", "--gpu", "1", "--auto-size", "--", *takes("50%"))
        portions.append(gpu_of(gs.show("server"))["portion_request"])
    assert portions == [1, 0.58, 1, 1]
    assert gs.json("advise", "server")["follows_slice"]
    assert "follows its slice" in gs("advise", "server").stdout

    gs("run", "named", "--gpu", "1", "--", "sh", "-c", '"$@"', "/bin/vllm", *takes("30%"))
    assert gpu_of(gs.json("advise", "named"))["portion_request"] == 1
    gs("run", "named", "--gpu", "1", "--", "sh", "-c", '"$@"', "/vllm/python", *takes("30%"))
    assert gpu_of(gs.json("advise", "named"))["portion_request"] < 0.4


def test_a_crash_shrinks_nothing(gs):
    gs("run", "broken", "--gpu", "1", "--memory", "8Gi", "--", "false", status=1)
    assert gs.json("advise", "broken")["confidence"] == "low"
    again = dry(gs, "broken", "--gpu", "1", "--memory", "8Gi", "--auto-size")
    assert again["resources"] == gs.show("broken")["resources"]
    assert "no finished run" in again["notes"][0]


def test_gpu_memory_grows_until_the_job_fits_without_using_retries(gs):
    command = takes_in_turn("2500 5000")
    result = gs("run", "growing", "--gpu", "0.05", "--auto-size", "--", *command)
    assert reasons(gs, "growing") == ["GPUOutOfMemory", "GPUOutOfMemory", ""]
    assert "GPUOutOfMemory" in result.stderr or "ran out of GPU memory" in result.stderr
    workload = gs.show("growing")
    assert (gpu_of(workload)["portion_request"], workload["failures"]) == (0.2, 0)
    assert workload["asked"]["gpu"]["portion_request"] == 0.05


@pytest.mark.parametrize(
    "project, flags, last_mib",
    [([], [], 40443), ([], ["--auto-size-max-gpu-memory", "6Gi"], 4044), (["0.3"], [], 11324)],
)
def test_growth_stops_at_the_ceiling(gs, project, flags, last_mib):
    """It does not try a size that is below what the job has already been refused."""
    for limit in project:
        gs("project", "update", "default", "--gpu-limit", limit)
    command = takes_in_turn("2500 8500 39000 50000")
    gs("run", "endless", "--gpu", "0.05", "--auto-size", *flags, "--", *command, status=1)
    workload = gs.show("endless")
    assert workload["reason"] == "GPUOutOfMemory"
    assert "--auto-size has reached its ceiling" in workload["message"]
    assert workload["gpus"][0]["limit_mib"] == last_mib


def test_growth_and_advice_stop_at_the_most_for_a_job(gs):
    gs("project", "update", "default", "--max-gpu", "0.3")
    command = takes_in_turn("2500 8500 39000")
    gs("run", "endless", "--gpu", "0.05", "--auto-size", "--", *command, status=1)
    assert "--auto-size has reached its ceiling" in gs.show("endless")["message"]
    assert gs.show("endless")["gpus"][0]["limit_mib"] <= 0.3 * 40443
    assert gpu_of(gs.json("advise", "endless"))["portion_request"] == 0.3


def test_advice_for_a_job_with_a_config_points_to_configs(gs):
    gs("config", "create", "whole", "--gpu", "1")
    gs("project", "update", "default", "--configs-only")
    assert (
        "try a smaller config" in gs("run", "job", "--config", "whole", "--", *takes(3072)).stderr
    )
    assert "takes only configs" in gs("advise", "job").stdout


def test_host_memory_grows_too(gs):
    gs("run", "host", "--memory-limit", "32Mi", "--auto-size", "--", *fills(100))
    assert reasons(gs, "host") == ["OOMKilled", "OOMKilled", ""]
    memory = gs.json("advise", "host")["resources"]["memory"]
    assert 100 * MIB < memory["request_bytes"] <= memory["limit_bytes"] == 128 * MIB

    flags = ["--memory-limit", "32Mi", "--auto-size", "--auto-size-max-memory", "48Mi"]
    gs("run", "capped", *flags, "--", *fills(100), status=137)
    assert gs.show("capped")["resources"]["memory"]["limit_bytes"] == 48 * MIB
    assert "needs --auto-size" in gs("run", *flags[3:], "--", "true", status=125).stderr


def test_advice_stays_within_the_project_and_is_not_shared_between_projects(gs):
    gs("project", "create", "small", "--gpu-quota", "0.2", "--gpu-limit", "0.2")
    gs("run", "job", "-p", "small", "--gpu", "0.2", "--", *takes(8000), status=1)
    assert (
        gpu_of(dry(gs, "job", "-p", "small", "--gpu", "1", "--auto-size"))["portion_request"] == 0.2
    )
    assert "less than it needs" in gs("advise", "job", "-p", "small").stdout
    assert gpu_of(dry(gs, "job", "--gpu", "1", "--auto-size"))["portion_request"] == 1


def test_an_array_is_one_run_with_the_peak_of_its_largest_member(gs):
    line = f'{shlex.join(map(str, takes()))} "$GPUSLICE_ARRAY_INDEX"'
    gs.submit("sweep", "--gpu", "0.25", "--array", "4000,100,200", command=shell(line))
    gs("wait", "sweep")
    advice = gs.json("advise", "sweep")
    assert len(advice["runs"]) == 1 and advice["used"]["gpu"]["peak_memory_bytes"] > 4000 * MIB


def test_applying_a_file_twice_changes_nothing_though_the_advice_has(gs, tmp_path):
    gs("run", "job", "--gpu", "1", "--", *takes(1000))
    path = tmp_path / "job.yaml"
    path.write_text("name: job\nauto_size: true\nresources: {gpu: 1}\ncommand: [sleep, '1000']\n")
    (first,) = gs.json("apply", "-f", path)
    assert gpu_of(first)["portion_request"] < 0.05
    gs("update", "job", "--gpu", "0.5")
    assert gs.json("apply", "-f", path)[0]["unchanged"]
    path.write_text(gs("get", "workload", "job", "-o", "yaml").stdout)
    assert gs.json("apply", "-f", path)[0]["unchanged"]
