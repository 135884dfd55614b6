"""Every route, tried by every kind of caller, with each answer held to the OpenAPI document."""

import hashlib
import itertools
import json
from contextlib import closing
from typing import NamedTuple

import pytest

from support.openapi import Document
from support.receiver import Receiver
from support.remote import Listening
from support.server import FOREVER, Gpuslice

pytestmark = pytest.mark.xdist_group("rights")

CALLERS = "nobody", "other", "job", "owner", "admin"
W = "/api/v1/workloads/{workload}"
REQUEST = "/api/v1/config-requests/{request}"
JOBS = "/v1/customization/jobs"
REPORT = {"step": 1, "total_steps": 4, "metrics": {"train_loss": 1.5}}
UPGRADE = {"Connection": "Upgrade", "Upgrade": "gpuslice"}
NAMES = (f"thing{number}" for number in itertools.count())
BLOB = b"a result"
DIGEST = hashlib.sha256(BLOB).hexdigest()
TARGET = {"num_parameters": 8_000_000_000, "precision": "bf16"}
OPTION = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1}
CONFIG = {"target": "llama", "training_options": [OPTION], "command": FOREVER}
TUNING = {"config": "tune", "dataset": "/data", "hyperparameters": {"finetuning_type": "lora"}}


class Row(NamedTuple):
    """`subject` names the method of World that gives what stands in the path's braces. The job is
    one of the owner's, and is itself the workload `running`."""

    route: str
    statuses: tuple  # for each of CALLERS
    subject: str = ""
    body: object = None  # or a function that makes one
    headers: object = None


ANYONE = 401, 200, 403, 200, 200
OWNER = 401, 403, 403, 200, 200
OWNER_AND_JOB = 401, 403, 200, 200, 200


def admins(status=200):
    return 401, 403, 403, 403, status


def wish():
    return {"config": {"name": next(NAMES), "resources": {"gpu": 0.5}}}


def catalog_rows(kind, body):
    every = f"/v1/customization/{kind}s"
    one = every + "/{namespace}/{name}"
    return [
        Row(f"POST {every}", admins(201), body=body),
        Row(f"GET {every}", ANYONE),
        Row(f"GET {one}", ANYONE, kind),
        Row(f"PATCH {one}", admins(), kind, {"description": "changed"}),
        Row(f"PUT {one}", admins(), kind, body),
        Row(f"DELETE {one}", admins(), kind),
    ]


