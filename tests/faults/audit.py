"""Holds what the server says against what the jobs wrote down and what the kernel shows.

Each check yields a sentence for each promise that was broken.
"""

import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from faults.load import CORES, MEMORY_MIB, MIG_SLICES
from support import SIM_LIBS

COUNT_INSTANCES = """
import ctypes, pynvml as nvml
nvml.nvmlInit()
card, count = nvml.nvmlDeviceGetHandleByIndex(2), 0
for kind in range(nvml.NVML_GPU_INSTANCE_PROFILE_COUNT):
    try:
        profile = nvml.nvmlDeviceGetGpuInstanceProfileInfo(card, kind)
    except nvml.NVMLError:
        continue
    found, room = ctypes.c_uint(), (nvml.c_nvmlGpuInstance_t * 8)()
    nvml.nvmlDeviceGetGpuInstances(card, profile.id, room, ctypes.byref(found))
    count += found.value
print(count)
"""


def read_journal(path):
    """The runs of witness.c, by the byte that each locked."""
    runs, place = {}, -1
    for line in path.read_text().splitlines(keepends=True):
        place += len(line)
        entry = json.loads(line)
        runs.setdefault(entry.pop("of", place), {}).update(entry)
    return runs


def overbookings(runs, orders):
    for run in runs.values():
        used = Counter()
        room = defaultdict(lambda: 1, cores=CORES, memory=MEMORY_MIB, slices=8)
        for other in map(runs.get, run.get("together", [])):
            order = orders[other["label"].partition("/")[0]]
            used.update({"cores": order.cores, "memory": order.memory_mib})
            used[f"attempts of {other['id']}"] += 1
            used[f"card {other['cards']}"] += 1 if order.profile else order.portion
            used["slices"] += MIG_SLICES.get(order.profile, 0)
            if order.at_once:
                used[order.label] += 1 / order.at_once
        for what, amount in used.items():
            if amount > room[what] + 1e-9:
                yield f"overbooked: {amount} of {what} at the start of {run}"
        if run.get("allocation") and orders[run["label"].partition("/")[0]].kind != "loan":
            yield f"refused memory within its request: {run}"


def losses_and_repeats(runs, orders, workloads):
    names = Counter(each["name"] for each in workloads.values())
    children = Counter(each["parent"] for each in workloads.values())
    for order in orders.values():
        if order.id and order.id not in workloads:
            yield f"acknowledged and lost: {order}"
        elif order.id and order.kind != "pipeline" and workloads[order.id]["name"] != order.label:
            yield f"its id went to another: {order}"
        elif order.id and order.at_once and children[order.id] != order.n_members:
            yield f"members are missing: {order}"
        elif order.id and order.kind == "pipeline" and workloads[order.id]["state"] != "Succeeded":
            yield f"a pipeline failed: {order}: {workloads[order.id]['message']}"
        if names[order.label] > 1:
            yield f"stored twice: {order}"
    for (number, attempt), count in Counter((r["id"], r["attempt"]) for r in runs.values()).items():
        if count > 1:
            yield f"attempt {number}.{attempt} ran {count} times"
        if attempt > workloads.get(number, {"attempt": 0})["attempt"]:
            yield f"attempt {number}.{attempt} ran, and the server does not know of it"


def supervisor_of(home, number, attempt):
    """None if it never got as far as to say."""
    record = home / f"jobs/{number}.{attempt}/record"
    lines = record.read_text().splitlines() if record.exists() else []
    return json.loads(lines[0]).get("supervisor") if lines else None


def untruths_about(gs, workload, order, runs, killed):
    for attempt in workload["attempts"]:
        key, reason = (workload["id"], attempt["number"]), attempt["reason"]
        run = runs.get(key, {})
        if reason in ("", "Error"):
            if run.get("status", "nothing") != attempt["exit_code"]:
                yield f"attempt {key} is said to have exited with {attempt['exit_code']}: {run}"
            log = gs.request("GET", f"workloads/{key[0]}/logs?attempt={key[1]}").body.decode()
            if log.count(f"{run.get('label')} ends\n") != 1:
                yield f"attempt {key} has the log {log!r}"
        elif reason == "Lost":
            if supervisor_of(gs.home, *key) not in killed | {None}:
                yield f"attempt {key} is lost, though its supervisor was not killed"
        elif not (
            (reason == "Cancelled" and (order.cancelled or order.kind == "pipeline"))
            or (reason == "Preempted" and ("--preemptible" in order.flags or order.kind == "loan"))
            or (reason in ("Reclaimed", "GPUOutOfMemory") and order.kind == "loan")
        ):
            yield f"attempt {key} of a {order.kind} job ended as {reason}: {workload['message']}"
    reasons = [attempt["reason"] for attempt in workload["attempts"]]
    failures = sum(reason not in ("", "Cancelled", "Preempted", "Reclaimed") for reason in reasons)
    if workload["state"] == "Failed" and failures <= order.retries and not order.cancelled:
        yield f"{workload['id']} failed with retries left: {reasons}"
    if failures > order.retries + 1 or "" in reasons[:-1]:
        yield f"{workload['id']} was run again without cause: {reasons}"
    if workload["state"] == "Cancelled" and not (
        order.cancelled or order.after or order.retries > 2
    ):
        yield f"nobody cancelled {workload['id']}: {workload['message']}"
    if workload["state"] == "Succeeded" and reasons[-1:] != [""]:
        yield f"{workload['id']} succeeded without running"


def untruths(gs, runs, orders, workloads, killed):
    """How attempts are said to have ended. Arrays and pipelines count by their members."""
    by_attempt = {(run["id"], run["attempt"]): run for run in runs.values()}
    labels = {run["id"]: run["label"].partition("/")[0] for run in runs.values()}
    for number, workload in workloads.items():
        order = orders.get(labels.get(number, workload["name"].partition("[")[0]))
        if order and not workload["members"]:
            yield from untruths_about(gs, workload, order, by_attempt, killed)


def cgroups_of(home):
    """The server's own in each hierarchy, and those of its jobs."""
    name = 0xCBF29CE484222325
    for byte in bytes(home):
        name = (name ^ byte) * 0x100000001B3 % 2**64
    return [Path(f) for f, _, _ in os.walk("/sys/fs/cgroup") if f"gpuslice-{name:016x}" in f]


def mounts_of(home):
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return [line for line in lines if f"{home}/" in line]


def loop_devices_of(home):
    found = []
    for file in Path("/sys/block").glob("loop*/loop/backing_file"):
        try:
            found += [file.parts[3]] * (f"{home}/" in file.read_text())
        except OSError:
            continue
    return found


def count_instances(gs):
    (sim,) = (gs.home / "sim").iterdir()
    env = {"GPUSLICE_SIM_DIR": str(sim), "LD_LIBRARY_PATH": str(SIM_LIBS)}
    return int(gs("-c", COUNT_INSTANCES, program=sys.executable, env=env).stdout)


def leaks(gs):
    """Once all has ended and the server has stopped. We are alone in our namespace."""
    others = [p for p in psutil.process_iter(["cmdline"]) if p.pid not in (1, os.getpid())]
    left = {
        "processes": [(process.pid, process.info["cmdline"]) for process in others],
        "cgroups": cgroups_of(gs.home),
        "mounts": mounts_of(gs.home),
        "loop devices": loop_devices_of(gs.home),
        "MIG instances": count_instances(gs),
        "files": [
            *gs.home.glob("jobs/*/scratch*"),
            *gs.home.glob("jobs/*/ledger"),
            *gs.home.glob("scratch-use/*"),
        ],
    }
    return [f"leaked {what}: {found}" for what, found in left.items() if found]
