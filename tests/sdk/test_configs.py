"""Tasks that name a config, and projects that take nothing else."""

import getpass

import pytest

from support.configs import SMALL, add_config


@pytest.fixture
def strict(project):
    project.gs("project", "create", "class", "--gpu-quota", "1", "--configs-only")
    project.gs("project", "update", "class", "--default-for", getpass.getuser())
    add_config(project.gs, "small", resources=SMALL)
    return project


def test_a_task_names_a_config_and_its_children_can_state_nothing_else(strict):
    printed = strict.run("""
        small = flyte.TaskEnvironment("small", resources=flyte.Resources(config="small"))

        @small.task
        def share():
            return float(os.environ["GPU_FRACTION"])

        @env.task
        def main():
            for resources in (
                flyte.Resources(gpu=1),
                flyte.Resources(gpu=0, config="small"),
                flyte.Resources(gpu=(0.25, 1), cpu=2, memory="1Gi", config="small"),
                flyte.Resources(disk="1Gi", shm="auto"),
                flyte.Resources(config="small", auto_size=True),
                flyte.Resources(config="huge"),
            ):
                error = raised(share.override(resources=resources))
                assert isinstance(error, errors.RefusedError), error
                assert "on offer are: small. Choose one with Resources(config=...)" in str(error)
                assert "leave out --" not in str(error) and "-limit" not in str(error), error
            return round(share(), 2)
    """)
    assert printed == "0.25"
    (child,) = strict.tasks("share")
    assert (child["config"], child["project"]) == ("small", "class")


def test_the_first_task_is_refused_too(strict):
    text = """
        big = flyte.TaskEnvironment("big", resources=flyte.Resources(gpu=1, cpu=2))

        @big.task
        def main():
            pass
    """
    message = strict.python(strict.flow(text), status=1).stderr
    assert "so leave out gpu, cpu. The configs on offer are: small." in message
    assert strict.tasks() == []


def test_defaults_and_maxima_reach_tasks_but_a_default_gpu_does_not(project):
    rules = "--default-gpu", "0.5", "--default-cpu", "3", "--max-gpu", "0.5"
    project.gs("project", "update", "default", *rules)
    printed = project.run("""
        @env.task
        def child():
            pass

        @env.task
        def main():
            return str(raised(child.override(resources=flyte.Resources(gpu=1))))
    """)
    assert "--max-gpu is 0.5. Try gpu=0.5" in printed
    given = project.tasks("main")[0]["resources"]
    assert (given["gpu"]["count"], given["cpu"]["request_millis"]) == (0, 3000)
