"""The field job_file, as the job finds it."""

import json
import os
import sys

import pytest

from support import eventually
from support.images import IMAGE

pytest_plugins = ["support.engines"]

CONTENT = {"text": "$(x) `y` '\"\n\u00e9", "rate": 1e-4, "list": [1, True, None, "2"], "none": {}}
PRINT = 'cat "$GPUSLICE_JOB_FILE"'


def output_of(user, **fields):
    document = {"name": "job", "command": PRINT, "job_file": CONTENT} | fields
    user("apply", "-f", "-", input=json.dumps(document))
    user("wait", "job")
    return user.logs("job")


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def test_it_arrives_is_shown_and_goes_with_the_attempt(gs):
    path, content = output_of(gs, command=f'echo "$GPUSLICE_JOB_FILE"; {PRINT}').split("\n")
    assert json.loads(content) == gs.show("job")["job_file"] == CONTENT
    gs("server", "stop")
    gs("apply", "-f", "-", input=gs("get", "workload", "job").stdout)
    assert gs.show("job")["job_file"] == CONTENT
    eventually(lambda: not os.path.exists(path))


def test_a_job_without_one_does_not_get_its_submitters(gs):
    line = 'echo "${GPUSLICE_JOB_FILE-unset}"'
    assert gs("run", "--command", line, env={"GPUSLICE_JOB_FILE": "/outer"}).stdout == "unset\n"


def test_yaml_keeps_types(gs):
    text = "command: x\njobFile: [1e-4, .5, +3, -2, True, ~, '1', 010, 1.2.3, no, 1-2, e, !!str 4]"
    (workload,) = gs.json("apply", "-f", "-", "--dry-run", input=text)
    expected = [1e-4, 0.5, 3, -2, True, None, "1", 8, "1.2.3", "no", "1-2", "e", "4"]
    assert json.dumps(workload["job_file"]) == json.dumps(expected)


def test_the_largest_and_deepest_arrive(gs):
    content = ["x" * (200 * 1024 - 51), nested(23)]
    printed = output_of(gs, job_file=content)
    assert len(printed) == 200 * 1024 and json.loads(printed) == content


def test_the_largest_number_is_not_rounded_up_to_infinity(gs):
    assert json.loads(output_of(gs, job_file=[sys.float_info.max])) == [sys.float_info.max]


@pytest.mark.parametrize(
    "fields, complaint",
    [
        ({"job_file": "settings.json"}, "the file's content"),
        ({"job_file": ["x" * 200 * 1024]}, "200 KiB"),
        ({"job_file": nested(25)}, "24 levels"),
        ({"job_file": ["x" * 10000], "array": "1-10000"}, "64 MiB"),
    ],
)
def test_refusals(gs, fields, complaint):
    gs("list")
    response = gs.request("POST", "workloads", {"command": ["true"]} | fields)
    problem = json.loads(response.body)
    assert (response.status, problem["field"]) == (400, "job_file")
    assert complaint in problem["detail"]


def test_it_is_its_owners_alone(lab):
    line = f'stat -c "%U %a" "$GPUSLICE_JOB_FILE"; {PRINT}'
    rights, content = output_of(lab.alice, command=line).split("\n")
    assert rights == f"{lab.alice.name} 600" and json.loads(content) == CONTENT
    assert lab.bob.show(f"{lab.alice.name}/job")["job_file"] is None


def test_in_a_container(engine, gs):
    engine.add_image()
    assert json.loads(output_of(gs, image=IMAGE)) == CONTENT


def test_in_a_container_of_a_system_server(podman, lab):
    podman.add_image()
    assert json.loads(output_of(lab.alice, image=IMAGE)) == CONTENT
