#!/usr/bin/env python3
"""Measures the CPU time that gpuslice's own processes take while 100 jobs run.

Each job is a shell and a Python process with a context and memory on one of eight simulated A100s,
and has both alerts and an idle timeout. The time is the kernel's own count for the server, the
warden and the supervisors, and spans one storing of the samples. A real NVML's calls cost more
than the simulated ones.

    cmake -B build && cmake --build build && bench/sampling.py
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TARGET_PERCENT = 1.0
SETTLING_S = 10  # a job's first samples are closer together
JOB = """
import ctypes, time
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
assert not cuda.cuCtxSetCurrent(handle) and not cuda.cuMemAlloc_v2(ctypes.byref(handle), 1 << 30)
time.sleep(3600)
"""
FLAGS = [
    *("--gpu", "0.07", "--cpu", "0.01", "--memory", "64Mi", "--idle-timeout", "2h"),
    *("--alert-on-gpu-utilization-low", "50", "--alert-on-memory-usage-high", "90"),
]


def own_time_ns(server: int) -> Counter[str]:
    """By role, over the server and its children, which are the warden and the supervisors."""
    children = Path(f"/proc/{server}/task/{server}/children").read_text().split()
    times: Counter[str] = Counter()
    for pid in [str(server), *children]:
        role = Path(f"/proc/{pid}/comm").read_text().strip()
        for thread in Path(f"/proc/{pid}/task").iterdir():
            times[role] += int((thread / "schedstat").read_text().split()[0])
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"GPUSLICE_HOME": home, "GPUSLICE_SIMULATE": "A100:8"}

        def gpuslice(*words: str) -> bytes:
            return subprocess.check_output([options.build / "gpuslice", *words], env=env)

        try:
            command = ["sh", "-c", '"$0" -IS -c "$1"; true', sys.executable, JOB]
            gpuslice("submit", "job", "--array", f"1-{options.jobs}", *FLAGS, "--", *command)
            time.sleep(SETTLING_S)
            server = json.loads(gpuslice("server", "status", "-o", "json"))["pid"]
            before = own_time_ns(server)
            time.sleep(options.seconds)
            spent = own_time_ns(server) - before
            running = json.loads(gpuslice("top", "-o", "json"))["running"]
        finally:
            gpuslice("cancel", "*")
            gpuslice("server", "stop")

    measured = sum(job["usage"]["gpu"]["memory_bytes"] > 1 << 30 for job in running)
    if measured != options.jobs:
        sys.exit(f"only {measured} of {options.jobs} jobs ran and were measured")
    percents = {role: ns / options.seconds / 1e7 for role, ns in spent.items()}
    for role, percent in percents.items():
        print(f"{role:16} {percent:.2f}% of a core")
    total = sum(percents.values())
    print(f"{'all':16} {total:.2f}% of a core, for {options.jobs} jobs on simulated GPUs")
    return int(total >= TARGET_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
