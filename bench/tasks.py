#!/usr/bin/env python3
"""Measures what a pipeline's task costs, and the memory that a large map takes.

A parent task takes turns, in a seeded random order, between calling a trivial task and starting
the baseline: the same Python, which imports asyncio and this module, and runs the same function.
The cost is the difference of their medians. As this module imports gpuslice, a second baseline
imports asyncio alone.

Then a parent maps that task over many inputs, and notes its own resident memory and the server's
after each tenth of them.

    cmake -B build && cmake --build build && bench/tasks.py
"""

# A task imports this module, so what only the measuring needs is imported where it is used.
import os
import sys
import time

if __name__ == "__main__":
    BUILD = os.environ.get("GPUSLICE_BUILD", os.path.join(os.path.dirname(__file__), "../build"))
    sys.path.insert(1, os.path.abspath(f"{BUILD}/lib/gpuslice/python"))

import gpuslice

WARM_UP_ROUNDS = 5

env = gpuslice.TaskEnvironment("bench")


@env.task
async def trivial(x: int) -> int:
    return x


@env.task
def time_calls(rounds: int) -> dict[str, list[float]]:
    import random
    import subprocess

    folders = [os.path.dirname(__file__), os.path.dirname(os.path.dirname(gpuslice.__file__))]
    baseline = f"import sys; sys.path += {folders}; import asyncio, tasks; "
    baseline += "asyncio.run(tasks.trivial(1))"
    lines = {"baseline": baseline, "asyncio alone": "import asyncio; asyncio.run(asyncio.sleep(0))"}
    times_ms: dict[str, list[float]] = {"task": [], **{name: [] for name in lines}}
    order = random.Random(1)

    async def measure() -> None:
        for number in range(-WARM_UP_ROUNDS, rounds):
            for name in order.sample(list(times_ms), len(times_ms)):
                started = time.perf_counter()
                if name in lines:
                    subprocess.run([sys.executable, "-c", lines[name]], check=True)
                elif await trivial(number) != number:
                    raise AssertionError("the task returned another value")
                if number >= 0:
                    times_ms[name].append((time.perf_counter() - started) * 1000)

    import asyncio

    asyncio.run(measure())
    return times_ms


def resident_mib(pid: int) -> float:
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


@env.task
def map_many(count: int, server_pid: int) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {"parent": [], "server": []}
    for index, value in enumerate(gpuslice.map(trivial, range(count), return_exceptions=False)):
        if value != index:
            raise AssertionError("the results are out of order")
        if (index + 1) % (count // 10) == 0:
            samples["parent"].append(resident_mib(os.getpid()))
            samples["server"].append(resident_mib(server_pid))
    return samples


def report(rounds: int, inputs: int, server_pid: int) -> None:
    import statistics

    cores = len(os.sched_getaffinity(0))
    print(f"Python {sys.version.split()[0]}; {cores} cores; load average {os.getloadavg()[0]:.2f}")
    print(f"{f'{rounds} rounds, in ms':20}{'median':>8}{'p10':>8}{'p90':>8}")
    medians = {}
    for name, times_ms in gpuslice.run(time_calls, rounds).result().items():
        deciles = statistics.quantiles(times_ms, n=10, method="inclusive")
        medians[name] = deciles[4]
        print(f"{name:20}{deciles[4]:8.1f}{deciles[0]:8.1f}{deciles[-1]:8.1f}")
    for name in "baseline", "asyncio alone":
        print(f"A task costs {medians['task'] - medians[name]:.1f} ms beyond {name}.")
    if inputs:
        started = time.perf_counter()
        samples = gpuslice.run(map_many, inputs, server_pid).result()
        print(f"\nA map over {inputs} inputs took {time.perf_counter() - started:.1f} s. In MiB:")
        for name, sizes in samples.items():
            print(f"{name:8}" + "".join(f"{size:7.1f}" for size in sizes))


def main() -> None:
    import argparse
    import json
    import subprocess
    import tempfile

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--state", help="where state is kept (default: TMPDIR)")
    parser.add_argument("--rounds", type=int, default=100, help="samples of each")
    parser.add_argument("--inputs", type=int, default=1000, help="of the map, or 0 for none")
    args = parser.parse_args()
    if args.rounds < 2 or (args.inputs and args.inputs < 10):
        parser.error("--rounds must be at least 2, and --inputs 0 or at least 10")
    program = os.path.abspath(f"{BUILD}/gpuslice")
    with tempfile.TemporaryDirectory(dir=args.state) as state:
        # Without its bytecode, which pip would have made, each task would compile the package.
        for name in [x for x in os.environ if x.startswith(("GPUSLICE_", "PYTHONDONTWRITE"))]:
            del os.environ[name]
        os.environ.update(GPUSLICE_HOME=state, GPUSLICE_PROGRAM=program)
        status = json.loads(subprocess.check_output([program, "server", "start", "-o", "json"]))
        try:
            report(args.rounds, args.inputs, status["pid"])
        finally:
            subprocess.run([program, "cancel", "*"], capture_output=True, check=False)
            subprocess.run([program, "server", "stop"], capture_output=True, check=False)


if __name__ == "__main__":
    main()
