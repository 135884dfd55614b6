"""A wall clock that only the programs with its `env` read, through libfaketime."""

import glob
import os
from pathlib import Path

import psutil

from support import need


def shared_files():
    return set(Path("/dev/shm").glob("*faketime_s*"))


class FakeClock:
    def __init__(self, folder, offset_s=0):
        places = "/usr/lib/*/faketime", "/usr/lib64/faketime"
        found = [path for place in places for path in glob.glob(f"{place}/libfaketimeMT.so.1")]
        need(found, "libfaketime")
        self.file = folder / "clock"
        self.set(offset_s)
        self.earlier_files = shared_files()
        self.env = {
            "LD_PRELOAD": found[0],
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
            "ASAN_OPTIONS": "verify_asan_link_order=0:" + os.environ.get("ASAN_OPTIONS", ""),
        }

    def set(self, offset_s):
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{round(offset_s):+d}\n")
        draft.replace(self.file)

    def close(self):
        """libfaketime leaves two files for a process that is killed, or becomes another program."""
        for file in shared_files() - self.earlier_files:
            if not psutil.pid_exists(int(file.name.rpartition("_")[2])):
                file.unlink(missing_ok=True)
