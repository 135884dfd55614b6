import shutil
import subprocess

import pytest

from support.debian import System, bootstrap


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
