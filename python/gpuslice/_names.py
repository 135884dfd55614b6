"""The script is `__main__` where it was started, and has its file's name in every other process."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from . import _context

# For a script whose file name cannot serve, such as train.v2.py or time.py.
SCRIPT = "__gpuslice_script__"


def name_for_script(path: str) -> str:
    stem, extension = os.path.splitext(os.path.basename(path))
    taken = getattr(sys, "stdlib_module_names", sys.builtin_module_names)
    unfit = extension != ".py" or "." in stem or stem in taken or stem in ("__main__", "gpuslice")
    return SCRIPT if unfit else stem


def main_name() -> str:
    """What other processes call this one's `__main__`. It stays so if they cannot import it."""
    if _context.code is not None:
        return "__main__"
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None)
    if not path or path.startswith("<"):
        return "__main__"
    spec = getattr(main, "__spec__", None)
    return (
        spec.name if spec and spec.name != "__main__" else name_for_script(os.path.realpath(path))
    )


def portable_module(name: str) -> str:
    return main_name() if name == "__main__" else name


def import_portable(name: str) -> ModuleType:
    code = _context.code
    if code is None:
        return sys.modules["__main__"] if name == main_name() else importlib.import_module(name)
    if name == "__main__":
        name = code.manifest["main"]
    if name == SCRIPT and name not in sys.modules and code.manifest["script"]:
        return import_file(name, os.path.join(code.folder, code.manifest["script"]))
    return importlib.import_module(name)


def import_file(name: str, path: str) -> ModuleType:
    from importlib import machinery, util

    loader = machinery.SourceFileLoader(name, path)
    spec = util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = util.module_from_spec(spec)
    loader.exec_module(module)
    return module
