import contextlib
import socket

import pytest

from support.accounts import Lab, accounts, open_folder
from support.limits import server_without_cgroups
from support.remote import Listening
from support.server import Gpuslice


@pytest.fixture
def machine(tmp_path):
    """Makes a Gpuslice from a value of GPUSLICE_SIMULATE, or None for the real hardware."""
    made = []

    def make(simulate, home=None, **options):
        made.append(Gpuslice(home or tmp_path / f"home{len(made)}", simulate, **options))
        return made[-1]

    yield make
    for gpuslice in made:
        gpuslice.close()


@pytest.fixture
def gs(machine):
    """One simulated A100."""
    return machine("A100:1,cpu=16,memory=64Gi")


@pytest.fixture
def watched():
    """A server that has to watch its jobs' memory."""
    with server_without_cgroups() as gs:
        yield gs


@pytest.fixture
def served(gs, tmp_path):
    """The server of `gs`, with a TCP port."""
    with contextlib.closing(Listening(gs, tmp_path)) as listening:
        yield listening


@pytest.fixture
def secure(gs, tmp_path):
    """The same with TLS."""
    with contextlib.closing(Listening(gs, tmp_path, tls=True)) as listening:
        yield listening


@pytest.fixture
def gate(tmp_path):
    """For support.server.until."""
    return tmp_path / "gate"


@pytest.fixture(scope="session")
def people():
    with accounts() as made:
        yield made


@pytest.fixture
def idle_lab(people):
    """A lab with two simulated A100s, whose server has not been started."""
    with open_folder() as folder:
        made = Lab(people, folder, "A100:2,cpu=16,memory=64Gi")
        yield made
        made.close()


@pytest.fixture
def lab(idle_lab):
    idle_lab.start_server()
    return idle_lab


@pytest.fixture
def free_port():
    """A socket that is bound but does not listen keeps other tests off a port, and not the job."""

    def reserve():
        holder = stack.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]

    with contextlib.ExitStack() as stack:
        yield reserve
