"""The script of a task's process: _start.py host|image MODULE:FUNCTION CODE_BLOB INPUT_BLOB.

It loads the package that it lies in, which need not be on this Python's path. So does a process
that multiprocessing spawns, since that runs this file too.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry not in (folder, os.path.realpath(folder))]

if "gpuslice" not in sys.modules:
    spec = PathFinder.find_spec("gpuslice", [os.path.dirname(folder)])
    assert spec is not None and spec.loader is not None
    sys.modules["gpuslice"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gpuslice"])

if __name__ == "__main__":
    from gpuslice._worker import main

    sys.exit(main(*sys.argv[1:]))
