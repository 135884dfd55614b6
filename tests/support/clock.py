"""A wall clock that only the programs of one Gpuslice read, through libfaketime."""

import glob

from support import need


class FakeClock:
    def __init__(self, gs, folder, offset_s=0):
        places = "/usr/lib/*/faketime", "/usr/lib64/faketime"
        found = [path for place in places for path in glob.glob(f"{place}/libfaketimeMT.so.1")]
        need(found, "libfaketime")
        self.file = folder / "clock"
        self.set(offset_s)
        gs.env |= {
            "LD_PRELOAD": found[0],
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
            "ASAN_OPTIONS": "verify_asan_link_order=0:" + gs.env.get("ASAN_OPTIONS", ""),
        }

    def set(self, offset_s):
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{round(offset_s):+d}\n")
        draft.replace(self.file)
