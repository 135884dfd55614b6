"""Starts the queues that gpuslice is compared with, each with its state in a given folder.

Debian has task-spooler, and Slurm as slurmctld, slurmd and slurm-client. conda-forge has pueue."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_S = 30
SLOTS = len(os.sched_getaffinity(0))

# As quick as Slurm can be made: no authentication, cgroups or accounting, and no pauses.
SLURM_CONF = """ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation={state}
SlurmdSpoolDir={state}
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs={slots}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@dataclass
class Peer:
    name: str
    submit: list[str]
    env: dict[str, str]
    takes_a_line: bool = False  # the job is one argument, for a shell
    most_samples: int = sys.maxsize  # of one that takes a good part of a second for each


@contextmanager
def daemon(command: list[str], env: dict[str, str]) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.terminate()


def await_answer(command: list[str], env: dict[str, str], text: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while text not in subprocess.run(command, env=env, capture_output=True, text=True).stdout:
        if time.monotonic() > deadline:
            sys.exit(f"{command[0]} did not come up")
        time.sleep(0.1)


def task_spooler(stack: ExitStack, state: Path, env: dict[str, str]) -> Peer | None:
    if not (tsp := shutil.which("tsp")):
        return None
    env = env | {"TS_SOCKET": str(state / "tsp.sock"), "TMPDIR": str(state)}
    subprocess.run([tsp, "-S", str(SLOTS)], env=env, check=True)
    stack.callback(subprocess.run, [tsp, "-K"], env=env)
    return Peer("task-spooler", [tsp], env)


def pueue(stack: ExitStack, state: Path, env: dict[str, str]) -> Peer | None:
    if not (client := shutil.which("pueue")):
        return None
    folders = "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"
    env = env | dict.fromkeys(folders, str(state))
    stack.enter_context(daemon([f"{client}d"], env))
    await_answer([client, "parallel", str(SLOTS)], env, "adjusted")
    return Peer("pueue", [client, "add", "--"], env, most_samples=30)


def slurm(stack: ExitStack, state: Path, env: dict[str, str]) -> Peer | None:
    # Its daemons listen on every address, and here ask nobody who they are.
    if not (sbatch := shutil.which("sbatch")) or [n for _, n in socket.if_nameindex()] != ["lo"]:
        return None
    host = socket.gethostname().partition(".")[0]
    (state / "slurm.conf").write_text(SLURM_CONF.format(host=host, state=state, slots=SLOTS))
    env = env | {"SLURM_CONF": str(state / "slurm.conf")}
    # With only 127.0.0.1, the resolver takes it that there is no IPv4.
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "replace", "127.0.0.2/8", "dev", "lo"], check=True)
    for program in "slurmctld", "slurmd":
        stack.enter_context(daemon([program, "-D"], env))
    await_answer(["sinfo"], env, "idle")
    return Peer("Slurm", [sbatch, "--output=/dev/null", "--wrap"], env, True, most_samples=20)


PEERS: list[Callable[[ExitStack, Path, dict[str, str]], Peer | None]] = [task_spooler, pueue, slurm]
