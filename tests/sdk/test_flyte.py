"""What Flyte's introduction to resources shows works here, with only the import changed."""

import json
import re

from support import GIB, MIB, ROOT

STAGES = """
light = flyte.TaskEnvironment(name="light", resources=flyte.Resources(cpu="500m", memory="512Mi"))
heavy = flyte.TaskEnvironment(
    name="heavy", resources=flyte.Resources(cpu=8, memory="32Gi", gpu="A100:2"), depends_on=[light]
)

@light.task
async def fetch(gate) -> str:
    wait_for(gate)
    return "corpus"

@heavy.task
async def fit(corpus: str) -> str:
    return f"{corpus} on {os.environ['CUDA_VISIBLE_DEVICES']}"

@heavy.task
async def main(gate) -> str:
    return await fit(await fetch(gate))
"""

EACH = """
@env.task
def look():
    return flyte.fraction(), flyte.memory_limit()
"""


def run_with(project, *requests):
    """Returns each one's workload, and what it learnt of its slice."""
    main = f"""
        import json
        R, GPU = flyte.Resources, flyte.GPU
        asked = [{", ".join(requests)}]
        runs = [flyte.run(look.override(resources=each)) for each in asked]
        print(json.dumps([run.result() for run in runs]))
    """
    slices = json.loads(project.run(EACH, main))
    return list(zip(project.tasks(), slices, strict=True))


def test_a_waiting_parent_leaves_both_of_its_gpus_to_its_child(project_on, gate):
    project = project_on("A100:2,cpu=8,memory=40Gi")
    client = project.start(project.flow(STAGES, f"print(flyte.run(main, {str(gate)!r}).result())"))
    project.reach("fetch", "Running")
    assert project.gs.reach("heavy.main", "Running", reason="WaitingForTasks", gpus=[])
    gate.touch()
    assert client.communicate() == ("corpus on 0,1\n", "")
    parent, fetch, fit = project.tasks()
    assert fetch["parent"] == fit["parent"] == parent["id"]
    assert fetch["resources"]["cpu"] == {"request_millis": 500, "limit_millis": 500}
    assert fetch["resources"]["memory"] == {"request_bytes": 512 * MIB, "limit_bytes": 512 * MIB}


def test_gpus_by_name_and_count(project_on):
    names = ["T4", "A10", "A10G", "A100", "L4", "L40s", "H200", "B200", "V100"]
    project = project_on(",".join(f"{name}:1" for name in names) + ",A100 80G:4,cpu=64,memory=1Ti")
    asked = [*(f"{name}:1" for name in names), "A100 80G:4"]
    for name, (workload, (fraction, _)) in zip(
        asked, run_with(project, *(f"R(gpu={name!r})" for name in asked)), strict=True
    ):
        model, count = name.split(":")
        gpu = workload["resources"]["gpu"]
        assert (gpu["model"].lower(), gpu["count"], fraction) == (model.lower(), int(count), 1)


def test_eight_gpus(project_on):
    ((workload, _),) = run_with(project_on("H100:8"), "R(gpu='H100:8')")
    assert workload["resources"]["gpu"]["count"] == 8


def test_partitions(project_on):
    (_, small), (_, half) = run_with(
        project_on("A100:1:mig,H100:1:mig"),
        "R(gpu=GPU(device='A100', quantity=1, partition='1g.5gb'))",
        "R(gpu=GPU(device='H100', quantity=1, partition='3g.40gb'))",
    )
    assert 4 * GIB < small[1] <= 5 * GIB and 38 * GIB < half[1] <= 40 * GIB


def test_ranges_disk_and_shared_memory(project_on):
    (disk, none), (ranges, _), (shm, _) = run_with(
        project_on("A100:2,cpu=16,memory=64Gi"),
        "R(cpu='2', memory='4Gi', disk='1Gi')",
        "R(cpu=('1', '4'), memory=('2Gi', '8Gi'))",
        "R(cpu=8, memory='32Gi', gpu='A100:2', shm='auto')",
    )
    assert disk["resources"]["disk"]["size_bytes"] == GIB and none == [0, None]
    assert ranges["resources"]["cpu"] == {"request_millis": 1000, "limit_millis": 4000}
    assert ranges["resources"]["memory"] == {"request_bytes": 2 * GIB, "limit_bytes": 8 * GIB}
    assert shm["resources"]["shm"]["auto"] is True


