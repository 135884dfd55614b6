import os
import secrets

import pytest

from e2e.conftest import machine  # noqa: F401 (fixture)
from support import eventually
from support.cluster import Cluster, temporary_cluster
from support.driven import Driven


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("kube"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two nodes with two simulated A100s each. A test leaves them as it found them."""
    if folder := os.environ.get("GPUSLICE_KUBE_LAB"):
        running = Cluster(folder)
        running.lab("image")
        yield running
    else:
        with temporary_cluster(tmp_path_factory.mktemp("kube")) as started:
            yield started


@pytest.fixture(autouse=True)
def network(request):
    """A test that uses the cluster runs in its network, and so do the programs that it starts."""
    if "cluster" in request.fixturenames:
        with request.getfixturevalue("cluster").network():
            yield
    else:
        yield


@pytest.fixture
def namespace(cluster):
    """The name of a new one, ready for pods."""
    name = f"test-{secrets.token_hex(4)}"
    cluster.kubectl("create", "namespace", name)
    eventually(lambda: cluster.exists("serviceaccount/default", "--namespace", name))
    yield name
    # The namespace's controller waits five seconds, and the next test wants the GPUs.
    cluster.kubectl("delete", "pods", "--all", "--namespace", name, "--force", "--wait=false")
    cluster.kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture
def drive(cluster, namespace, tmp_path):
    """Makes a support.driven.Driven, and unless `start` is false, starts it."""
    made = []

    def make(*flags, start=True, **settings):
        made.append(Driven(tmp_path / f"home{len(made)}", cluster, namespace, *flags, **settings))
        return made[-1].start_server() if start else made[-1]

    yield make
    for driven in made:
        driven.close()


@pytest.fixture
def gs(drive):
    return drive()
