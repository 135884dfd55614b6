#!/usr/bin/env python3
"""Measures an idle server, and one with 100,000 finished and 10,000 waiting workloads.

Commands go to an empty server and the full one in turns, so that both see the same machine. In
each, one job holds the only simulated GPU, and what is submitted joins the queue. It fails if a
target is missed.

    cmake -B build -DGPUSLICE_TESTS=ON && cmake --build build && bench/scale.py
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

ROUNDS = 101
RESTARTS = 5
SETTLE_S = 7  # past the sweep that follows a start
IDLE_S = 20
SIZES = "0.1", "0.25", "0.5", "1"


class Server:
    def __init__(self, build: Path, home: str) -> None:
        self.program, self.home = build / "gpuslice", home
        simulated = "A100:1,cpu=64,memory=512Gi"
        self.env = {"GPUSLICE_HOME": home, "GPUSLICE_SIMULATE": simulated, "PATH": os.defpath}

    def output(self, *words: str, text: str = "") -> str:
        return subprocess.run(
            [self.program, *words],
            env=self.env,
            input=text,
            text=True,
            capture_output=True,
            check=True,
        ).stdout

    def milliseconds(self, *words: str) -> float:
        command = [str(self.program), *words]
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
        began = time.perf_counter()
        if os.waitpid(os.posix_spawn(command[0], command, self.env, file_actions=quiet), 0)[1]:
            sys.exit(f"gpuslice {' '.join(words)} failed")
        return (time.perf_counter() - began) * 1000

    def pid(self) -> int:
        return int(json.loads(self.output("server", "start", "-o", "json"))["pid"])

    def close(self) -> None:
        self.output("server", "stop")


def figure(pid: int, name: str) -> int:
    return int(re.findall(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[0])


def judge(what: str, value: float, most: float, unit: str) -> bool:
    print(f"{what:52}{value:8.1f} {unit:6} (at most {most:g}){'' if value <= most else '  MISSED'}")
    return value <= most


def measure_idle(server: Server) -> list[bool]:
    server.output("run", "--gpu", "0.5", "--", "true")
    pid = server.pid()
    time.sleep(SETTLE_S)
    before = figure(pid, "voluntary_ctxt_switches")
    time.sleep(IDLE_S)
    wakes = figure(pid, "voluntary_ctxt_switches") - before
    return [
        judge("An idle server's resident memory", figure(pid, "VmRSS") / 1024, 10, "MiB"),
        judge(f"Its wakes in {IDLE_S} s", wakes, 0, ""),
    ]


def queue_up(server: Server, count: int) -> None:
    for first in range(0, count, 1000):
        jobs = [
            {"name": f"waits-{n}", "command": ["true"], "resources": {"gpu": SIZES[n % len(SIZES)]}}
            for n in range(first, min(count, first + 1000))
        ]
        server.output("apply", "-f", "-", text=json.dumps(jobs))


def measure_full(empty: Server, full: Server) -> list[bool]:
    submit = "submit", "one-more", "--suffix", "--gpu", "0.25", "--", "true"
    pairs = [(empty.milliseconds(*submit), full.milliseconds(*submit)) for _ in range(ROUNDS)]
    empty_ms, full_ms = (statistics.median(side) for side in zip(*pairs, strict=True))
    results = [
        judge(
            f"submit: {full_ms:.1f} ms, and {empty_ms:.1f} when empty",
            full_ms / empty_ms,
            2,
            "times",
        )
    ]
    for flags in ["--limit", "50"], ["--all", "--limit", "50"]:
        median = statistics.median(full.milliseconds("list", *flags) for _ in range(ROUNDS))
        results.append(judge(f"list {' '.join(flags)}", median, 20, "ms"))
    print(f"{'list, of all that wait':52}{full.milliseconds('list'):8.1f} ms")
    results.append(
        judge("The server's peak memory", figure(full.pid(), "VmHWM") / 1024, 100, "MiB")
    )
    restarts = []
    for _ in range(RESTARTS):
        full.output("server", "stop")
        restarts.append(full.milliseconds("describe", "holder"))
    return [
        *results,
        judge("A restart, to its first answer", statistics.median(restarts), 1000, "ms"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--finished", type=int, default=100_000)
    parser.add_argument("--waiting", type=int, default=10_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        homes = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2)]
        empty, full = (Server(options.build.resolve(), home) for home in homes)
        subprocess.run([options.build / "bench/fill", full.home, str(options.finished)], check=True)
        for server in empty, full:
            stack.callback(server.close)
        results = measure_idle(empty)
        for server in empty, full:
            server.output("submit", "holder", "--gpu", "1", "--", "sleep", "3600")
            stack.callback(server.output, "cancel", "*")
        queue_up(full, options.waiting)
        results += measure_full(empty, full)
        print(f"Cancelling all that wait took {full.milliseconds('cancel', 'waits-*'):.0f} ms")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
