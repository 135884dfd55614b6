"""The package as pip installs it, as a type checker sees it, and in an image that lacks it."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile

import pytest

import gpuslice
from support import ROOT, need
from support.images import IMAGE, output_of

pytest_plugins = ["support.engines"]

SYSTEM_PYTHON = "/usr/bin/python3"

TYPED = """
from collections.abc import AsyncIterator, Iterator
from typing_extensions import assert_type
import gpuslice as flyte

env = flyte.TaskEnvironment("e")

@env.task
async def slow(x: int) -> str: return ""

@env.task(retries=1)
def plain(x: int) -> float: return 0

async def use() -> None:
    assert_type(await slow(1), str)
    assert_type(await slow.aio(1), str)
    assert_type(plain.override(retries=2)(1), float)
    assert_type(await plain.aio(x=1), float)
    assert_type(flyte.run(slow, 1).result(), str)
    assert_type(await (await flyte.run.aio(plain, 1)).result.aio(), float)
    assert_type(flyte.map(slow, [1]), Iterator[str | Exception])
    assert_type(flyte.map.aio(plain, [1], return_exceptions=False), AsyncIterator[float])
    plain("1")  # type: ignore[arg-type]
    flyte.run(slow, y=1)  # type: ignore[call-overload]
    flyte.Resourses  # type: ignore[attr-defined]
"""


def pip(command, *arguments):
    """Builds with the backend of tests/requirements.txt, so that it needs no network."""
    options = "--quiet", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    output_of(sys.executable, "-m", "pip", command, *options, *arguments)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it(project, tmp_path, source):
    checkout, site = tmp_path / "checkout", tmp_path / "site-packages"
    for name in "python", "docs":
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, checkout)
    if source == "git":
        need(shutil.which("git"), "git")
        for step in "init", "add .", "-c user.name=t -c user.email=t@localhost commit -m t":
            output_of("git", *step.split(), cwd=checkout)
        pip("install", "--target", site, f"git+{checkout.as_uri()}")
    else:
        pip("wheel", "--wheel-dir", tmp_path, checkout)
        pip("install", "--target", site, *tmp_path.glob("gpuslice-*-py3-none-any.whl"))
    assert (site / "gpuslice/py.typed").exists()
    text = "@env.task\ndef main(): return flyte.__file__"
    assert project.run(text, env={"PYTHONPATH": str(site)}) == f"{site}/gpuslice/__init__.py"


def test_its_version_is_the_programs(gs):
    assert gpuslice.__version__ in gs("--version").stdout.split()


def test_decorated_tasks_keep_their_types(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache/sdk"]
    variables = os.environ | {"MYPYPATH": str(ROOT / "python")}
    assert "Success" in output_of(*command, "typed.py", cwd=tmp_path, env=variables)


def add_python_image(engine):
    """This machine's Python, with the parts of its library that a task can need."""
    need(os.path.exists(SYSTEM_PYTHON), SYSTEM_PYTHON)
    listing = (
        "import sys, asyncio, glob, tempfile, traceback, urllib.parse, gpuslice._worker, "
        "gpuslice._children, importlib.util\n"
        "for m in list(sys.modules.values()): print(getattr(m, '__file__', ''), "
        "getattr(m, '__cached__', ''))"
    )
    printed = output_of(SYSTEM_PYTHON, "-BSc", listing, cwd=ROOT / "python")
    files = {x for x in printed.split() if x.startswith("/usr/lib") and os.path.exists(x)}
    binaries = [SYSTEM_PYTHON, *(x for x in files if x.endswith(".so"))]
    files |= set(re.findall(r"(/\S+) \(0x", subprocess.getoutput(f"ldd {' '.join(binaries)}")))
    with tempfile.NamedTemporaryFile(dir="/run", suffix=".tar") as archive:
        with tarfile.open(archive.name, "w", dereference=True) as tar:
            for path in SYSTEM_PYTHON, *files:
                tar.add(path)
        engine("import", '--change=ENTRYPOINT ["/absent"]', archive.name, IMAGE)


def test_an_image_needs_only_python(podman, project):
    add_python_image(podman)
    project.write("helper.py", "WORD = 'helped'")
    text = """
        @env.task
        def on_host():
            return sys.executable, os.environ["OF_SUBMITTER"]

        @env.clone_with("boxed", image="box").task
        async def main(file):
            import helper
            inside = os.path.exists("/bin/sh"), "OF_SUBMITTER" in os.environ
            return helper.WORD, open(file).read(), inside, on_host()
    """
    main = "print(flyte.run(main, File('helper.py')).result())"
    printed = eval(project.run(text, main, env={"OF_SUBMITTER": "1"}))
    assert printed == ("helped", "WORD = 'helped'", (False, False), (sys.executable, "1"))
