"""The Helm chart, really installed. The tests share one release, which the last of them removes.

Opt-in: GPUSLICE_IMAGE_BASE builds the Containerfile on that image, or for `debootstrap` on a new
Debian, and runs these tests with the result. GPUSLICE_SLOW=1 outwaits a service-account token."""

import json
import os
import re
import ssl
import subprocess
import time

import pytest

from kube.test_pipelines import PIPELINE
from support import BUILD, ROOT, eventually
from support.cluster import TOOLS
from support.driven import SMALL
from support.product_image import build_image
from support.release import Release
from support.remote import make_certificate
from support.server import Gpuslice

pytestmark = pytest.mark.timeout(1200 if "GPUSLICE_IMAGE_BASE" in os.environ else 400)

BASE = os.environ.get("GPUSLICE_IMAGE_BASE")
QUARTER = {"gpu": 0.25, "cpu": "10m", "memory": "256Mi"}

TRAINER = (ROOT / "examples" / "lora" / "progress.py").read_text() + (
    """
job = json.load(open(os.environ["GPUSLICE_JOB_FILE"]))
print("training", job["target"]["base_model"], "on", os.environ["GPU_FRACTION"])
steps = job["hyperparameters"]["epochs"]
assert post([{"step": steps, "total_steps": steps, "metrics": {"train_loss": 1.5}}])[0] == 204
"""
)
CATALOG = {
    "targets": {"meta/tiny": {"num_parameters": 8e9, "precision": "bf16", "base_model": "tiny"}},
    "configs": {
        "small": {"resources": QUARTER},
        "tuner": {
            "target": "meta/tiny",
            "resources": QUARTER,
            "command": ["python", "-c", TRAINER],
            "training_options": [{"training_type": "sft", "finetuning_type": "lora"}],
        },
    },
}
# Says how large its card is, and whether it can have 1 GiB and then 10 more.
ALLOCATOR = """
import ctypes as c, time
cuda, context, size = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_size_t()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0), cuda.cuCtxSetCurrent(context)
cuda.cuDeviceTotalMem_v2(c.byref(size), 0)
results = [cuda.cuMemAlloc_v2(c.byref(c.c_uint64()), c.c_size_t(n << 30)) for n in (1, 10)]
print(size.value >> 20, *results, flush=True)
time.sleep(1000)
"""


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    folder, image = tmp_path_factory.mktemp("chart"), cluster.image
    if BASE:
        image = build_image(BASE, folder / "image.tar")
        cluster.lab("load", folder / "image.tar")
    proxies = [f"{node['metadata']['name']}-proxy" for node in cluster.get("nodes")]
    cluster.lab("start", *proxies)
    release = Release(cluster, folder, image)
    try:
        own = {"vision": f"{release.name}-vision"}
        release.deploy(**CATALOG, jobs={"projectNamespaces": own}, server={"tokenSeconds": 600})
        yield release
    finally:
        release.close()
        cluster.lab("stop", *proxies)


@pytest.fixture(scope="module")
def admin(release):
    with release.cluster.network():
        return release.client("--user", "ada", "--admin")


@pytest.fixture(scope="module")
def user(release):
    with release.cluster.network():
        return release.client("--user", "ann")


def patiently(probe):
    """A fraction takes three pods, and a busy machine starts each slowly."""
    return eventually(probe, timeout=120)


def running(client, name):
    return patiently(lambda: (it := client.show(name))["state"] == "Running" and it)


def configs(client):
    return sorted(config["name"] for config in client.json("config", "list"))


def test_the_notes_lead_to_a_first_job(release, cluster, tmp_path):
    wait, forward, *rest = re.findall(r"^    (\S.*)", release.helm("get notes"), re.MULTILINE)
    path = f"{BUILD}:{TOOLS}:{os.environ['PATH']}"
    env = Gpuslice(tmp_path / "home").env | {"PATH": path, "KUBECONFIG": str(cluster.kubeconfig)}
    env |= {"KUBECACHEDIR": str(tmp_path / "cache")}
    options = {"env": env, "cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-ec", f"{wait} >&2; exec {forward}"], **options) as way:
        try:
            assert "Forwarding" in way.stdout.readline()
            done = subprocess.run(["bash", "-eo", "pipefail", "-c", "\n".join(rest)], **options)
        finally:
            way.kill()
    assert done.returncode == 0, done.stdout
    assert re.search(r"^I have 0\.2\d+ of GPU-[0-9a-f-]+$", done.stdout, re.MULTILINE)


