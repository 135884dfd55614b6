"""The work that is submitted during a storm. Each order knows what it asked for."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

CORES = 12
MEMORY_MIB = 4096
MACHINE = f"A100:2,A100:1:mig,cpu={CORES},memory={MEMORY_MIB}Mi"
MIG_SLICES = {"1g.5gb": 1, "2g.10gb": 2, "3g.20gb": 4}

# What a job can allocate on a whole card, beside its context, whatever its fraction.
CARD_MIB = 36_000


@dataclass
class Order:
    label: str
    kind: str
    cores: int = 1
    memory_mib: int = 256
    portion: float = 0  # of each card
    profile: str = ""
    gpu_mib: int = 0
    retries: int = 0
    failures: int = 0  # of its first attempts
    at_once: int = 0
    n_members: int = 1
    flags: tuple = ()
    after: str = ""
    id: int = 0  # once it has been acknowledged
    cancelled: bool = False


def draw(rng, label, earlier):
    """`earlier` is an order that was acknowledged, or None."""
    weights = {"cpu": 2, "fraction": 4, "whole": 1, "loan": 2, "mig": 3, "array": 1, "retry": 2}
    weights |= {"limits": 3, "after": 1, "pipeline": 0.5}
    (kind,) = rng.choices(list(weights), list(weights.values()))
    order = Order(label, kind, cores=rng.choice([1, 1, 2]), retries=rng.choice([0, 2]))
    if kind in ("fraction", "array", "retry"):
        order.portion = rng.choice([0.2, 0.25, 0.5])
    if kind == "whole":
        order.portion, order.flags = 1, ("--priority", "80")
    elif kind == "fraction" and rng.random() < 0.5:
        order.flags = ("--preemptible", "--priority", "20")
    elif kind == "loan":
        order.portion, order.flags = 0.25, ("--gpu-portion-limit", "0.9")
    elif kind == "mig":
        order.profile = rng.choice(list(MIG_SLICES))
    elif kind == "array":
        order.n_members, order.at_once, order.flags = 4, 2, ("--array", "1-4%2")
    elif kind == "retry":
        order.retries, order.failures = 1, rng.choice([1, 1, 2])
    elif kind == "limits":
        order.memory_mib = 1024
        order.flags = ("--memory-limit", "1Gi", "--cpu-limit", "2", "--disk", "8Mi", "--shm", "4Mi")
    elif kind == "after" and earlier:
        order.after, order.flags = earlier.label, ("--after", earlier.id)
    elif kind == "pipeline":
        order = Order(label, kind, portion=0.25, retries=9, n_members=2)
    order.gpu_mib = 4000 if order.profile else int(CARD_MIB * order.portion)
    if kind == "loan":
        order.gpu_mib = int(CARD_MIB * 0.7)
    return order


def submit(gs, order, witness, duration_ms):
    """`witness` is the start of the job's command. Returns the finished client."""

    def command(label):
        return [*map(str, [*witness, label, order.gpu_mib, duration_ms, order.failures])]

    if order.kind == "pipeline":
        steps = [command(f"{order.label}/{i}") for i in range(order.n_members)]
        flow = Path(__file__).with_name("flow.py")
        client = gs(flow, json.dumps(steps), program=sys.executable, status=None)
        order.id = 0 if client.returncode else int(client.stdout)
        return client
    flags = ["--cpu", order.cores, "--memory", f"{order.memory_mib}Mi", "--retries", order.retries]
    if order.kind == "loan":
        flags += ["--gpu-portion-request", order.portion]
    elif order.portion or order.profile:
        flags += ["--gpu", order.profile or order.portion]
    words = ["submit", order.label, "-o", "json", *flags, *order.flags, "--", *command(order.label)]
    client = gs(*words, status=None)
    order.id = 0 if client.returncode else json.loads(client.stdout)["id"]
    return client
