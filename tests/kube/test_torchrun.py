"""A real all-reduce across two nodes, with PyTorch on the CPU.

Opt-in: GPUSLICE_TRAINER_PYTHON names a Python that has torch, of the same version as the tests'.
"""

import os

import pytest

from support.cluster import run

PYTHON = os.environ.get("GPUSLICE_TRAINER_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="opt-in: set GPUSLICE_TRAINER_PYTHON")

ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([10 ** dist.get_rank()])
dist.all_reduce(total)
print("sum", total.item(), "of", dist.get_world_size())
dist.destroy_process_group()
"""


@pytest.mark.timeout(600)
def test_torchrun_needs_no_flags(drive, tmp_path):
    (tmp_path / "train.py").write_text(ALL_REDUCE)
    packages = run(PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    mounts = {packages: "/packages", tmp_path: "/work"}
    for name in "libstdc++.so.6", "libutil.so.1":
        mounts[os.path.realpath(run("cc", f"-print-file-name={name}").strip())] = f"/extra/{name}"
    gs = drive(host_paths=[f"{path}:ro" for path in mounts])
    flags = [f"--volume={path}:{place}" for path, place in mounts.items()]
    flags += ["-e", "PYTHONPATH=/packages", "-e", "LD_LIBRARY_PATH=/extra"]
    flags += ["--nodes", "2", "--cpu", "0.5", "--memory", "512Mi"]
    torchrun = "python", "-m", "torch.distributed.run", "/work/train.py"
    lines = gs("run", "reduce", *flags, "--", *torchrun).stdout.splitlines()
    assert {"[rank 0] sum 11 of 2", "[rank 1] sum 11 of 2"} <= set(lines)
