"""Tasks whose commands are shell lines, posted as the SDK would post them."""

import json
import secrets

TELL_TOKEN = ["sh", "-c", 'echo "$GPUSLICE_JOB_TOKEN"; exec sleep 1000']


def as_task(gs, task):
    """The headers of a request by a task that runs TELL_TOKEN."""
    return {"Authorization": "Bearer " + gs.await_log(task["id"], "\n").strip()} if task else {}


def post(gs, name, parent=None, command=TELL_TOKEN, blobs=(), **fields):
    return post_many(gs, 1, name, as_task(gs, parent), command, blobs, **fields)[0]


def post_many(gs, count, name, headers, command, blobs=(), **fields):
    def one():
        task = {"name": name, "key": secrets.token_hex(8), "blobs": list(blobs)}
        body = {"name": name, "suffix": True, "command": command, "task": task} | fields
        response = gs.request("POST", "workloads", body, **headers)
        assert response.status == 201, response.body
        return json.loads(response.body)

    return [one() for _ in range(count)]
