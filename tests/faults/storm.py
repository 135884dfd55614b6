"""Usage: storm.py FOLDER SEED KILLS

Submits a mixed load while it kills the server, supervisors and the warden, lets all end, and
prints a report as JSON. The seed fixes the load, and the order and pace of the kills; what each
kill interrupts is up to the machine.

It must be the first process of a pid namespace, where it can see and kill only what it started.
"""

import contextlib
import itertools
import json
import os
import random
import shutil
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from faults import audit, load
from support import BUILD, eventually
from support.server import Gpuslice, copy_of_the_build

MOST_UNFINISHED = 16
MEAN_PAUSE_S = 0.12
DRAIN_S = 90

ROLES = {"server": "server run", "warden": "_warden", "supervisor": "_supervise"}
BLOWS = {
    ("server",): 6,
    ("supervisor",): 6,
    ("warden",): 3,
    ("server", "warden"): 1,
    ("server", "supervisor"): 1,
    ("server", "warden", "supervisor"): 1,
}


def players(role):
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.NoSuchProcess):
            words = process.cmdline()[1:]
            # Between fork and exec, a child looks like its parent.
            plays = " ".join(words).startswith(ROLES[role])
            if plays and (process.parent() or psutil.Process(1)).cmdline()[1:] != words:
                yield process


class Storm:
    def __init__(self, folder, seed):
        # A copy, so that the build may change during a long run.
        program = copy_of_the_build(folder / "installed")
        self.witness = [shutil.copy(BUILD / "tests/faults/witness", folder), folder / "journal"]
        (folder / "journal").touch()
        self.gs = Gpuslice(folder / "home", load.MACHINE, program)
        self.gs.env["GPUSLICE_PROGRAM"] = program
        self.gs.env["PYTHONPATH"] = str(folder / "installed/lib/gpuslice/python")
        self.seed = seed
        self.orders, self.kills, self.killed = {}, Counter(), set()
        self.complaints, self.refusals = Counter(), []
        self.submitting, self.over = threading.Event(), threading.Event()

    def unfinished(self):
        answer = self.gs("list", "-o", "json", status=None)
        return None if answer.returncode else json.loads(answer.stdout)

    def feed(self):
        rng, earlier = random.Random(f"load {self.seed}"), None
        for number in itertools.count():
            while len(self.unfinished() or []) >= MOST_UNFINISHED and not self.over.wait(0.03):
                pass
            if self.over.is_set():
                return
            order = self.orders[f"j{number}"] = load.draw(rng, f"j{number}", earlier)
            self.submitting.set()
            client = load.submit(self.gs, order, self.witness, rng.choice([0, 50, 200, 500, 1200]))
            if client.returncode == 2 and not order.after:
                self.refusals.append(f"refused: {client.stderr}")
            elif not order.id:
                self.complaints[client.stderr.splitlines()[-1].replace(str(self.gs.home), "")] += 1
            elif order.kind != "pipeline":
                if rng.random() < 0.06 and earlier:
                    earlier.cancelled = True
                    self.gs("cancel", "--no-wait", earlier.id, status=None)
                earlier = order
            self.gs.end_clients()
            self.gs.processes.clear()

    def strike(self, rng):
        (roles,) = rng.choices(list(BLOWS), list(BLOWS.values()))
        pause_s, aim_s, pick = (
            rng.expovariate(1 / MEAN_PAUSE_S),
            rng.uniform(-0.02, 0.02),
            rng.random(),
        )
        time.sleep(pause_s)
        found = {role: list(players(role)) for role in roles}
        # Half of the blows are aimed at the few milliseconds in which a job is stored and started.
        if aim_s > 0:
            self.submitting.clear()
            self.submitting.wait(MEAN_PAUSE_S)
            time.sleep(aim_s)
        for role, processes in found.items():
            # The newest supervisor is the spare, which that job gets.
            for victim in processes[-1 if aim_s > 0 else int(pick * len(processes)) :][:1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.kill()
                    self.kills[role] += 1
                    self.killed.add(victim.pid)

    def prove_the_eyes(self):
        """What is not found afterwards has to be found while it is there."""
        gs = self.gs
        gs.submit("seen", "--gpu", "1g.5gb", "--disk", "8Mi")
        gs.reach("seen", "Running")
        seen = {leak.partition(":")[0].removeprefix("leaked ") for leak in audit.leaks(gs)}
        assert seen == {"processes", "cgroups", "mounts", "loop devices", "MIG instances", "files"}
        gs("delete", "seen")

    def rage(self, n_kills):
        rng = random.Random(f"kills {self.seed}")
        with ThreadPoolExecutor(1) as pool:
            feeder = pool.submit(self.feed)
            try:
                while self.kills.total() < n_kills and not feeder.done():
                    self.strike(rng)
            finally:
                self.over.set()
            feeder.result()

    def all_workloads(self):
        return {each["id"]: each for each in self.gs.json("list", "--all")}

    def judge(self):
        gs, broken = self.gs, list(self.refusals)
        with contextlib.suppress(AssertionError):
            eventually(lambda: self.unfinished() == [] or time.sleep(0.1), DRAIN_S)
        broken += [f"stuck: {w['id']} {w['state']} {w['message']}" for w in self.unfinished()]
        workloads, runs = self.all_workloads(), audit.read_journal(self.witness[1])
        broken += audit.losses_and_repeats(runs, self.orders, workloads)
        broken += audit.overbookings(runs, self.orders)
        broken += audit.untruths(gs, runs, self.orders, workloads, self.killed)
        # It takes all that there is, so it starts only if nothing is still booked.
        everything = ["--gpu", "2", "--cpu", load.CORES, "--memory", f"{load.MEMORY_MIB}Mi"]
        gs.submit("last", *everything, command=["true"])
        if gs("wait", "last", "--timeout", "30s", status=None).returncode:
            broken.append(f"still booked: {gs.show('last')['message']}")
        gs.close()
        with contextlib.suppress(AssertionError):
            eventually(lambda: not audit.leaks(gs), 10)
        endings = Counter(a["reason"] for w in workloads.values() for a in w["attempts"])
        return {
            "broken": broken + audit.leaks(gs),
            "kills": self.kills,
            "acknowledged": Counter(order.kind for order in self.orders.values() if order.id),
            "not_acknowledged": self.complaints,
            "workloads": len(workloads),
            "attempts": {reason or "Succeeded": count for reason, count in endings.items()},
            "most_at_once": max(len(run.get("together", [])) for run in runs.values()),
        }


def reap_until_the_end_of(child):
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    assert os.getpid() == 1, __doc__
    if child := os.fork():
        reap_until_the_end_of(child)
    storm = Storm(Path(sys.argv[1]), sys.argv[2])
    storm.prove_the_eyes()
    storm.rage(int(sys.argv[3]))
    print(json.dumps(storm.judge()))
