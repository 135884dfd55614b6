"""Makes the README's picture: .venv/bin/python scripts/screenshot.py BUILD_FOLDER

The jobs run on simulated GPUs, and the past week's hours are made up.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
PICTURE = ROOT / "docs" / "dashboard.png"
MACHINE = "A100:3,H100:1:mig,cpu=64,memory=512Gi"
DAY_MS, HOUR_US = 86_400_000, 3_600_000_000

# Name, project, flags, the MiB that it takes, and the percentage of the time that it computes.
JOBS = [
    ("llama-lora", "nlp", "--gpu A100:1", 31000, 90),
    ("resnet", "vision", "--gpu 0.5", 15500, 45),
    ("notebook", "vision", "--gpu 0.25 --type workspace", 1200, 2),
    ("embedder", "nlp", "--gpu 0.25 --type inference", 7600, 20),
    ("diffusion", "vision", "--gpu 0.4 --gpu-portion-limit 0.75", 21000, 55),
    ("bert-eval", "nlp", "--gpu 0.25", 3400, 15),
    ("whisper", "nlp", "--gpu H100:3g.40gb", 26000, 60),
    ("detector", "vision", "--gpu H100:2g.20gb", 8000, 30),
    ("llama-full", "nlp", "--gpu A100:2", 30000, 90),
    ("segmenter", "vision", "--gpu 0.75", 20000, 50),
]
# Name, project, and the GPU-hours booked and used on each day.
PAST = [("notebook", "vision", 6, 0.5), ("llama-lora", "nlp", 20, 17), ("bert-eval", "nlp", 3, 1)]


class Stage:
    def __init__(self, build: Path, home: Path) -> None:
        self.program, self.home = build / "gpuslice", home
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GPUSLICE_")}
        self.env |= {"GPUSLICE_HOME": str(home), "GPUSLICE_SIMULATE": MACHINE}

    def __call__(self, *arguments: str) -> str:
        return subprocess.check_output([self.program, *arguments], env=self.env, text=True)

    def fill(self) -> None:
        for project in "nlp", "vision":
            self("project", "create", project, "--gpu-quota", "2")
        job = [sys.executable, str(ROOT / "scripts" / "screenshot_job.py")]
        for name, project, flags, mib, busy in JOBS:
            self("submit", name, "-p", project, *flags.split(), "--", *job, str(mib), str(busy))
        today = int(time.time() * 1000) // DAY_MS
        with contextlib.closing(sqlite3.connect(self.home / "state.db")) as store, store:
            for day in range(today - 6, today):
                for name, project, *hours in PAST:
                    booked, used = (int(figure * HOUR_US) for figure in hours)
                    row = day * DAY_MS, project, "demo", name, "A100 40G", 1, booked, used, used, 0
                    store.execute("INSERT INTO spending VALUES (?,?,?,?,?,?,?,?,?,?)", row)

    def link(self) -> str:
        return str(re.findall(r"http\S+#signin=\S+", self("ui", "--no-browser"))[0])


def photograph(link: str) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 880})
        page.goto(link)
        page.locator(".segment .borrowed").wait_for()
        # Until every job's compute has been measured.
        page.wait_for_timeout(6000)
        return page.screenshot()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        stage = Stage(Path(sys.argv[1]).resolve(), Path(home))
        try:
            stage.fill()
            picture = Image.open(io.BytesIO(photograph(stage.link()))).convert("RGB")
            picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(PICTURE, optimize=True)
        finally:
            stage("delete", "*")
            stage("server", "stop")
    print(f"Wrote {PICTURE.relative_to(ROOT)}, of {PICTURE.stat().st_size // 1000} KB.")


if __name__ == "__main__":
    main()
