"""The README's two commands, on a machine that has nothing."""

import os
import re

import pytest

from support.debian import commit_working_tree, slow

pytestmark = [slow, pytest.mark.timeout(3600), pytest.mark.xdist_group("debian")]

# Not the whole suite: these need the build, the venv, .deps and a server.
SELECTION = os.environ.get(
    "GPUSLICE_TEST_SELECTION", "test_demo or test_fractions or test_layers or test_completion"
)
TEST = f"gpuslice/scripts/test -k '{SELECTION}'"


def has_told_the_story(output):
    return "CUDA_ERROR_OUT_OF_MEMORY" in output and "jobs and server are gone" in output


def check_out(debian, user):
    folder = "root/gpuslice" if user == "root" else f"home/{user}/gpuslice"
    commit_working_tree(debian.root / folder)
    debian(f"chown -R {user}: /{folder}")


def ask_an_administrator(debian, output):
    debian(re.search(r"Ask an administrator to run:\n(.*)", output)[1])


def test_as_root(debian):
    check_out(debian, "root")
    output = debian("gpuslice/scripts/demo")
    assert has_told_the_story(output) and "Skipping" not in output
    assert re.search(r"\d+ passed", debian(TEST))


def test_as_a_user_who_has_to_ask_for_packages(debian):
    check_out(debian, "ann")
    ask_an_administrator(debian, debian("gpuslice/scripts/demo", "ann", status=1))
    output = debian("gpuslice/scripts/demo", "ann")
    assert has_told_the_story(output) and "Skipping" not in output
    ask_an_administrator(debian, debian(TEST, "ann", status=1))
    assert re.search(r"\d+ passed", debian(TEST, "ann"))


def test_as_a_user_with_sudo(debian):
    check_out(debian, "ann")
    debian("apt-get update; apt-get install -y sudo")
    debian("echo 'ann ALL=NOPASSWD: ALL' >/etc/sudoers.d/ann")
    assert has_told_the_story(debian("gpuslice/scripts/demo", "ann"))
    assert debian("find gpuslice ! -user ann", "ann") == ""
