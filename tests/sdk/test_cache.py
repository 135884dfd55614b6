"""Cached results are keyed on code and inputs."""

import pytest

from gpuslice._code import Code
from gpuslice._version import version_of

SOURCES = {
    "flow.py": """
import gpuslice, whole
from lib import used, unused
env = gpuslice.TaskEnvironment("e", resources=gpuslice.Resources(cpu=1))
SCALE, OTHER = 2, 3
UNUSED = 4
TABLE = {}
TABLE["a"] = 5
def register(function):
    TABLE[function.__name__] = function
@register
def plugin(): return 6
class Model:
    def size(self): return 7
def helper(): return SCALE * Model().size()
def stranger(): return 8
@env.task(cache="auto", retries=1)
def child(): return 9
@env.task(cache="auto", retries=2)
def main(x=10):
    # a comment
    from pkg.lazy import late
    return helper() + used() + whole.f() + late() + child() + 11
if __name__ == "__main__":
    print(12)
""",
    "lib.py": "def used(): return 13\ndef unused(): return 14\n",
    "whole.py": "def f(): return 15\n",
    "pkg/__init__.py": "",
    "pkg/lazy.py": "from .deep import *\ndef late(): return deepest()\n",
    "pkg/deep.py": "def deepest(): return 16\n",
    "elsewhere.py": "def f(): return 17\n",
}


def version(old="", new="", *passed):
    sources = {path: text.replace(old, new).encode() for path, text in SOURCES.items()}
    assert not old or any(old in text for text in SOURCES.values())
    return version_of(Code("", {"path": ["."], "data": ""}, sources=sources), "flow:main", passed)


@pytest.mark.parametrize("old", ["= 2,", "= 5", " 6", " 7", " 9", "10", "11", "13", "15", "16"])
def test_an_edit_of_what_a_task_can_reach_counts(old):
    assert version(old, old.replace(old.strip("=, "), "99")) != version()


@pytest.mark.parametrize("old", ["cpu=1", "= 4", " 8", "retries=1", "retries=2", "12", "14", "17"])
def test_other_edits_do_not(old):
    assert version(old, old + "9") == version() == version("# a comment", "\n")


def test_so_does_an_edit_of_a_function_that_is_passed_to_it():
    assert version(" 8", " 99", "flow:stranger") != version("", "", "flow:stranger")


def test_hits_and_misses(project):
    text = """
        from helper import OFFSET, step
        env = env.clone_with("e", include=["table.txt"])

        @env.task(cache=flyte.Cache("auto", ignored_inputs="verbose"))
        def add(names, file, step, extra=0, verbose=False):
            return len(names) + len(open(file).read()) + extra + OFFSET + step()
    """
    main = "print(flyte.run(add, set('abcdef'), File('in'), step, **eval(sys.argv[1])).result())"
    script = project.flow(text, main)
    for name, content in (
        ("helper.py", "OFFSET = 0\ndef step(): return 0"),
        ("in", "x"),
        ("table.txt", ""),
    ):
        project.write(name, content)

    def call(**arguments):
        value = int(project.python("-B", script, repr(arguments)).stdout)
        return value, project.tasks()[-1]["reason"] == "Cached"

    assert call() == (7, False)
    project.write("unrelated.py", "")
    assert call(extra=0, verbose=True) == (7, True)
    assert call(extra=1) == (8, False)
    project.write("in", "xyz")
    assert call() == (9, False)
    project.write("helper.py", "OFFSET = 50\ndef step(): return 0")
    assert call() == (59, False)
    project.write("helper.py", "OFFSET = 50\ndef step(): return 50")
    assert call() == (109, False)
    project.write("table.txt", "new")
    assert call() == (109, False)
    # The key is the same from the command line, where the script is not __main__.
    parent = """
        @env.task
        def main():
            return add(set("fedcba"), File("in"), step)
    """
    project.flow(text + parent)
    assert project.cli(script, "main").stdout == "109\n"
    assert project.tasks()[-1]["reason"] == "Cached"