def test_fractions(project):
    results = run_with(
        project,
        "R(gpu=0.25)",
        "R(gpu=(0.25, 0.75))",
        "R(gpu='A100:0.5')",
        "R(gpu=GPU('A100', (0.1, '50%')))",
        "R(gpu=('A100:4Gi', '8Gi'))",
        "R(cpu=0.1 + 0.2, gpu=1 / 3, auto_size=True)",
    )
    usable = project.gs.gpu()["usable_mib"]
    assert [tuple(each) for _, each in results[:4]] == [
        (request, int(usable * limit) * MIB)
        for request, limit in [(0.25, 0.25), (0.25, 0.75), (0.5, 0.5), (0.1, 0.5)]
    ]
    assert results[4][1][1] == 8 * GIB
    assert results[5][0]["auto_size"] and not results[0][0]["auto_size"]


def test_the_server_judges_quantities(project):
    main = """
        for asked in {"gpu": "A100:4"}, {"memory": "4 gigs"}, {"cpu": (4, 1)}:
            task = look.override(resources=flyte.Resources(**asked))
            error = raised(lambda: flyte.run(task))
            print(type(error).__name__, error)
    """
    gpu, memory, cpu = project.run(EACH, main).splitlines()
    assert gpu.startswith("RefusedError e.look: ") and "can never run" in gpu
    assert 'unknown unit "gigs"' in memory and "is below" in cpu and project.tasks() == []


def test_messages_use_the_names_of_resources(project):
    main = """
        for asked in (
            {"gpu": "T4:1", "cpu": 999}, {"gpu": 1.5}, {"gpu": (0.75, 0.25)}, {"cpu": (4, 1)},
            {"shm": "lots"}, {"memory": "100Mi"},
        ):
            task = hog.override(resources=flyte.Resources(**asked))
            print(raised(lambda: flyte.run(task).result()))
        print(raised(flyte.run(hog.override(timeout=0.01)).result))
    """
    text = """
        @env.task
        def hog():
            held = b"x" * (200 << 20)
            wait_for("never")
    """
    lines = project.run(text, main).splitlines()
    wanted = [
        r'gpu="T4:1" can never run here: .* Try gpu="A100 40G:1", cpu=\d+\.',
        r"gpu: a fraction must lie within one GPU. Try gpu=2\.",
        r"the gpu limit 0.25 is below the gpu request 0.75\. .*",
        r"the cpu limit 1 is below the cpu request 4\. .*",
        r"shm: expected .*",
        r'.* Raise that, as with memory="200Mi"\.',
        r"It ran for longer than its timeout of 10ms\. .*",
    ]
    for line, pattern in zip(lines, wanted, strict=True):
        assert re.fullmatch(pattern, line.partition(": ")[2])


def test_the_guides_first_pipeline(project):
    guide = (ROOT / "docs/pipelines.md").read_text()
    project.write("flow.py", guide.split("```python\n")[1].split("```")[0])
    assert project.cli("flow.py", "main", "--rates", "[0.1, 0.2]").stdout == "0.1\n"


def test_the_example_learns_and_finds_its_data_in_the_cache(project):
    example = ROOT / "examples/spirals.py"
    report = json.loads(project.cli("-o", "json", example, "main").stdout)["result"]
    assert report["rate"] == 0.5 and report["test_accuracy"] > 0.9
    project.cli(example, "main", "--gpu", "0.25", "--rates", "[0.5]", "--epochs", "1")
    assert [each["reason"] for each in project.tasks("prepare")] == ["", "Cached"]
    assert project.tasks("train")[-1]["resources"]["gpu"]["portion_request"] == 0.25
