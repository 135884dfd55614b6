"""The manual's links lead somewhere, and its examples work.

A page's `sh` blocks are run in order, on a simulated machine. Those that need root, a registry or
a cluster are marked `bash`, and only their commands and flags are checked."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from support import BUILD, PARTS, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
MACHINE = "A100:2,H100:1:mig,cpu=16,memory=256Gi"

# Users' own programs. A job called bert is one that a page goes on to look at.
PROGRAM = """#!/usr/bin/env python
import os, time
time.sleep(1000 if os.environ["GPUSLICE_WORKLOAD"] == "bert" else 0)
"""
PROGRAMS = "train.py prepare.py fit.py report.py serve.py program.py job"

RUNNING_JOB = "gpuslice submit bert --gpu 0.25 -- python train.py"
API = 'api() { curl -sS --fail --unix-socket "$GPUSLICE_HOME/server.sock" "$@"; }'

# These would reach beyond the test's own folder and server.
OUTSIDE = r"\b(sudo|apt|dpkg|pip|helm|kubectl|podman|systemctl|cmake)\b|scripts/|https://|--image"

# What a page takes for granted.
BEFORE = {
    "blobs.md": f"gpuslice server start; echo data >data.bin; {API}",
    "sharing.md": RUNNING_JOB,
    "troubleshooting.md": RUNNING_JOB,
    "files.md": RUNNING_JOB,
    "usage.md": "gpuslice project create students",
}


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text()) if language in languages]


def having(*languages):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, *languages)], ids=lambda page: page.name
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", BLOCK.sub("", page.read_text()))
    return [link.partition("#") for link in found if "://" not in link]


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, _, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _, _ in links(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


def test_the_reference_names_every_command(gs):
    listed = re.findall(
        r"^  ([a-z-]+)", gs("--help").stdout.partition("Commands:")[2], re.MULTILINE
    )
    text = (ROOT / "docs" / "reference.md").read_text()
    assert len(listed) > 40
    assert {word for word in listed if not re.search(rf"`{word}\b", text)} == set()


@having("sh")
def test_the_examples_run(machine, tmp_path, page):
    gs = machine(MACHINE)
    (folder := tmp_path / "work").mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "build").symlink_to(BUILD)
    for name in PROGRAMS.split():
        (folder / name).write_text(PROGRAM)
        (folder / name).chmod(0o755)
    for code in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", code):
            (folder / named[1]).write_text(code)
    env = {
        "PATH": f"{BUILD}:{Path(sys.executable).parent}:{gs.env['PATH']}",
        "PYTHONPATH": str(PARTS / "python"),
        "HOME": str(tmp_path),
    }
    script = "\n".join([BEFORE.get(page.name, ""), *blocks(page, "sh")])
    assert not re.search(OUTSIDE, script), "mark that block as bash"
    gs("-euxo", "pipefail", "-c", script, program="bash", cwd=folder, env=env)


def commands_in(text):
    for line in text.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\$ |sudo |\w+=\S+ )*gpuslice (.*)", line.strip()):
            words = shlex.split(found[1], comments=True)
            ends = [at for at, word in enumerate(words) if word in ("--", "|", "&&")]
            yield words[: min(ends, default=len(words))]


@having("bash", "console")
def test_the_other_examples_have_commands_and_flags_that_exist(gs, page):
    everything = gs("--help").stdout
    for words in (words for text in blocks(page, "bash", "console") for words in commands_in(text)):
        name = words[:2] if f"\n  {' '.join(words[:2])} " in everything else words[:1]
        explained = gs(*name, "--help").stdout
        flags = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
        assert [flag for flag in flags if not re.search(rf"(?<![\w-]){flag}\b", explained)] == [], (
            words
        )
