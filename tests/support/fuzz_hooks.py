"""Loaded by Schemathesis, in its own process."""

import os
import re
import zlib

import requests
import schemathesis

OWN_TOKEN = os.environ["GPUSLICE_TOKEN"]
JOBS = "/v1/customization/jobs"
TUNING = {"config": "llama", "dataset": "/no/data"}
STRANGE = re.compile(r"unknown (field|parameter|setting)|no such field")

admin = requests.Session()
admin.headers["Authorization"] = f"Bearer {OWN_TOKEN}"


def ask(method, path, **options):
    return admin.request(method, os.environ["GPUSLICE_URL"] + path, timeout=60, **options).json()


def real_names(path, pick):
    """For the braces in a path. Chance alone would get little but 404."""
    if "{workload}" in path and pick % 2:
        return {"workload": "1"}
    if "{workload}" in path:
        body = {"command": ["true"], "project": "default", "retries": 1000}
        return {"workload": str(ask("POST", "/api/v1/workloads", json=body).get("id", 1))}
    if "{node}" in path:
        return {"node": ask("GET", "/api/v1/cluster")["nodes"][0]["name"]}
    if "{request}" in path:
        body = {"config": {"name": f"wish{pick}"}}
        return {"request": str(ask("POST", "/api/v1/config-requests", json=body).get("id", 1))}
    if "{job}" in path:
        body = TUNING | {"hyperparameters": {"finetuning_type": "lora"}}
        return {"job": ask("POST", JOBS, json=body).get("id", "none")}
    if "{project}" in path:
        return {"project": "vision"}
    return {"namespace": "default", "name": "llama"} if "{namespace}" in path else {}


@schemathesis.hook
def before_call(context, case, kwargs):
    names, query = case.path_parameters or {}, case.query or {}
    body = case.body if isinstance(case.body, dict) else {}
    pick = zlib.crc32(ascii([names, query, body]).encode())
    if case.path == JOBS and "config" in body and pick % 5:
        body["config"] = TUNING["config"]
    if names and pick % 5 and case.method != "DELETE":
        names |= real_names(case.path, pick)
        if "workload" in names:
            query.pop("project", None)
    if "token" in names and str(names["token"]) in OWN_TOKEN:
        names["token"] = "another"
    # These answers last until the workload has finished.
    if case.path.endswith(("/logs", "/watch")) and "workload" in names:
        project = {key: value for key, value in query.items() if key == "project"}
        ask("POST", case.formatted_path.rpartition("/")[0] + "/cancel", params=project)


@schemathesis.check
def documented_names_are_known(context, response, case):
    """Values can still be refused, for reasons that no schema can state."""
    if response.status_code == 400 and case.meta and case.meta.generation.mode.is_positive:
        assert not STRANGE.search(response.text), response.text
