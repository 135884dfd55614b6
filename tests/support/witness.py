"""Jobs on a cluster that note each of their runs on the node's disk, where no fault can reach."""

import collections

from support import eventually
from support.driven import SMALL

PREAMBLE = """
echo $GPUSLICE_WORKLOAD $GPUSLICE_ATTEMPT ${NODE_RANK:-0} >>/witness/runs
count() { for n in $(seq $1 $2); do echo $n; usleep 20000; done; }
await() { until [ -e /witness/$1 ]; do usleep 50000; done; }
trap 'exit 0' TERM
"""


def on(node):
    return ["--node-selector", f"kubernetes.io/hostname={node}"]


def numbers(last):
    return "".join(f"{n}\n" for n in range(1, last + 1))


class Witness:
    """A job's line can use `count FIRST LAST` and `await GATE`. Told to stop, it exits with 0."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "runs").touch()
        self.settings = {"host_paths": [str(folder)]}

    def submit(self, gs, name, line, *flags, **options):
        volume = "-v", f"{self.folder}:/witness"
        command = "sh", "-c", PREAMBLE + line
        return gs("submit", name, *SMALL, *volume, *flags, "--", *command, **options)

    def open(self, gate):
        (self.folder / gate).touch()

    def runs(self):
        """By name, the attempt and rank of each."""
        found = collections.defaultdict(list)
        for name, *place in map(str.split, (self.folder / "runs").read_text().splitlines()):
            found[name].append(tuple(map(int, place)))
        return {name: sorted(places) for name, places in found.items()}

    def await_runs(self, *names):
        eventually(lambda: set(names) <= set(self.runs()), timeout=60)
