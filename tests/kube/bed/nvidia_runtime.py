"""Stands in for NVIDIA's container runtime: runc, after adding the cards that a container names.

Usage: nvidia_runtime.py NODE_FOLDER DRIVER_FOLDER RUNC_ARGUMENT..."""

import json
import os
import sys

# As in src/abi/sim.h.
SIM_DEFAULT_DIR = "/run/simulated-gpus"
SIM_DEVICE_MAJOR = 195

LIBRARY_FOLDER = f"/usr/lib/{os.uname().machine}-linux-gnu"
LIBRARIES = {"libcuda.so": "compute", "libcuda.so.1": "compute", "libnvidia-ml.so.1": "utility"}
node, driver, *arguments = sys.argv[1:]


def option(name):
    return arguments[arguments.index(name) + 1]


def refuse(problem):
    """containerd takes the reason from runc's log."""
    with open(option("--log"), "a") as log:
        print(json.dumps({"level": "error", "msg": problem}), file=log)
    sys.exit(problem)


def minors_of(names):
    """A MIG instance is reached only by its own name."""
    with open(f"{node}/devices.json") as file:
        devices = json.load(file)
    known = {device["uuid"]: device["minors"] for device in devices}
    known |= {str(device["index"]): device["minors"] for device in devices if "index" in device}
    known |= {"none": [], "all": [device["index"] for device in devices if "index" in device]}
    try:
        return {minor for name in names.split(",") for minor in known[name]}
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
    if names in ("", "void"):
        return
    # The devices controller hides the other cards, as it does real ones.
    spec["linux"]["resources"]["devices"] += [
        {"allow": True, "type": "c", "major": SIM_DEVICE_MAJOR, "minor": minor, "access": "rw"}
        for minor in minors_of(names)
    ]
    spec["mounts"].append(bind(f"{node}/gpus", SIM_DEFAULT_DIR, "rw"))
    capabilities = (env.get("NVIDIA_DRIVER_CAPABILITIES") or "all").split(",")
    for library in (name for name, needs in LIBRARIES.items() if {needs, "all"} & {*capabilities}):
        spec["mounts"].append(bind(f"{driver}/{library}", f"{LIBRARY_FOLDER}/{library}", "ro"))
    with open(path, "w") as file:
        json.dump(spec, file)


if "create" in arguments:
    add_cards(f"{option('--bundle')}/config.json")
os.execvp("runc", ["runc", *arguments])
