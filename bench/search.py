#!/usr/bin/env python3
"""Measures pages of GET /api/v1/search among 100,000 workloads, over HTTP on loopback.

It fails if the median of any page is above 20 ms.

    cmake -B build -DGPUSLICE_TESTS=ON && cmake --build build && bench/search.py
"""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_MS = 20
ROUNDS = 21
SORTS = "name", "state", "owner", "project", "type", "started_at", "finished_at", "-duration"


class Page:
    def __init__(self, link: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection(link["origin"].removeprefix("http://"))
        self.connection.request("POST", "/api/v1/sessions", json.dumps({"code": link["code"]}))
        token = json.load(self.connection.getresponse())["token"]
        self.headers = {"Authorization": f"Bearer {token}"}

    def search(self, query: str) -> tuple[float, bytes]:
        start = time.perf_counter()
        self.connection.request("GET", f"/api/v1/search?{query}", headers=self.headers)
        body = self.connection.getresponse().read()
        return (time.perf_counter() - start) * 1000, body


def resident_mb(pid: str) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def measure(page: Page, pid: str, count: int) -> bool:
    queries = ["", f"offset={count - 50}", "q=llama", "q=nothing-like-it", "q=vision+sweep+77"]
    queries += ["state=Failed&project=vision&owner=user2&type=workspace", "q=e&sort=-name"]
    queries += [f"sort={sort}&offset={count // 2}" for sort in SORTS]
    before_mb = resident_mb(pid)
    print(f"The first search, which loads the list: {page.search('')[0]:.0f} ms")
    print(f"{'median ms':>9} {'worst':>6} {'KB':>4} {'total':>7}  query")
    medians: list[float] = []
    for query in queries:
        times, bodies = zip(*(page.search(query) for _ in range(ROUNDS)), strict=True)
        medians.append(statistics.median(times))
        size, total = len(bodies[0]) // 1000, json.loads(bodies[0])["total"]
        print(f"{medians[-1]:9.1f} {max(times):6.1f} {size:4} {total:7}  {query}")
    print(f"The server's memory grew from {before_mb:.1f} to {resident_mb(pid):.1f} MB")
    return max(medians) <= TARGET_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--workloads", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"GPUSLICE_HOME": home, "GPUSLICE_SIMULATE": "A100:1"}
        env["GPUSLICE_URL"] = "local"

        def gpuslice(*words: str) -> dict[str, str]:
            command = [str(options.build / "gpuslice"), *words, "-o", "json"]
            return dict(json.loads(subprocess.check_output(command, env=env)))

        subprocess.run([options.build / "bench/fill", home, str(options.workloads)], check=True)
        try:
            page = Page(gpuslice("ui", "--no-browser"))
            return not measure(page, gpuslice("server", "status")["pid"], options.workloads)
        finally:
            subprocess.run([options.build / "gpuslice", "server", "stop"], env=env, check=False)


if __name__ == "__main__":
    sys.exit(main())
