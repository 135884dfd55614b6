#!/usr/bin/env python3
"""Measures how soon a submitted job starts, beside task-spooler, pueue and Slurm.

Latency runs from just before the submit command is spawned to the first instruction of the job's
main(), on a server that is running and idle. The contestants take turns in a seeded random order,
so that all see the same machine. "direct" spawns the job itself, and is the floor.

Throughput is jobs per second, from the first of a row of submit commands to the start of the last
job. Each queue runs as many jobs at once as there are cores, or four quarters of a GPU.

gpuslice syncs each job to disk before it starts, and task-spooler keeps its queue in memory, so the
file system of --state matters. A peer is left out unless it is on the PATH. Slurm also needs root
and a network of its own: run this under `unshare --net`.

    cmake -B build -DGPUSLICE_TESTS=ON && cmake --build build && bench/latency.py
"""

import argparse
import json
import os
import random
import select
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from peers import PEERS, Peer

PATIENCE_S = 60
PAUSE_S = 0.03  # lets the last job's end be recorded before the next one is timed
WARM_UP_ROUNDS = 5
THROUGHPUT_ROUNDS = 3
STAMP_BYTES = 8


@dataclass
class Contestant(Peer):
    latencies_ms: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)

    def summary(self) -> dict[str, float]:
        deciles = statistics.quantiles(self.latencies_ms, n=10, method="inclusive")
        return {
            "median_ms": statistics.median(self.latencies_ms),
            "min_ms": min(self.latencies_ms),
            "p10_ms": deciles[0],
            "p90_ms": deciles[-1],
            "max_ms": max(self.latencies_ms),
            "jobs_per_s": statistics.median(self.rates),
        }


@dataclass
class Stopwatch:
    """Times jobs that write the clock to a named pipe, so that nothing has to poll."""

    job: list[str]
    pipe: int

    def submit(self, who: Contestant) -> None:
        command = who.submit + ([shlex.join(self.job)] if who.takes_a_line else self.job)
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        pid = os.posix_spawn(command[0], command, who.env, file_actions=quiet)
        if os.waitpid(pid, 0)[1] != 0:
            sys.exit(f"{who.name}: the submit command failed")

    def next_start_ns(self, who: Contestant) -> int:
        if not select.select([self.pipe], [], [], PATIENCE_S)[0]:
            sys.exit(f"{who.name}: no job started within {PATIENCE_S} s")
        return int.from_bytes(os.read(self.pipe, STAMP_BYTES), sys.byteorder)

    def seconds_to_start(self, who: Contestant, n_jobs: int) -> float:
        time.sleep(PAUSE_S)
        begun_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        for _ in range(n_jobs):
            self.submit(who)
        return (max(self.next_start_ns(who) for _ in range(n_jobs)) - begun_ns) / 1e9


def start_contestants(stack: ExitStack, program: str, state: Path) -> list[Contestant]:
    env = {k: v for k, v in os.environ.items() if not k.startswith(("GPUSLICE_", "TS_"))}
    env |= {"GPUSLICE_HOME": str(state / "gpuslice"), "GPUSLICE_SIMULATE": "A100:1"}
    subprocess.run([program, "server", "start"], env=env, stdout=subprocess.DEVNULL, check=True)
    stack.callback(subprocess.run, [program, "server", "stop"], env=env, stdout=subprocess.DEVNULL)
    submit = [program, "submit", "bench", "--suffix"]
    contestants = [
        Contestant("direct", [], env),
        Contestant("gpuslice, CPU", [*submit, "--"], env),
        Contestant("gpuslice, simulated 0.25 GPU", [*submit, "--gpu", "0.25", "--"], env),
    ]
    for start in PEERS:
        (folder := state / start.__name__).mkdir()
        if peer := start(stack, folder, env):
            contestants.append(Contestant(**vars(peer)))
        else:
            print(f"{start.__name__} is left out: see --help.", file=sys.stderr)
    return contestants


def measure(contestants: list[Contestant], watch: Stopwatch, rounds: int, n_jobs: int) -> None:
    order = random.Random(1)
    for number in range(-WARM_UP_ROUNDS, rounds):
        for who in order.sample(contestants, len(contestants)):
            if number < who.most_samples:
                seconds = watch.seconds_to_start(who, 1)
                who.latencies_ms += [seconds * 1000] if number >= 0 else []
    for _ in range(THROUGHPUT_ROUNDS):
        for who in order.sample(contestants, len(contestants)):
            count = min(n_jobs, who.most_samples)
            who.rates.append(count / watch.seconds_to_start(who, count))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--state", type=Path, help="where state is kept (default: TMPDIR)")
    parser.add_argument("--rounds", type=int, default=100, help="latency samples of each")
    parser.add_argument("--jobs", type=int, default=500, help="jobs in a row, for throughput")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    # More stamps than this would not fit in the pipe while the row is being submitted.
    if args.rounds < 2 or not 1 <= args.jobs <= 8000:
        parser.error("--rounds must be at least 2, and --jobs from 1 to 8000")
    if not (args.build / "bench/stamp").exists() or not (args.build / "gpuslice").exists():
        parser.error(f"build {args.build} with -DGPUSLICE_TESTS=ON first")
    return args


def main() -> None:
    args = parse_arguments()
    build, load = args.build.resolve(), os.getloadavg()[0]
    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=args.state))).resolve()
        os.mkfifo(state / "stamps")
        pipe = os.open(state / "stamps", os.O_RDWR)
        stack.callback(os.close, pipe)
        contestants = start_contestants(stack, str(build / "gpuslice"), state)
        watch = Stopwatch([str(build / "bench/stamp"), str(state / "stamps")], pipe)
        measure(contestants, watch, args.rounds, args.jobs)
        time.sleep(10 * PAUSE_S)

    results = {who.name: who.summary() for who in contestants}
    cores = len(os.sched_getaffinity(0))
    if args.json:
        print(json.dumps({"cores": cores, "load": load, "results": results}, indent=2))
        return
    print(f"{args.rounds} rounds; {cores} cores; load average {load:.2f} at the start")
    print(f"{'':28}" + "".join(f"{column:>12}" for column in results["direct"]))
    for name, figures in results.items():
        print(f"{name:28}" + "".join(f"{figure:12.2f}" for figure in figures.values()))


if __name__ == "__main__":
    main()