def test_the_server_has_the_rights_that_it_needs_and_no_others(release, admin):
    def passes():
        """It warns of what a busy cluster was too slow to answer."""
        good = {check["name"] for check in admin.json("doctor") if check["status"] == "ok"}
        return good >= {"Permissions", "Runtime class", "Job pods", "Warden pods"}

    patiently(passes)
    assert release.may("create", "pods", release.jobs)
    assert release.may("update", "leases/gpuslice", "kube-system")
    for denied in (
        ("get", "secrets", release.jobs),
        ("get", "secrets", release.name),
        ("create", "pods", release.name),
        ("create", "pods", "kube-system"),
        ("delete", "pods", "default"),
        ("create", "pods --subresource=exec", "default"),
        ("create", "rolebindings", release.jobs),
        ("create", "leases", "kube-system"),
        ("update", "leases/kube-scheduler", "kube-system"),
        ("patch", "nodes"),
        ("patch", "namespaces"),
    ):
        assert not release.may(*denied), denied
    assert "violates PodSecurity" in release.refusal(release.jobs, hostPID=True)
    assert not release.refusal(release.helpers, hostPID=True)


@pytest.mark.slow
def test_a_pipeline_runs_in_its_projects_namespace(release, admin, user, tmp_path):
    (tmp_path / "flow.py").write_text(PIPELINE)
    admin("project", "create", "vision")
    assert user("run", "-p", "vision", tmp_path / "flow.py", "total", "--n", "2").stdout == "0.75\n"
    started = ["--namespace", f"{release.name}-vision", "--field-selector=reason=Scheduled"]
    assert len(release.cluster.get("events", *started)) == 3


def test_a_fine_tuning_job_reads_its_file_and_reports_from_its_pod(user):
    def call(method, path, body=None):
        answer = user.request(method, f"/v1/customization/{path}", body)
        assert answer.status < 300, answer.body
        return json.loads(answer.body)

    assert call("GET", "targets/meta/tiny")["num_parameters"] == 8_000_000_000
    wishes = {"finetuning_type": "lora", "epochs": 3}
    job = call("POST", "jobs", {"config": "tuner", "dataset": "/d", "hyperparameters": wishes})
    user("wait", job["id"], status=None)
    assert "training tiny on 0.2" in user.logs(job["id"])
    status = call("GET", f"jobs/{job['id']}/status")
    assert (status["status"], status["steps_completed"]) == ("completed", 3), user.logs(job["id"])
    assert status["train_loss"] == 1.5


@pytest.mark.slow
def test_an_upgrade_keeps_a_running_job_and_its_users_login(release, admin, user):
    user.submit("steady", "--config", "small", command=["python", "-c", ALLOCATOR])
    assert patiently(lambda: user.logs("steady")) == "10110 0 2\n"
    pods = user.show("steady")["kubernetes"]["pods"]
    admin("config", "create", "by-hand", "--cpu", "1")
    before = release.get("secret", f"{release.name}-tls")["data"]

    release.deploy(wait=False, configs={"small": {"resources": {"gpu": "lots"}}})
    patiently(lambda: "lots" in release.logs("catalog"))
    patiently(lambda: user("describe", "steady", status=None).returncode == 0)
    assert release.get("secret", f"{release.name}-tls")["data"] == before

    release.deploy(
        configs={"small": None, "tuner": None, "half": {"resources": QUARTER | {"gpu": 0.5}}},
        targets={"meta/tiny": None},
        jobs={"hostPaths": ["/tmp/:ro"], "nodeSelector": {"nvidia.com/gpu.present": "true"}},
        tls={"hosts": [*release.values["tls"]["hosts"], "gpus.example.org"]},
    )
    steady = running(user, "steady")
    assert (steady["attempt"], steady["kubernetes"]["pods"]) == (1, pods)
    patiently(lambda: (user.show("steady")["gpus"][0]["used_mib"] or 0) > 1024)
    assert user("exec", "steady", "--", "echo", "here").stdout.strip() == "here"
    assert (configs(user), user.json("target", "list")) == (["by-hand", "half"], [])

    connection = user.connect()
    connection._context.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13 on
    connection.connect()
    assert ("DNS", "gpus.example.org") in connection.sock.getpeercert()["subjectAltName"]
    connection.close()

    assert "may not have hostPID" in release.refusal(release.jobs, hostPID=True)
    root = [{"name": "etc", "hostPath": {"path": "/etc"}}]
    assert "among jobs.hostPaths" in release.refusal(release.jobs, volumes=root)
    user("run", *SMALL, "--volume", "/tmp:/host", "--", "ls", "/host")
    user("cancel", "steady")


