"""Stands in for NVIDIA's container runtime: runc, after adding the cards that a container names.

Usage: nvidia_runtime.py MACHINE_FOLDER DRIVER_FOLDER RUNC_ARGUMENT..."""

import json
import os
import sys

# As in src/abi/sim.h.
SIM_DEFAULT_DIR = "/run/simulated-gpus"
SIM_DEVICE_MAJOR = 195

LIBRARY_FOLDER = f"/usr/lib/{os.uname().machine}-linux-gnu"
machine, driver, *arguments = sys.argv[1:]


def option(name):
    return arguments[arguments.index(name) + 1]


def refuse(problem):
    """containerd takes the reason from runc's log."""
    with open(option("--log"), "a") as log:
        print(json.dumps({"level": "error", "msg": problem}), file=log)
    sys.exit(problem)


def minors_of(names):
    with open(f"{machine}/cards") as cards:
        uuids = [line.split("\t")[0] for line in cards]
    if names == "all":
        return range(len(uuids))
    minors = {name: minor for minor, uuid in enumerate(uuids) for name in (uuid, str(minor))}
    try:
        return [minors[name] for name in names.split(",")]
    except KeyError as error:
        refuse(f"device error: {error.args[0]}: unknown device")


def bind(source, destination, access):
    options = ["bind", "nosuid", access]
    return {"type": "bind", "source": source, "destination": destination, "options": options}


def add_cards(path):
    with open(path) as file:
        spec = json.load(file)
    env = dict(entry.split("=", 1) for entry in spec["process"].get("env", []))
    names = env.get("NVIDIA_VISIBLE_DEVICES", "")
    if names in ("", "none", "void"):
        return
    # The devices controller hides the other cards, as it does real ones.
    spec["linux"]["resources"]["devices"] += [
        {"allow": True, "type": "c", "major": SIM_DEVICE_MAJOR, "minor": minor, "access": "rw"}
        for minor in minors_of(names)
    ]
    spec["mounts"].append(bind(machine, SIM_DEFAULT_DIR, "rw"))
    for library in "libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1":
        spec["mounts"].append(bind(f"{driver}/{library}", f"{LIBRARY_FOLDER}/{library}", "ro"))
    with open(path, "w") as file:
        json.dump(spec, file)


if "create" in arguments:
    add_cards(f"{option('--bundle')}/config.json")
os.execvp("runc", ["runc", *arguments])
