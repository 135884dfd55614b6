"""The script of a task's process: _start.py host|image MODULE:FUNCTION CODE_BLOB INPUT_BLOB.

It loads the package that it lies in, which need not be on this Python's path. So does a process
that multiprocessing spawns, since that runs this file too.
"""

import gc
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def load_package() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry not in (folder, os.path.realpath(folder))]
    if "gpuslice" not in sys.modules:
        spec = PathFinder.find_spec("gpuslice", [os.path.dirname(folder)])
        assert spec is not None and spec.loader is not None
        sys.modules["gpuslice"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["gpuslice"])


if __name__ == "__main__":
    # Nothing of ours is garbage, and not searching it, now and at the exit, saves some
    # milliseconds. The task's own objects are collected as ever.
    gc.disable()
    load_package()
    from gpuslice._worker import main

    gc.freeze()
    gc.enable()
    sys.exit(main(*sys.argv[1:]))
load_package()