@pytest.mark.skipif(not BASE, reason="opt-in: GPUSLICE_IMAGE_BASE")
def test_the_image_has_the_dashboard_and_the_sdk_and_is_not_root(user):
    assert b"<script" in user.request("GET", "/").body
    line = "import gpuslice, os, venv; open('mine', 'w'); print(os.getuid())"
    assert user("run", *SMALL, "--", "python", "-c", line).stdout == "65532\n"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_server_outlives_its_first_token(release, cluster, user):
    """No token may last under ten minutes, and the API server allows one more."""

    def is_good(token):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
        review = json.dumps(review | {"spec": {"token": token}})
        answer = cluster.kubectl("create", "--filename=-", "--output=json", input=review)
        return json.loads(answer)["status"].get("authenticated", False)

    file = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    first = release.kubectl("exec", f"{release.name}-0", "--", "cat", file)
    assert is_good(first)
    while is_good(first):
        time.sleep(15)
    assert user("run", *SMALL, "--", "echo", "alive").stdout == "alive\n"
    statuses = release.get("pod", f"{release.name}-0")["status"]["containerStatuses"]
    assert [status["restartCount"] for status in statuses] == [0, 0]
    assert "Unauthorized" not in release.logs("server")


@pytest.mark.slow
def test_a_new_install_takes_up_the_store_and_an_existing_secret(release, user, tmp_path):
    user.submit("survivor", *SMALL)
    running(user, "survivor")
    release.helm("uninstall", "--no-hooks", "--wait")
    hosts = f"IP:{release.values['tls']['hosts'][0]},DNS:{release.name}.{release.name}.svc"
    certificate, key = make_certificate(tmp_path, hosts=hosts)
    release.kubectl("create", "secret", "tls", "own", "--cert", certificate, "--key", key)
    with pytest.raises(AssertionError, match=r"own has no ca\.crt"):
        release.deploy(tls={"existingSecret": "own"})
    port = int(user.url.rpartition(":")[2])
    release.deploy(tls={"caKey": "tls.crt"}, service={"nodePort": port})
    assert "certificate" in user("list", status=1).stderr
    user.ca_file.write_bytes(certificate.read_bytes())
    assert running(user, "survivor")["attempt"] == 1
    given = user("run", *SMALL, "--", "sh", "-c", 'echo "$GPUSLICE_JOB_CA"').stdout
    assert given.strip() == certificate.read_text().strip()
    user("cancel", "survivor")


def test_an_uninstall_leaves_no_pods_and_keeps_the_data(release, cluster, user):
    user.submit("left", "--gpu", "0.25", *SMALL, "--port", "8000", "--grace-period", "1s")
    running(user, "left")
    made = ["pods,services", "--all-namespaces", "--selector=gpuslice/role"]
    roles = {each["metadata"]["labels"]["gpuslice/role"] for each in cluster.get(*made)}
    assert roles == {"job", "reservation", "warden", "service"}
    release.helm("uninstall")

    def remains():
        kinds = "all,pvc,secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,"
        kinds += "clusterrolebindings,validatingadmissionpolicies,namespaces"
        found = cluster.get(kinds, "-A", f"--selector=app.kubernetes.io/instance={release.name}")
        return sorted(each["metadata"]["name"].removeprefix(release.name) for each in found)

    patiently(lambda: remains() == ["-jobs", "-store", "-tls", "-vision"])
    patiently(lambda: not cluster.get(*made))
    assert not cluster.exists("lease/gpuslice", "--namespace=kube-system")
    assert (release.store / "gpuslice" / "state.db").exists()
