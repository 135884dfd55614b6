"""Each folder of src/ includes only from the folders that it may use."""

import os
import re

import pytest

from support import ROOT

SRC = ROOT / "src"

# A folder may use those listed, and whatever they may use.
USES = {
    "abi": [],
    "base": [],
    "model": ["base", "abi"],
    "sched": ["model"],
    "sizing": ["model"],
    "store": ["model"],
    "warden": ["model"],
    "supervisor": ["model"],
    "executor": ["model", "supervisor", "warden"],
    "control": ["sched", "sizing", "store", "executor"],
    "webhook": ["store"],
    "api": ["control", "webhook", "model"],
    "probe": ["model"],
    "cli": ["sched", "sizing", "probe"],
    "tls": ["base", "abi"],
    "main": ["api", "cli"],
    "preload": ["abi"],
    "simgpu": ["abi"],
}

# These are loaded into other people's programs, so they use no library but libc.
GUESTS = {"abi", "preload", "simgpu"}
LIBRARIES = ("event2/", "jansson.h", "sqlite3.h", "yaml.h")

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]')


def allowed(folder):
    return {folder}.union(*map(allowed, USES[folder]))


def trespasses(src, folder):
    forbidden = USES.keys() - allowed(folder)
    for file in sorted((src / folder).rglob("*.[chS]")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            name = include[1]
            # The compiler looks beside the file and in src/, and ".." can lead anywhere.
            tops = {os.path.relpath(base / name, src).split("/")[0] for base in (file.parent, src)}
            if tops & forbidden or (folder in GUESTS and name.startswith(LIBRARIES)):
                yield f"{file.relative_to(src)}:{number}: {name}"


def test_every_folder_has_its_rule():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} <= USES.keys()


@pytest.mark.parametrize("folder", sorted(path.name for path in SRC.iterdir() if path.is_dir()))
def test_a_folder_includes_only_what_it_may_use(folder):
    assert list(trespasses(SRC, folder)) == []


def test_abi_is_headers_only():
    assert {path.suffix for path in (SRC / "abi").iterdir()} == {".h"}


@pytest.mark.parametrize(
    ("folder", "line", "caught"),
    [
        ("sched", '#include "base/text.h"', False),
        ("sched", '#include "store/store.h"', True),
        ("sched", '#include "../store/store.h"', True),
        ("sched", "#  include <store/store.h>", True),
        ("base", '#include "abi/cuda.h"', True),
        ("preload", "#include <jansson.h>", True),
    ],
)
def test_the_check_tells_good_from_bad(tmp_path, folder, line, caught):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "file.c").write_text(line)
    assert any(trespasses(tmp_path, folder)) == caught
