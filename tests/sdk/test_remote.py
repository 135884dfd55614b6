"""Pipelines on a server that is reached over TLS."""

import contextlib

import pytest

from sdk.conftest import Project
from support.remote import Listening

FLOW = """
@env.task
def shout(file: File) -> str:
    with file.open_sync("r") as text:
        return text.read().upper() + os.environ.get("SECRET", "")

@env.task
def main() -> str:
    with open("word", "w") as word:
        word.write("hello")
    return shout(File.from_local_sync("word"))
"""


@pytest.fixture
def secure(gs, tmp_path):
    with contextlib.closing(Listening(gs, tmp_path, tls=True)) as listening:
        yield listening


def test_a_run_needs_only_an_address_and_a_token(secure, gs, tmp_path):
    project = Project(tmp_path / "laptop", secure.user("ann"))
    project.gs.env |= {"GPUSLICE_PROGRAM": "/nowhere", "SECRET": "stays here"}
    assert project.run(FLOW) == "HELLO"
    assert [each["owner"] for each in gs.json("list", "--all")] == ["ann", "ann"]

    trusted = project.gs.env.pop("GPUSLICE_CA_FILE")
    assert "cannot be trusted" in project.python("flow.py", status=1).stderr
    project.gs.env |= {"GPUSLICE_CA_FILE": trusted, "GPUSLICE_TOKEN": "gps_wrong"}
    assert "token is unknown" in project.python("flow.py", status=1).stderr
    project.gs.env["GPUSLICE_URL"] = "https://127.0.0.1:1"
    assert "Cannot reach https://127.0.0.1:1" in project.python("flow.py", status=1).stderr


def test_the_command_line_and_the_package_share_a_login(secure, tmp_path):
    project = Project(tmp_path / "laptop", secure.user("ann"))
    project.gs("login", secure.url)
    for name in "URL", "TOKEN", "CA_FILE":
        del project.gs.env[f"GPUSLICE_{name}"]
    assert project.run(FLOW) == "HELLO"
    assert "HELLO" in project.cli("flow.py", "main").stdout
