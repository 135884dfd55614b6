"""See "Faults" in docs/development.md."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from faults import audit
from faults.load import Order
from support import BUILD, ROOT, SIM_LIBS, need

KILLS = int(os.environ.get("GPUSLICE_FAULT_KILLS", 60))
SEED = os.environ.get("GPUSLICE_FAULT_SEED", "1")


@pytest.mark.timeout(300 + KILLS)
def test_a_storm_of_kills_breaks_no_promise(tmp_path):
    need(os.geteuid() == 0, "root, for cgroups, mounts and a pid namespace")
    tied = ["setpriv", "--pdeathsig", "KILL"]
    alone = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
    command = [*tied, *alone, sys.executable, "-m", "faults.storm", tmp_path, SEED, str(KILLS)]
    try:
        output = subprocess.check_output(command, cwd=ROOT / "tests")
    finally:
        for cgroup in reversed(audit.cgroups_of(tmp_path / "home")):
            with contextlib.suppress(OSError):
                cgroup.rmdir()
    report = json.loads(output)
    print(json.dumps(report, indent=2))
    assert report["broken"] == []
    assert report["attempts"]["Succeeded"] and report["most_at_once"] > 1
    assert report["kills"].keys() == {"server", "supervisor", "warden"}


def test_the_audit_finds_what_it_looks_for(tmp_path):
    """Two witnesses that nobody schedules claim the same attempt, and too much of one card."""
    journal = tmp_path / "journal"
    journal.touch()
    env = {"GPUSLICE_JOB_TOKEN": "7.x", "GPUSLICE_ATTEMPT": "1", "CUDA_VISIBLE_DEVICES": "0"}
    env["LD_LIBRARY_PATH"] = str(SIM_LIBS)
    twice = ["sh", "-c", '"$@"; "$@"', "-", BUILD / "tests/faults/witness", journal, "a", *"000"]
    need(os.geteuid() == 0, "root, for a pid namespace")
    subprocess.run(["unshare", "--pid", "--kill-child", *twice], env=env, check=True)
    runs, orders = audit.read_journal(journal), {"a": Order("a", "fraction", portion=0.6, id=7)}

    found = "\n".join(
        [*audit.overbookings(runs, orders), *audit.losses_and_repeats(runs, orders, {})]
    )

    for expected in "1.2 of card 0", "2 of attempts of 7", "ran 2 times", "acknowledged and lost":
        assert expected in found
