"""What the command line says."""

import re
import shlex

import pytest
import yaml

from support.server import Gpuslice

COMMANDS = [
    "run",
    "submit",
    "list",
    "describe",
    "logs",
    "wait",
    "cancel",
    "delete",
    "cluster-info",
    "doctor",
]
COMMANDS += ["server status", "server stop", "server run", "server settings", "server set"]
COMMANDS += ["update", "node list", "node exclude", "node include"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that store nothing."""
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:2,A100 80G:4,cpu=64,memory=512Gi")
    yield gs
    gs.close()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x --gpu 1.5 -- true", "--gpu 1.5: a fraction must lie within one GPU. Try --gpu 2"),
        ("x --gpu A100:9 -- true", "has 6 A100s. Try --gpu A100:6."),
        ("x --gpu A10:1 -- true", "has no A10"),
        ("x --gpu 100Gi -- true", "--gpu 100Gi can never run here"),
        ("x --cpu 65 -- true", "Try --cpu 64."),
        ("x --memory 1Ti -- true", "Try --memory 512Gi."),
        ("x --memory '4GiB!' -- true", '--memory 4GiB!: unknown unit "GiB!"'),
        ("x --memory 512m -- true", "Did you mean 512Mi?"),
        ("x --cpu 2 --cpu-limit 1 -- true", "--cpu-limit 1 is below --cpu-request 2."),
        ("x -g .5 --gpu-portion-limit .25 -- true", "is below --gpu-portion-request 0.5."),
        ("x -- no-such-program", 'the command "no-such-program" was not found'),
        ("x -- /etc/passwd", "chmod +x"),
        ("x -- 'echo hi'", "sh -c 'echo hi'"),
        ("x --working-dir /no/such -- true", "--working-dir /no/such: No such file"),
        ("x --gup 1 -- true", "unknown flag --gup. Did you mean --gpu?"),
        ("x -gpu 1 -- true", "Did you mean --gpu?"),
        ("x --gpu -- true", "--gpu needs a value"),
        ("x --dry-run=no -- true", "takes no value"),
        ("x -e NOVALUE -- true", "expected NAME=VALUE"),
        ("x -e CUDA_VISIBLE_DEVICES=0 -- true", "gpuslice sets this itself"),
        ("x -o xml -- true", "expected json, yaml"),
        ("python train.py --lr 3", "The command goes after --"),
        ("python -c pass", "The command goes after --"),
        ("x", "no command and no image"),
        ("42 -- true", "would be taken for an id"),
        ("'a\033[2Jb' -- true", r"a\x1b[2Jb"),
    ],
)
def test_bad_input_gets_one_clear_error_and_stores_nothing(shared, line, expected):
    for command, status in ("submit", 2), ("run", 125):
        result = shared(command, *shlex.split(line), status=status)
        assert result.stdout == "" and result.stderr.count("\n") == 1
        assert result.stderr.startswith("gpuslice: ") and expected in result.stderr
    assert shared.json("list", "--all") == []
    assert not list((shared.home / "jobs").iterdir())


@pytest.mark.parametrize(
    ("typed", "meant"), [("sumbit", "submit"), ("ps", "list"), ("server stat", "server status")]
)
def test_a_mistyped_command(shared, typed, meant):
    assert f'Did you mean "{meant}"?' in shared(*typed.split(), status=2).stderr


def test_flags_take_their_values_in_every_usual_way(shared):
    for flags in "--gpu=0.5 -ojson", "-g 0.5 --output=json", "-g0.5 -o=JSON":
        text = shared("submit", *flags.split(), "x", "--dry-run", "--", "true").stdout
        assert yaml.safe_load(text)["resources"]["gpu"]["portion_request"] == 0.5


def test_a_dry_run_prints_the_workload_and_stores_nothing(shared):
    workload = shared.submit("x", "--gpu", "a100-80gb:2", "--memory", "4Gi", "--dry-run")
    assert (workload["id"], workload["resources"]["gpu"]["model"]) == (None, "A100 80G")
    assert workload["resources"]["memory"] == {"request_bytes": 4 << 30, "limit_bytes": None}
    assert "A100:0.5" in shared("run", "--dry-run", "--gpu", "A100:0.5", "--", "true").stdout
    assert shared.json("list", "--all") == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(shared, command):
    text = shared(*command.split(), "--help").stdout
    assert text == shared("help", *command.split()).stdout
    assert f"gpuslice {command}" in text.split("Examples:")[1]
    assert max(map(len, text.splitlines())) <= 100
    assert f"  {command} " in shared("--help").stdout


@pytest.mark.parametrize("command", ["run", "submit"])
def test_the_examples_in_help_are_accepted(shared, command):
    examples = re.findall(rf"^  gpuslice {command} (.*) -- ", shared(command, "-h").stdout, re.M)
    assert len(examples) >= 3
    shared("run", "prepare", "--", "true")
    for flags in examples:
        shared(command, *shlex.split(flags), "--dry-run", "--", "true")
    shared("delete", "prepare")


def test_a_workload_has_the_promised_shape(gs):
    flags = "--gpu A100:0.25 --gpu-portion-limit 0.75 --cpu 2 --memory 4Gi"
    gs.submit("bert", *flags.split())
    workload = gs.reach("bert", "Running")
    top = {"id": 1, "name": "bert", "project": "default", "type": "training", "reason": ""}
    top |= {"message": "", "exit_code": None, "attempt": 1, "alerts": [], "simulated": True}
    assert top.items() <= workload.items()
    assert workload["resources"]["cpu"] == {"request_millis": 2000, "limit_millis": None}
    gpu = {"count": 1, "model": "A100", "portion_request": 0.25, "portion_limit": 0.75}
    assert gpu.items() <= workload["resources"]["gpu"].items()
    booking = {"index": 0, "request_mib": 10110, "limit_mib": 30332}
    assert booking.items() <= workload["gpus"][0].items()


def test_yaml_says_what_json_says(gs):
    tricky = ["no", "1e3", "0x10", "1:20", "~", "", "a: b", "# c", "x\ny ", "2001-01-01", "é\x85"]
    gs("run", "null", "--gpu", "0.001", "--", "true", *tricky)
    for command in ["describe", "null"], ["list", "--all"], ["list"], ["cluster-info"]:
        assert yaml.safe_load(gs(*command, "-o", "yaml").stdout) == gs.json(*command)


def test_every_view_says_simulated(gs):
    assert "simulated" in gs("list").stdout
    assert "simulated" in gs("submit", "job", "--gpu", "0.5", "--", "sleep", "1000").stdout
    for view in "list", "describe job", "cluster-info", "doctor", "server status":
        assert "simulated" in gs(*view.split()).stdout
        assert "simulated" in gs(*view.split(), "-o", "json").stdout


def test_list_is_aligned_and_hides_finished_jobs(gs):
    gs("run", "done", "--", "true")
    gs.submit("a", "--gpu", "A100:0.5")
    gs.submit("a-much-longer-name", "--gpu", "1")
    head, *rows = gs("list").stdout.splitlines()
    assert [row.split()[1] for row in rows] == ["a", "a-much-longer-name"]
    assert [row[head.index("GPU") :].split()[0] for row in rows] == ["A100:0.5", "1"]
    assert gs("list", "--all", "-q").stdout.split() == ["1", "2", "3"]
    assert gs("list", "-a", "-q", "d*").stdout.split() == ["1"]


def test_a_command_cannot_steer_the_terminal_of_whoever_describes_it(gs):
    gs("run", "odd", "-e", "V=\x9b1m", "--", "true", "\033]0;title\a", "it's")
    text = gs("describe", "odd").stdout
    assert r"true $'\x1b]0;title\x07' 'it'\''s'" in text and text.replace("\n", "").isprintable()


def test_a_slice_too_small_for_a_context_is_warned_of(gs):
    assert "CUDA context" in gs("submit", "tiny", "--gpu", "0.005", "--", "true").stderr


def test_output_that_cannot_be_written_fails_the_command(shared):
    with open("/dev/full", "w") as full:
        assert "No space left" in shared("list", "-o", "json", stdout=full, status=1).stderr


def test_habits_from_other_tools(gs):
    gs.submit("bert")
    assert gs.json("describe", "job", "bert")["id"] == gs.json("list", "jobs")[0]["id"] == 1
    assert gs.json("get", "workloads")[0]["name"] == "bert"
    assert (
        gs.json("list", "projects")[0]["name"] == "default" and gs.json("get", "nodes")[0]["gpus"]
    )
    for words, expected in [
        ("x -it --image a", "use --interactive"),
        ("x -p 8888:8888 -- true", "use --port"),
        ("x --image a --attach", "unknown flag --attach"),
    ]:
        assert expected in gs("submit", *words.split(), status=2).stderr


def test_list_can_keep_to_the_latest(gs):
    for name in "abc":
        gs.submit(name)
    gs("cancel", "c")
    assert [job["name"] for job in gs.json("list", "--all", "--limit", "2")] == ["b", "c"]
    assert [job["name"] for job in gs.json("list", "-n", "1")] == ["b"]
    assert "1 to 5000" in gs("list", "--limit", "0", status=2).stderr
    assert "a number" in gs("list", "--limit", "few", status=2).stderr
