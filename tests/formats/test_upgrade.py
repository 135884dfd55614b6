"""Jobs that an earlier version started are taken over, with its supervisors and its preload.

The earlier version is this build itself, and each commit that GPUSLICE_UPGRADE_FROM names, which
is built from git's history and kept in .deps. The word `releases` stands for every tag v*.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from support import GIB, MIB, ROOT, eventually
from support.server import copy_of_the_build, is_alive, until


def git(*words):
    return subprocess.check_output(["git", *words], cwd=ROOT, text=True).split()


def revisions():
    for word in os.environ.get("GPUSLICE_UPGRADE_FROM", "").split():
        yield from git("tag", "--list", "v*") if word == "releases" else [word]


def installation_of(revision):
    (commit,) = git("rev-parse", "--verify", f"{revision}^{{commit}}")
    prefix = ROOT / ".deps" / "versions" / commit
    if not prefix.exists():
        with tempfile.TemporaryDirectory() as source:
            git("archive", "--output", f"{source}/source.tar", commit)
            steps = "tar -xf source.tar; cmake -B build; cmake --build build -j$(nproc)"
            script = f'{steps}; cmake --install build --prefix "$0.new"; mv "$0.new" "$0"'
            subprocess.run(["sh", "-ec", script, prefix], cwd=source, check=True)
    return prefix


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("revision", [None, *revisions()], ids=lambda name: name or "this build")
def test_running_jobs_are_taken_over(machine, tmp_path, gate, revision):
    prefix = tmp_path / "installed"
    if revision:
        shutil.copytree(installation_of(revision), prefix, symlinks=True)
    else:
        copy_of_the_build(prefix)
    gs = machine("A100:1,A100:1:mig,cpu=16,memory=64Gi", program=prefix / "bin" / "gpuslice")
    job = gs.cuda_job("borrower", "--gpu-memory-request", "4Gi", "--gpu-memory-limit", "16Gi")
    job.use()
    assert isinstance(job.alloc(6 * GIB), int)
    gs.submit("part", "--gpu", "2g.10gb", "--memory-limit", "1Gi", "--disk", "8Mi")
    gs.submit(
        "ending", command=["sh", "-c", f"echo old; {until(gate, 'echo new; exit 5')[2]}", gate]
    )
    gs.submit("queued", "--gpu", "1", command=["true"])
    pids = {name: gs.reach(name, "Running")["pid"] for name in ("borrower", "part", "ending")}
    follower, warden = gs.start("logs", "-f", "ending"), gs.warden_pid()
    assert follower.stdout.readline() == "old\n"

    shutil.rmtree(prefix)
    copy_of_the_build(prefix)
    gs("server", "stop")
    gs("server", "start")

    assert Path(f"/proc/{gs.server_pid()}/exe").readlink() == gs.program
    for name, pid in pids.items():
        assert gs.reach(name, "Running", pid=pid, attempt=1)
        assert os.readlink(f"/proc/{psutil.Process(pid).ppid()}/exe").endswith("(deleted)")
    eventually(lambda: not is_alive(warden))

    # The old preload borrows from the new warden, and is held to a limit that the new server sets.
    assert isinstance(job.alloc(6 * GIB), int)
    assert job.alloc(6 * GIB) == "CUDA_ERROR_OUT_OF_MEMORY"
    eventually(lambda: gs.gpu()["lent_mib"] * MIB >= 8 * GIB)
    gs("update", "borrower", "--gpu-memory-limit", "20Gi")
    assert isinstance(job.alloc(6 * GIB), int)
    assert gs("exec", "part", "--", "sh", "-c", "echo $GPUSLICE_WORKLOAD").stdout == "part\n"
    gs("update", "part", "--memory-limit", "2Gi")
    eventually(lambda: gs.show("part")["usage"]["memory"]["bytes"])

    gate.touch()
    gs("wait", "ending", status=5)
    assert follower.communicate()[0] == "new\n"
    gs("cancel", "borrower", "part")
    gs("wait", "queued")
    assert gs.show("borrower")["gpus"][0]["peak_mib"] * MIB >= 18 * GIB
    eventually(lambda: gs.gpu(1)["partitions"]["instances"] == [])