ROWS = [
    Row("GET /api/v1/workloads", ANYONE),
    Row("POST /api/v1/workloads", (401, 201, 201, 201, 201), body={"command": ["true"]}),
    Row(f"GET {W}", (401, 200, 200, 200, 200), "running"),
    Row(f"GET {W}", ANYONE, "finished"),
    Row(f"GET {W}", ANYONE, "array"),
    Row(f"PATCH {W}", OWNER, "running", {"priority": 40}),
    Row(f"DELETE {W}", (401, 403, 403, 204, 204), "finished"),
    Row(f"POST {W}/cancel", OWNER, "waiting"),
    Row(f"POST {W}/cancel", OWNER_AND_JOB, "child"),
    Row(f"POST {W}/suspend", OWNER, "waiting"),
    Row(f"POST {W}/resume", OWNER, "waiting"),
    Row(f"POST {W}/signal", OWNER, "running", {"signal": 28}),
    Row(f"POST {W}/attach", (401, 403, 403, 101, 101), "running", None, UPGRADE),
    Row(f"POST {W}/exec", (401, 403, 403, 101, 101), "running", {"command": ["true"]}, UPGRADE),
    Row(f"GET {W}/logs", OWNER_AND_JOB, "running"),
    Row(f"GET {W}/logs", OWNER, "finished"),
    Row(f"GET {W}/watch", OWNER_AND_JOB, "running"),
    Row(f"GET {W}/tree", OWNER_AND_JOB, "running"),
    Row(f"GET {W}/usage", ANYONE, "running"),
    Row(f"GET {W}/manifests", OWNER, "finished"),
    Row(f"GET {W}/advice", ANYONE, "finished"),
    Row("PUT /api/v1/blobs/{sha256}", (401, 202, 202, 202, 202), "blob_to_come", b""),
    Row("GET /api/v1/blobs/{sha256}", (401, 404, 200, 200, 404), "blob"),
    Row("PUT /api/v1/task/result", (401, 403, 204, 403, 403), body={"blob": DIGEST}),
    Row("GET /api/v1/task/ends", (401, 403, 200, 403, 403)),
    Row("POST /api/v1/progress", (401, 403, 204, 403, 403), body=REPORT),
    Row(f"GET {W}/progress", OWNER_AND_JOB, "running"),
    Row("GET /api/v1/projects", ANYONE),
    Row("POST /api/v1/projects", admins(201), body={"name": "new"}),
    Row("GET /api/v1/projects/{project}", ANYONE, "project"),
    Row("PATCH /api/v1/projects/{project}", admins(), "project", {"weight": 2}),
    Row("DELETE /api/v1/projects/{project}", admins(204), "project"),
    Row("PATCH /api/v1/nodes/{node}", admins(), "node", {"labels": {"rack": "7"}}),
    *catalog_rows("target", TARGET),
    *catalog_rows("config", CONFIG),
    Row(f"POST {JOBS}", (401, 201, 403, 201, 201), body=TUNING),
    Row(f"GET {JOBS}", ANYONE),
    Row(f"GET {JOBS}/{{job}}", OWNER, "tuning"),
    Row(f"GET {JOBS}/{{job}}/status", OWNER, "tuning"),
    Row(f"GET {JOBS}/{{job}}/container-logs", OWNER, "tuning"),
    Row(f"POST {JOBS}/{{job}}/cancel", OWNER, "tuning"),
    Row("POST /api/v1/config-requests", (401, 201, 403, 201, 201), body=wish),
    Row("GET /api/v1/config-requests", ANYONE),
    Row(f"GET {REQUEST}", OWNER, "request"),
    Row(f"POST {REQUEST}/approve", admins(), "request"),
    Row(f"POST {REQUEST}/decline", admins(), "request"),
    Row(f"POST {REQUEST}/withdraw", (401, 403, 403, 200, 403), "request"),
    Row("GET /api/v1/cluster", ANYONE),
    Row("GET /api/v1/top", ANYONE),
    Row("GET /api/v1/overview", ANYONE),
    Row("GET /api/v1/search", ANYONE),
    Row("GET /api/v1/changes", ANYONE),
    Row("GET /api/v1/metrics", ANYONE),
    Row("GET /api/v1/report", ANYONE),
    Row("GET /api/v1/doctor", ANYONE),
    Row("GET /api/v1/settings", ANYONE),
    Row("PATCH /api/v1/settings", admins(), body={"loan_wait_ms": 9000}),
    Row("GET /api/v1/audit", admins()),
    Row("GET /api/v1/webhook", admins()),
    Row("POST /api/v1/webhook/test", admins()),
    Row("GET /api/v1/tokens", ANYONE),
    Row("POST /api/v1/tokens", admins(201), body={}),
    Row("DELETE /api/v1/tokens/{token}", (401, 404, 403, 204, 204), "token"),
    Row("POST /api/v1/sign-in-links", (401, 201, 403, 201, 201), body={}),
    Row("POST /api/v1/sessions", (401,) * 5, body={"code": "0" * 32}),
    Row("DELETE /api/v1/sessions/current", (401, 404, 403, 404, 404)),
    Row("GET /api/v1/openapi.json", ANYONE),
    Row("GET /api/v1/server", ANYONE),
    Row("POST /api/v1/server/backup", admins()),
    Row("POST /api/v1/server/stop", admins()),
]


def made(client, path, body, key="id"):
    response = client.request("POST", path, body)
    assert response.status in (200, 201), response.body
    return json.loads(response.body)[key]


