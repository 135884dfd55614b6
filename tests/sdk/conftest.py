import json
import os
import sys
import textwrap

import pytest

from e2e.conftest import gate, gs, machine  # noqa: F401 (fixtures)
from support import PARTS, eventually

# Another version of Python can run the pipelines.
PYTHON = os.environ.get("GPUSLICE_PYTHON", sys.executable)

HEAD = """\
import os, sys, time
import gpuslice as flyte
from gpuslice import errors
from gpuslice.io import Dir, File
env = flyte.TaskEnvironment("e")

def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.01)

def raised(call):
    try:
        call()
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")
"""


class Project:
    """A user's folder, whose scripts use the package as it lies beside the built program."""

    def __init__(self, folder, server):
        self.folder, self.gs = folder, server
        folder.mkdir()
        server.env |= {
            "GPUSLICE_PROGRAM": str(server.program),
            "PYTHONDONTWRITEBYTECODE": "",
            "GPUSLICE_PYTHON": PYTHON,
            "PYTHONPATH": str(PARTS / "python"),
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def flow(self, text, main="print(flyte.run(main).result())", name="flow.py"):
        guarded = textwrap.indent(textwrap.dedent(main), "    ")
        return self.write(
            name, f'{HEAD}{textwrap.dedent(text)}\nif __name__ == "__main__":\n{guarded}\n'
        )

    def python(self, *arguments, **options):
        return self.gs(*arguments, **{"program": PYTHON, "cwd": self.folder} | options)

    def start(self, *arguments, **options):
        return self.gs.start(*arguments, program=PYTHON, cwd=self.folder, **options)

    def run(self, *text, **options):
        """Writes a script, runs it, and returns what it printed."""
        return self.python(self.flow(*text), **options).stdout.strip()

    def cli(self, *arguments, **options):
        return self.gs("run", *arguments, cwd=self.folder, **options)

    def tasks(self, name=""):
        """The calls of the tasks whose names end so."""
        self.gs("server", "start")
        workloads, link = [], "</api/v1/workloads?limit=5000>"
        while link:
            page = self.gs.request("GET", link[1:].split(">")[0])
            workloads += json.loads(page.body)
            link = page.headers["Link"]
        return [each for each in workloads if (each["task"]["name"] or "").endswith(name)]

    def states(self, name=""):
        return [each["state"] for each in self.tasks(name)]

    def reach(self, name, *states):
        eventually(lambda: self.states(name) == list(states))


@pytest.fixture
def project(gs, tmp_path):  # noqa: F811
    return Project(tmp_path / "my project", gs)


@pytest.fixture
def project_on(machine, tmp_path):  # noqa: F811
    return lambda simulate: Project(tmp_path / "my project", machine(simulate))
