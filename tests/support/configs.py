"""An admin's configs, for tests that are about something else."""

SMALL = {"gpu": 0.25, "cpu": 2, "memory": "8Gi"}


def add_config(gs, name, **fields):
    answer = gs.request("POST", "/v1/customization/configs", {"name": name, **fields})
    assert answer.status == 201, answer.body


def change_config(gs, name, **fields):
    answer = gs.request("PATCH", f"/v1/customization/configs/default/{name}", fields)
    assert answer.status == 200, answer.body