class World:
    def __init__(self, served):
        self.served = served
        self.nobody = served.client()
        self.owner, self.other = served.user("ann"), served.user("bob")
        self.admin = served.user("eve", "--admin")
        self.document = Document(self.owner)
        line = "echo $GPUSLICE_JOB_TOKEN; exec sleep 1000"
        job = {"shell": line, "stdin": True, "resources": {"gpu": 0.25}, "task": {"name": "main"}}
        self.job_id = made(self.owner, "workloads", job)
        self.job = served.client(self.owner.await_log(self.job_id, "\n").strip())
        # Or the job would be ended after a minute, for want of anybody at its input.
        self.ask(self.owner, "POST", f"/api/v1/workloads/{self.job_id}/attach", None, UPGRADE)
        self.job.request("PUT", f"blobs/{DIGEST}", BLOB)
        made(self.admin, "/v1/customization/targets", TARGET | {"name": "llama"})
        trainer = {"name": "tune", "resources": {"gpu": 0.25}, "command": ["true"]}
        made(self.admin, "/v1/customization/configs", CONFIG | trainer)

    def ask(self, client, method, path, body, headers):
        """Leaves a stream unread."""
        body = body() if callable(body) else body
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        own = {"Authorization": f"Bearer {client.token}"} if client.token else {}
        with closing(client.connect()) as connection:
            connection.request(method, path, data, own | (headers or {}))
            response = connection.getresponse()
            response.body = b"" if response.chunked else response.read()
        return response

    def running(self):
        return self.job_id

    def finished(self):
        workload = made(self.owner, "workloads", {"command": ["true"], "resources": {"gpu": 0.25}})
        self.owner("wait", workload)
        return workload

    def waiting(self, **fields):
        body = {"command": FOREVER, "resources": {"gpu": "A100:1"}, "after": [str(self.job_id)]}
        return made(self.owner, "workloads", body | fields)

    def array(self):
        return self.waiting(array="1-2")

    def child(self):
        return made(self.job, "workloads", {"command": FOREVER})

    def blob(self):
        return DIGEST

    def blob_to_come(self):
        return f"{'0' * 64}?size=9"

    def project(self):
        return made(self.admin, "projects", {"name": next(NAMES)}, "name")

    def target(self):
        return "default/" + made(self.admin, "/v1/customization/targets", TARGET, "name")

    def config(self):
        body = CONFIG | {"name": next(NAMES)}
        return "default/" + made(self.admin, "/v1/customization/configs", body, "name")

    def tuning(self):
        return made(self.owner, JOBS, TUNING)

    def request(self):
        return made(self.owner, "config-requests", wish())

    def node(self):
        return self.owner.json("cluster-info")["nodes"][0]["name"]

    def token(self):
        return made(self.admin, "tokens", {"user": "ann"})


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rights")
    gs = Gpuslice(folder / "home", "A100:1,H100:1:mig,cpu=64,memory=512Gi")
    with closing(Receiver()) as receiver, closing(Listening(gs, folder)) as served:
        gs.request("PATCH", "settings", {"alert_webhook": receiver.origin})
        yield World(served)
    gs.close()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.route} {row.subject}".strip())
def test_who_may_use_a_route(world, row):
    method, template = row.route.split()
    statuses = []
    for caller in CALLERS:
        path = template
        if row.subject:
            subject = getattr(world, row.subject)()
            path = f"{template[: template.index('{')]}{subject}{template.rpartition('}')[2]}"
        response = world.ask(getattr(world, caller), method, path, row.body, row.headers)
        statuses.append(response.status)
        world.document.check_answer(row.route, response)
    if template.endswith("/stop"):
        world.served.process.wait()
        world.served.start()
    assert dict(zip(CALLERS, statuses, strict=True)) == dict(
        zip(CALLERS, row.statuses, strict=True)
    )


def test_every_route_is_in_the_document_and_in_the_table(world):
    """See "The OpenAPI document" in docs/development.md."""
    assert world.document.json.get("x-mismatches") is None
    assert world.document.operations.keys() == {row.route for row in ROWS}


@pytest.mark.parametrize("path", ["/metrics", "/openapi.json", "/v1/", "/api/v1/nothing"])
def test_nobody_learns_anything_without_a_token(world, path):
    assert world.nobody.request("GET", path).status == 401
