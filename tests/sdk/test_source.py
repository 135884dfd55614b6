"""The source that travels with a run."""

import shutil

import pytest

from support import MIB

TRIVIAL = "@env.task\ndef main(): return 'ran'\n"


def test_a_run_is_untouched_by_the_deletion_of_its_source(project, gate):
    project.write("pyproject.toml", "")
    project.write("src/shared/__init__.py", "WORD = 'shared'")
    project.write("flows/lazy.py", "from spaces.inner import WORD")
    project.write("flows/spaces/inner.py", "WORD = 'namespace'")
    project.write("flows/plugins/__init__.py", "")
    project.write("flows/plugins/one.py", "WORD = 'plugin'")
    project.write("flows/conf/a.txt", "included")
    for stays in ".hidden/a.py", "venv/pyvenv.cfg", "venv/a.py", "data/a.py", "notes.txt":
        project.write(f"flows/{stays}", "")
    text = f"""
        import importlib, pathlib
        env = env.clone_with("e", include=["conf/*.txt"])
        HERE = pathlib.Path(__file__).parent

        @env.task
        def child():
            import lazy, shared, venv
            plugin = importlib.import_module("plugins." + "one")
            words = lazy.WORD, shared.WORD, plugin.WORD, (HERE / "conf/a.txt").read_text()
            return *words, sorted(set(os.listdir(HERE)) - {{"__pycache__"}})

        @env.task
        def main():
            wait_for({str(gate)!r})
            return child()
    """
    main = "sys.path.append('src'); print(flyte.run(main).result())"
    client = project.start(project.flow(text, main, name="flows/flow.py"))
    project.reach("main", "Running")
    shutil.rmtree(project.folder)
    gate.touch()
    out, err = client.communicate()
    sent = ["conf", "flow.py", "lazy.py", "plugins", "spaces"]
    assert out == f"{('namespace', 'shared', 'plugin', 'included', sent)}\n", err


@pytest.mark.parametrize("name", ["my-flow.v2.py", "time.py", "flow", "pkg/flow.py"])
def test_a_script_can_have_any_name(project, name):
    project.write("pkg/__init__.py", "")
    text = "class Own: pass\n@env.task\ndef main(x=None): return type(x) is Own, Own(), __name__\n"
    main = "a, b, name = flyte.run(main, Own()).result(); print(a, type(b) is Own, name)"
    project.flow(text, main, name=name)
    words = project.python(*(["-m", "pkg.flow"] if "/" in name else [name])).stdout.split()
    assert words[:2] == ["True", "True"] and words[2] != "__main__"
    assert "Own object" in project.python("-m", "gpuslice", "run", name, "main").stdout


def test_the_same_source_is_the_same_blob(project):
    script = project.flow(TRIVIAL)
    project.python(script)
    script.touch()
    project.python(script)
    first, second = project.tasks()
    assert first["command"] == second["command"]


def test_a_script_without_a_guard_does_not_recurse(project):
    script = project.flow(
        "@env.task(retries=3)\ndef main(): pass\nflyte.run(main).result()", "pass"
    )
    advice = 'Put the call under `if __name__ == "__main__":`'
    assert advice in project.python(script, status=1).stderr
    assert advice in project.cli(script, "main", status=125).stderr
    assert [(each["state"], each["attempt"]) for each in project.tasks()] == [("Failed", 1)]


def test_nor_does_one_that_a_task_imports_later(project):
    project.flow("@env.task\ndef main(): import driver")
    start = "asyncio.run(gpuslice.run.aio(flow.main)).result()"
    project.write("driver.py", f"import asyncio, gpuslice, flow\n{start}")
    assert "TaskImportError" in project.python("driver.py", status=1).stderr
    assert project.states() == ["Failed"]


def test_a_task_that_cannot_be_imported_says_why(project):
    main = """
        def make():
            return env.task(lambda: 0), env.task(make)
        def nest():
            @env.task
            def inner(): pass
            return inner
        print(raised(lambda: flyte.run(nest())))
        print(raised(flyte.run(make()[1]).result))
    """
    nested, guarded = project.run("", main).splitlines()
    assert "inside a function" in nested and "outside `if __name__" in guarded
    typed = f"import gpuslice\nenv = gpuslice.TaskEnvironment('e')\n{TRIVIAL}gpuslice.run(main)"
    assert "not in a file" in project.python("-c", typed, status=1).stderr
    project.flow(TRIVIAL)
    imported = "import gpuslice, flow; print(gpuslice.run(flow.main).result())"
    assert project.python("-c", imported).stdout == "ran\n"


def test_too_much_or_missing_source_is_refused(project):
    main = "print(raised(lambda: flyte.run(main)))"
    text = f"env = env.clone_with('e', include=['weights'])\n{TRIVIAL}"
    assert "include='weights' matches nothing" in project.run(text, main)
    with open(project.folder / "weights", "wb") as file:
        file.truncate(257 * MIB)
    assert "weights, the run's source passes 20,000 files or 256 MiB" in project.run(text, main)
