"""What tests/formats/write does."""

import json
import shutil
import subprocess
import sys
import tarfile

from formats import specimen
from support import ROOT


def is_released(archive):
    tags = subprocess.run(["git", "tag", "--list", "v*"], cwd=ROOT, text=True, stdout=-1).stdout
    paths = [f"{tag}:{archive.relative_to(ROOT)}" for tag in tags.split()]
    shown = (subprocess.run(["git", "cat-file", "-e", p], cwd=ROOT, stderr=-3) for p in paths)
    return any(result.returncode == 0 for result in shown)


def kept(entry):
    """The simulated cards stand for hardware, and the server's own log names our folders."""
    return None if entry.name in ("home/sim", "home/server.log", "home/server.lock") else entry


with specimen.idle_server() as gs:
    told = gs.home.with_name("told.json")
    told.write_text(json.dumps(specimen.write(gs), indent=1))
    draft = gs.home.with_name("draft")
    with tarfile.open(draft, "w:xz") as packed:
        packed.add(told, told.name)
        packed.add(gs.home, "home", filter=kept)
    archive = specimen.FOLDER / f"format-{specimen.layout(gs.home / 'state.db')[0]}.tar.xz"
    if empty := specimen.empty_tables(gs.home / "state.db"):
        sys.exit(f"Nothing is in the tables {empty}. Add to tests/formats/specimen.py.")
    if is_released(archive):
        sys.exit(f"{archive.name} is released and stays. Append a migration in store/schema.c.")
    shutil.copy(draft, archive)
    print(f"Wrote {archive.relative_to(ROOT)}")
