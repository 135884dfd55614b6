#!/usr/bin/env python3
"""Measures a server on the Kubernetes lab: how soon a pod is made, `list`, and its memory.

"Submit to pod" runs from just before the submit command is spawned until a watch of the API server
shows the pod. "list" is the whole command. Memory is the server's peak resident size so far.

The stages add up: the lab's own nodes; then Node objects with 8 GPUs each and no kubelet, with the
labels and images of a real one; then jobs whose pods stay pending on those; then jobs that really
run on the lab's nodes. The controllers are stopped meanwhile, or they would take those nodes for
lost. The server's own CPU time is given too, since a busy machine changes that least.

    tests/kube/lab up && tests/kube/lab exec bench/kube.py; tests/kube/lab down
"""

import argparse
import http.client
import json
import os
import secrets
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_S = 600
PAUSE_S = 0.2  # lets the last pod's events pass before the next is timed
SPARE = "bench/spare"
SMALL = ["--cpu", "1m", "--memory", "8Mi"]
ON_SPARES = ["--gpu", "1", "--node-selector", f"{SPARE}=yes"]


class Api:
    def __init__(self) -> None:
        self.pki = Path(os.environ["KUBECONFIG"]).with_name("pki")
        self.tls = ssl.create_default_context(cafile=self.pki / "ca.crt")
        self.kept = self.connect()

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("10.200.0.1", context=self.tls, timeout=PATIENCE_S)

    def send(
        self, connection: http.client.HTTPSConnection, method: str, path: str, body: Any = None
    ) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {(self.pki / 'token').read_text()}"}
        connection.request(method, f"/api/v1/{path}", body and json.dumps(body), headers)
        response = connection.getresponse()
        if response.status >= 300:
            sys.exit(f"{method} {path}: {response.read().decode()}")
        return response

    def call(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return json.load(self.send(self.kept, method, path, body))
        except (ConnectionError, ssl.SSLEOFError):
            # The API server closes a connection that has been idle.
            self.kept.close()
            return json.load(self.send(self.kept, method, path, body))


def spare_node(number: int) -> dict[str, Any]:
    name = f"spare{number}"
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{n}": "true" for n in range(80)}
    labels |= {SPARE: "yes", "kubernetes.io/hostname": name, "nvidia.com/gpu.memory": "40960"}
    labels |= {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"}
    offers = {"cpu": "96", "memory": "1Ti", "pods": "110", "nvidia.com/gpu": "8"}
    images = [
        {"names": [f"example.org/image{n}@sha256:{n:064}", f"example.org/image{n}:1"]}
        for n in range(50)
    ]
    ready = [{"type": "Ready", "status": "True"}]
    status = {"capacity": offers, "allocatable": offers, "conditions": ready, "images": images}
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def await_true(probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not probe():
        if time.monotonic() > deadline:
            sys.exit(f"gave up after {PATIENCE_S} s")
        time.sleep(PAUSE_S)


class Server:
    def __init__(self, program: Path, home: Path, namespace: str) -> None:
        self.program, self.namespace = str(program), namespace
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GPUSLICE_")}
        self.env["GPUSLICE_HOME"] = str(home)

    def start(self) -> None:
        flags = ["--kubeconfig", os.environ["KUBECONFIG"], "--namespace", self.namespace]
        self.process = subprocess.Popen([self.program, "server", "run", *flags], env=self.env)
        await_true(lambda: self.process.poll() is not None or self("server", "status", check=False))

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def __call__(self, *arguments: str, check: bool = True) -> bytes:
        done = subprocess.run([self.program, *arguments], env=self.env, capture_output=True)
        if check and done.returncode:
            sys.exit(done.stderr.decode())
        return b"" if done.returncode else done.stdout

    def submit(self, name: str, *flags: str) -> None:
        image = os.environ["KUBE_LAB_BUSYBOX"]
        self("submit", name, "--image", image, *SMALL, *flags, "--", "sleep", "10000")

    def count(self, words: str) -> int:
        listed = json.loads(self("list", "-o", "json"))
        return sum(words in (each["state"], each["reason"]) for each in listed)

    def cpu_ms(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e6

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


def submit_to_pod_ms(api: Api, server: Server, flags: list[str]) -> float:
    name = f"timed-{secrets.token_hex(4)}"
    connection = api.connect()
    path = f"namespaces/{server.namespace}/pods"
    version = api.call("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
    events = api.send(connection, "GET", f"{path}?watch=true&resourceVersion={version}")
    time.sleep(PAUSE_S)
    begun = time.perf_counter()
    server.submit(name, *flags)
    event = next(line for line in events if name.encode() in line)
    taken_ms = (time.perf_counter() - begun) * 1000
    connection.close()
    server("cancel", name, "--no-wait")
    # No kubelet would finish that on a made-up node.
    pod = json.loads(event)["object"]["metadata"]["name"]
    api.call("DELETE", f"{path}?gracePeriodSeconds=0&fieldSelector=metadata.name={pod}")
    return taken_ms


def list_ms(server: Server) -> float:
    begun = time.perf_counter()
    server("list")
    return (time.perf_counter() - begun) * 1000


def measure(api: Api, server: Server, rounds: int, flags: list[str]) -> dict[str, float]:
    figures = {"load": os.getloadavg()[0]}
    probes: dict[str, Callable[[], float]] = {
        "list": lambda: list_ms(server),
        "pod": lambda: submit_to_pod_ms(api, server, flags),
    }
    for name, probe in probes.items():
        probe()
        cpu_ms = server.cpu_ms()
        times = [probe() for _ in range(rounds)]
        figures[f"{name}_ms"] = statistics.median(times)
        figures[f"{name}_p90_ms"] = statistics.quantiles(times, n=10, method="inclusive")[-1]
        figures[f"{name}_cpu_ms"] = (server.cpu_ms() - cpu_ms) / rounds
    return figures | {"peak_mib": server.peak_mib()}


def add_jobs(server: Server, count: int, until: str, *flags: str) -> dict[str, float]:
    cpu_ms = server.cpu_ms()
    server.submit(until.lower(), "--array", f"1-{count}", *flags)
    while server.count(until) < count:
        time.sleep(5 * PAUSE_S)
    return {"cpu_ms_to_add_one": (server.cpu_ms() - cpu_ms) / count}


def run_stages(stack: ExitStack, args: argparse.Namespace) -> dict[str, dict[str, float]]:
    api, namespace, lab = Api(), f"bench-{secrets.token_hex(4)}", ROOT / "tests/kube/lab"
    subprocess.run([lab, "stop", "controllers"], check=True)
    stack.callback(lambda: subprocess.run([lab, "start", "controllers"], check=False))
    api.call("POST", "namespaces", {"metadata": {"name": namespace}})
    api.call("POST", f"namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
    for path in "", "/pods?gracePeriodSeconds=0":
        stack.callback(api.call, "DELETE", f"namespaces/{namespace}{path}")
    stack.callback(api.call, "DELETE", f"nodes?labelSelector={SPARE}")
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=args.state)))
    server = Server(args.build.resolve() / "gpuslice", home, namespace)
    server.start()
    stack.callback(server.stop)

    results = {"the lab's nodes": measure(api, server, args.rounds, [])}
    for number in range(args.nodes):
        api.call("POST", "nodes", spare_node(number))
    peak_mib = server.peak_mib()
    server.stop()
    server.start()
    figures = measure(api, server, args.rounds, ON_SPARES)
    results[f"+{args.nodes} nodes"] = figures | {"peak_mib": max(peak_mib, figures["peak_mib"])}
    for count, words, until, flags in [
        (args.pending, "pending", "Pulling", ON_SPARES),
        (args.running, "running", "Running", ["--node-selector", f"!{SPARE}"]),
    ]:
        if count:
            cost = add_jobs(server, count, until, *flags)
            results[f"+{count} {words}"] = measure(api, server, args.rounds, ON_SPARES) | cost
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--state", type=Path, help="where state is kept (default: TMPDIR)")
    parser.add_argument("--rounds", type=int, default=30, help="samples of each time")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pending", type=int, default=300)
    parser.add_argument("--running", type=int, default=100, help="up to 200")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if "KUBE_LAB_IMAGE" not in os.environ:
        parser.error("it fills a cluster with made-up nodes, so it runs only under lab exec")
    if args.rounds < 2 or args.pending >= 8 * args.nodes or args.running > 200:
        parser.error("it needs 2 rounds, a GPU for each pending job, and at most 200 that run")
    with ExitStack() as stack:
        results = run_stages(stack, args)
    if args.json:
        print(json.dumps(results, indent=2))
        return
    print(f"{args.rounds} rounds; {len(os.sched_getaffinity(0))} cores; times are medians")
    print(f"{'':18}" + "".join(f"{stage:>18}" for stage in results))
    for row in dict.fromkeys(key for figures in results.values() for key in figures):
        cells = (f"{it[row]:18.1f}" if row in it else " " * 18 for it in results.values())
        print(f"{row:18}" + "".join(cells))


if __name__ == "__main__":
    main()
