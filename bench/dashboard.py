#!/usr/bin/env python3
"""Times the dashboard in Chromium, among 100,000 workloads and with 1,000 GPUs.

The workloads are in a real server's store. The GPUs are not: the page is handed an overview of 125
nodes, with 4 workloads on most cards, and bench/overview.c times the server's part of that.
It fails if any median is above 250 ms of the page's own CPU time.

    cmake -B build -DGPUSLICE_TESTS=ON && cmake --build build && .venv/bin/python bench/dashboard.py
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

TARGET_MS = 250
ROUNDS = 9
USABLE_MIB = 40443

# From the step until the frame after the one in which the selected element has changed.
TIMED = """async ([step, selector]) => {
    const read = () => document.querySelector(selector)?.outerHTML;
    const frame = () => new Promise(requestAnimationFrame);
    const [before, start] = [read(), performance.now()];
    if (step.startsWith("/")) {
        history.pushState(null, "", step);
        dispatchEvent(new Event("popstate"));
    } else {
        [...document.querySelectorAll("button")].find((b) => b.textContent === step).click();
    }
    while (!read() || read() === before) await frame();
    await frame();
    return performance.now() - start;
}"""


def large_overview() -> dict[str, Any]:
    chance = random.Random(0)

    def gpu(index: int, first_id: int, sharers: int) -> dict[str, Any]:
        booked = USABLE_MIB // sharers
        tenants: list[dict[str, Any]] = [
            {"id": first_id + i, "name": f"bert-{first_id + i}", "project": "nlp", "owner": "user1"}
            | {"request_mib": booked, "limit_mib": booked, "utilization": 20}
            | {"used_mib": int(booked * chance.uniform(0.1, 1))}
            for i in range(sharers if chance.random() < 0.9 else sharers // 2)
        ]
        used = sum(tenant["used_mib"] for tenant in tenants)
        card = {"index": index, "model": "A100 40G", "usable_mib": USABLE_MIB, "utilization": 60}
        return card | {"booked_mib": booked * len(tenants), "used_mib": used, "tenants": tenants}

    nodes: list[dict[str, Any]] = [
        {
            "name": f"node-{number:03}",
            "cpu": {"total_millis": 128_000, "booked_millis": 64_000},
            "memory": {"total_bytes": 1 << 40, "booked_bytes": 1 << 39},
            "gpus": [gpu(i, 32 * number + 4 * i, 4 if number % 5 else 1) for i in range(8)],
        }
        for number in range(125)
    ]
    running = sum(len(card["tenants"]) for node in nodes for card in node["gpus"])
    return {"workloads": {"running": running, "pending": 0}, "queue": [], "nodes": nodes}


def measure(page: Page, pictures: Path | None) -> bool:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu_ms() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return float(1000 * next(m["value"] for m in metrics if m["name"] == "TaskDuration"))

    def row(title: str, step: Callable[[int], str], selector: str, reset: str = "") -> bool:
        walls, cpus = [], []
        for number in range(ROUNDS):
            if reset:
                page.evaluate(TIMED, [reset, "h1"])
            before = cpu_ms()
            walls.append(page.evaluate(TIMED, [step(number), selector]))
            cpus.append(cpu_ms() - before)
        print(f"{statistics.median(walls):7.0f} {statistics.median(cpus):7.0f}  {title}")
        if pictures:
            page.screenshot(path=pictures / f"{title}.png", full_page=True)
        return statistics.median(cpus) <= TARGET_MS

    answer = json.dumps(large_overview())
    page.route("**/api/v1/overview*", lambda route: route.fulfill(body=answer))
    page.evaluate(TIMED, ["/workloads", "tbody"])
    first = "tbody a"
    print("wall ms  CPU ms")
    results = [
        row("the next page", lambda _: "Next", first),
        row("sorting by name", lambda _: "Name", first),
        row("a search", lambda number: f"/workloads?q={number + 1}7", first),
        row("the map of 1,000 GPUs", lambda _: "/", ".map a", reset="/targets"),
        row("one node's bars", lambda number: f"/?node=node-00{number}", ".node h3"),
    ]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--pictures", type=Path, help="a folder for a screenshot of each step")
    options = parser.parse_args()
    program = options.build / "gpuslice"
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        env = os.environ | {"GPUSLICE_HOME": home, "GPUSLICE_SIMULATE": "A100:1"}
        env["GPUSLICE_URL"] = "local"
        subprocess.run([options.build / "bench/fill", home, "100000"], check=True)
        try:
            ask = [program, "ui", "--no-browser", "-o", "json"]
            link = json.loads(subprocess.check_output(ask, env=env))
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(f"{link['origin']}/#signin={link['code']}")
            page.locator(".bar").wait_for()
            return not measure(page, options.pictures)
        finally:
            subprocess.run([program, "server", "stop"], env=env, check=False)


if __name__ == "__main__":
    sys.exit(main())
