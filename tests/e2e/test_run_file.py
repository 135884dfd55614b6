"""`gpuslice run FILE.py`, as far as the hand-over to the SDK, and `server start`."""

import json
import os
import sys

import pytest

from support import PARTS

REPORTER = """
import json, os, sys
print(json.dumps([sys.argv[1:], sys.path[-1], dict(os.environ)]))
sys.exit(7)
"""


@pytest.fixture
def run(gs, tmp_path):
    """With an installed package `gpuslice` that reports how it was started."""
    (tmp_path / "site/gpuslice").mkdir(parents=True)
    (tmp_path / "site/gpuslice/__init__.py").touch()
    (tmp_path / "site/gpuslice/__main__.py").write_text(REPORTER)
    (tmp_path / "flow.py").write_text("@env.task\ndef main(): pass\n")
    (tmp_path / "train.py").write_text("import gpuslice\nprint(gpuslice.fraction())\n")
    gs.env |= {"PYTHONPATH": str(tmp_path / "site"), "GPUSLICE_PYTHON": sys.executable}
    return lambda line, **options: gs("run", *line.split(), cwd=tmp_path, **options)


@pytest.mark.parametrize(
    "line",
    [
        "flow.py",
        "flow.py --help",
        "./flow.py --epochs 3",
        "-p vision -q -o json flow.py main --gpu lots --image cat.png --script other.py",
        "-d --name nightly flow.py main",
    ],
)
def test_a_pipeline_goes_to_the_installed_sdk_with_its_arguments(gs, run, line):
    arguments, last_on_path, env = json.loads(run(line, status=7).stdout)
    assert arguments == ["run", *line.split()] and last_on_path == str(PARTS.resolve() / "python")
    assert os.path.samefile(env["GPUSLICE_PROGRAM"], gs.program)
    assert env["PYTHONPATH"] == gs.env["PYTHONPATH"]


@pytest.mark.parametrize(
    "line", ["flow.py --gpu 1 -- echo job", "flow.py --command ./job", "--command ./job flow.py"]
)
def test_a_job_can_still_be_named_like_a_file(gs, run, tmp_path, line):
    (tmp_path / "job").write_text("echo job\n")
    (tmp_path / "job").chmod(0o755)
    assert run(line).stdout == "job\n" and gs.state("flow.py") == "Succeeded"


def test_also_when_it_runs_only_an_image(gs, run):
    assert "busybox" in run("flow.py --image busybox --dry-run").stdout
    gs("project", "update", "default", "--default-image", "alpine")
    assert "alpine" in run("train.py --dry-run").stdout


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--gpu 0.5 train.py", "as a job: gpuslice run --gpu 0.5 -- python train.py\n"),
        ("train.py --gpu 0.5", "as a job: gpuslice run --gpu 0.5 -- python train.py\n"),
        ("-g1 train.py --lr 3", "as a job: gpuslice run -g1 -- python train.py --lr 3\n"),
        ("--gpu=1 flow.py main", "--gpu=1 does not apply to the pipeline flow.py"),
        ("flwo.py main", "there is no pipeline file flwo.py"),
        ("python flow.py", "The command goes after --"),
        ("--gpuu 1 train.py", "Did you mean --gpu?"),
        ("train.py --cpu lots", "--cpu lots: "),
        ("--cpu lots flow.py", "--cpu lots: "),
    ],
)
def test_what_is_neither_says_what_would_work(run, line, advice):
    assert advice in run(line, status=125).stderr


def test_a_missing_python_is_named(run):
    result = run("flow.py", env={"GPUSLICE_PYTHON": None, "PATH": "/nowhere"}, status=125)
    assert '"python3" cannot be run' in result.stderr and "GPUSLICE_PYTHON" in result.stderr


def test_server_start_tells_another_client_where_to_go(gs):
    first = gs.json("server", "start")
    assert (first["socket"], first["project"]) == (str(gs.home / "server.sock"), None)
    gs("project", "create", "vision")
    gs("project", "use", "vision")
    for command in "start", "status":
        again = gs.json("server", command)
        assert (again["pid"], again["project"]) == (first["pid"], "vision")
