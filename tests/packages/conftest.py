import os
import shutil
import subprocess
import sys

import pytest

from support import BUILD, ROOT, need
from support.debian import System, bootstrap


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Of the build that is under test, by the end of their names: deb, gz and whl."""
    need(shutil.which("dpkg-shlibdeps"), "dpkg-dev")
    need((BUILD / "src/dashboard.pack").stat().st_size, "a build with the dashboard")
    folder = tmp_path_factory.mktemp("dist")
    env = os.environ | {"DEBEMAIL": "tests@gpuslice.example"}
    subprocess.run(
        [sys.executable, ROOT / "scripts/packages.py", BUILD, folder], env=env, check=True
    )
    return {path.suffix[1:]: path for path in folder.glob("gpuslice*")}


@pytest.fixture
def debian(tmp_path):
    """Has only Debian's essential packages and apt, and the user ann, who has no sudo."""
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", bootstrap(), root], check=True)
    system = System(root)
    system.share_network_settings()
    system("useradd --create-home ann")
    yield system
    system.close()
    shutil.rmtree(root)
