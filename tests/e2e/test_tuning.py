"""Fine-tuning jobs, through NVIDIA's own client."""

import json
import sys

import nemo_microservices as nemo
import pytest

from support import ROOT, eventually
from support.configs import add_config, change_config
from support.images import IMAGE
from support.nemo import customization

pytest_plugins = ["support.engines"]

TRAINER = [sys.executable, str(ROOT / "tests" / "support" / "mock_trainer.py")]
LORA = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1, "micro_batch_size": 2}
OPTIONS = [
    LORA | {"training_type": "dpo"},
    LORA,
    LORA | {"finetuning_type": "all_weights", "num_nodes": 2},
    LORA | {"training_type": "grpo", "finetuning_type": "lora_merged", "num_gpus": 0},
]
ASKED = {"config": "tune", "dataset": "/data/a", "hyperparameters": {"finetuning_type": "lora"}}


def add_catalog(gs, **fields):
    target = {"name": "m", "base_model": "org/m", "num_parameters": 1000, "precision": "bf16"}
    assert gs.request("POST", "/v1/customization/targets", target).status == 201
    config = {"target": "m", "max_seq_length": 64, "training_options": OPTIONS, "command": TRAINER}
    add_config(gs, "tune", **config | fields)


@pytest.fixture
def jobs(served):
    """Those of a user who is no admin."""
    add_catalog(served.gs)
    served.gs("config", "update", "tune", "--output-dir", "/models/")
    return customization(served.user("ann")).jobs


def create(jobs, **fields):
    return jobs.create(**ASKED | fields)


def reach(jobs, job, status, **fields):
    def probe():
        details = jobs.status(job.id)
        return (fields | {"status": status}).items() <= dict(details).items() and details

    return eventually(probe)


def output(jobs, job):
    return jobs.container_logs(job.id).entries[job.id].logs["trainer"]


def test_a_job_from_start_to_end(served, jobs, gate):
    text = "$(touch x) `y` '\"\n\u00e9"
    hyperparameters = {"finetuning_type": "lora", "learning_rate": 1e-4, "lora": {"alpha": 16}}
    job = create(
        jobs,
        dataset={"name": "faq", "files_url": text},
        hyperparameters=hyperparameters,
        name="My first",
        custom_fields={"gate": str(gate)},
        integrations=[{"type": "wandb", "wandb": {"project": "p"}}],
        wandb_api_key="key",
    )
    assert job.id.startswith("cust-") and job.warnings == []
    assert (job.config, job.output_model) == ("default/tune", f"default/m-lora@{job.id}")
    running = reach(jobs, job, "running", best_epoch=1)
    assert (running.steps_completed, running.percentage_done) == (2, 25)
    assert (running.steps_per_epoch, running.epochs_completed) == (2, 1)
    assert (running.train_loss, running.val_loss) == (0.5, 0.75)

    given = json.loads(output(jobs, job))
    file = given["file"]
    assert file["dataset"] == {"name": "faq", "namespace": "default", "files_url": text}
    assert file["hyperparameters"] == hyperparameters | {"training_type": "sft"}
    assert (file["target"]["base_model"], file["max_seq_length"]) == ("org/m", 64)
    assert file["training_option"].items() >= (LORA | {"num_nodes": 1}).items()
    assert file["output_path"] == job.output_path == f"/models/{job.id}"
    assert (given["env"]["CUDA_VISIBLE_DEVICES"], given["env"]["WANDB_API_KEY"]) == ("0", "key")
    assert served.gs.show(job.workload)["command"] == TRAINER

    change_config(served.gs, "tune", max_seq_length=128)
    served.gs.kill_server()
    served.process.wait()
    served.start()
    gate.touch()
    done = reach(jobs, job, "completed", percentage_done=100)
    assert done.metrics.keys == ["train_loss", "val_loss", "val_accuracy"]
    assert [(p.step, p.value) for p in done.metrics.metrics.train_loss] == [(1, 1), (2, 0.5)]
    assert [log.message for log in done.status_logs] == ["created", *["running"] * 2, "completed"]
    again = jobs.retrieve(job.id)
    assert (again.status_details, again.name) == (done, "My first") and done.elapsed_time > 0
    assert again.config_snapshot == job.config_snapshot
    assert job.config_snapshot.max_seq_length == 64
    served.gs("delete", job.workload)
    assert list(jobs.list()) == []


def test_waiting_cancelling_and_failing(jobs, gate):
    first = create(jobs, custom_fields={"gate": str(gate), "stubborn": "yes"})
    second, third = create(jobs), create(jobs, custom_fields={"then": "sys.exit('no luck')"})
    assert second.status == "pending" and "GPU" in second.status_details.status_logs[-1].detail
    assert output(jobs, second) == "" and jobs.cancel(second.id).status == "cancelled"
    reach(jobs, first, "running", best_epoch=1)
    assert jobs.cancel(first.id).status == "cancelling"
    assert [job.id for job in jobs.list(filter={"status": "cancelling"})] == [first.id]
    gate.touch()
    reach(jobs, third, "failed")
    assert jobs.cancel(first.id).status == "cancelled"
    assert jobs.container_logs(third.id).error.exception_type == "Error"
    assert output(jobs, third).endswith("no luck\n")


def test_the_logs_are_the_end_of_the_output(jobs):
    lines = create(jobs, custom_fields={"then": "print(*range(50000), sep='\\n')"})
    noise = r"sys.stdout.buffer.write(b'x' * 20_000_000 + b'\0\xffend')"
    one_line = create(jobs, custom_fields={"then": noise})
    reach(jobs, one_line, "completed")
    assert output(jobs, lines).split() == [str(n) for n in range(48000, 50000)]
    assert output(jobs, one_line) == "x" * ((1 << 20) - 5) + r" \xffend"


def test_pages_order_and_filters(served, jobs):
    change_config(served.gs, "tune", command=["true"])
    served.gs("project", "create", "lab")
    served.gs.submit("cust-lookalike", command=["true"])
    plain = [create(jobs).id for _ in range(4)]
    numbers = {"epochs": 3, "batch_size": 16, "log_every_n_steps": 5}
    odd = create(
        jobs,
        dataset="team/faq",
        namespace="team",
        project="lab",
        hyperparameters={"finetuning_type": "lora_merged", **numbers},
    )
    every = [*plain, odd.id]

    def listed(**parameters):
        return [job.id for job in jobs.list(**parameters)]

    assert listed(page_size=2) == every and listed(page_size=2, sort="-created_at") == every[::-1]
    page = jobs.list(page=3, page_size=2).pagination
    assert (page.current_page_size, page.total_pages, page.total_results) == (1, 3, 5)
    own = {"dataset": "team/faq", "namespace": "team", "project": "lab", **numbers}
    for name, value in (own | {"training_type": "grpo", "finetuning_type": "lora_merged"}).items():
        assert listed(filter={name: value}) == [odd.id], name
    assert listed(filter={"dataset": "/data/a", "base_model": "org/m"}) == plain
    assert listed(filter={"base_model": "other"}) == []
    eventually(lambda: listed(filter={"status": "completed"}) == every)
    assert served.gs.show(odd.workload)["project"] == "lab"
    for bad in {"filter": {"epochs": "x"}}, {"filter": {"colour": 1}}, {"sort": "size"}:
        with pytest.raises(nemo.BadRequestError):
            jobs.list(**bad)


def tuned(**hyperparameters):
    return {"hyperparameters": {"finetuning_type": "lora"} | hyperparameters}


REFUSALS = [
    ({"config": "tunes"}, 400, "Did you mean tune?"),
    ({"config": {"max_seq_length": 1, "training_options": [LORA]}}, 400, "config of its own"),
    ({"config": "no-trainer"}, 422, "has no trainer"),
    ({"config": "no-target"}, 422, "has no target"),
    ({"dataset": {}}, 400, "dataset: expected a path"),
    ({"dataset": "a/../b"}, 400, "dataset.name"),
    ({"hyperparameters": {}}, 400, "hyperparameters.finetuning_type: this is required"),
    ({"extra_body": {"num_gpus": 8}}, 400, 'unknown field "num_gpus"'),
    ({"description": "x" * 300_000}, 400, "200 KiB"),
    (tuned(epoch=1), 400, 'Did you mean "epochs"?'),
    (tuned(learning_rate=-1), 400, "hyperparameters.learning_rate: expected a number from 0"),
    (tuned(lora={"adapter_dropout": 2}), 400, "from 0 to 1"),
    (tuned(training_type="grpo"), 400, "It has dpo/lora, sft/lora"),
    (tuned(finetuning_type="all_weights"), 422, "--nodes 2 can never run here"),
]


def test_refusals_name_the_cause_and_leave_nothing(served, jobs):
    add_config(served.gs, "no-trainer", target="m", training_options=[LORA])
    add_config(served.gs, "no-target", command=TRAINER, training_options=[LORA])
    for fields, status, complaint in REFUSALS:
        with pytest.raises(nemo.APIStatusError) as refusal:
            create(jobs, **fields)
        assert refusal.value.status_code == status, refusal.value
        assert complaint in refusal.value.body["detail"]
    assert served.gs.json("list", "--all") == [] and list(jobs.list()) == []
    with pytest.raises(nemo.NotFoundError):
        jobs.status("cust-missing")


def test_what_scripts_for_nemo_send(served, jobs):
    served.gs("project", "update", "default", "--configs-only")
    config = {"name": "tune", "max_seq_length": 1, "training_options": [LORA | {"num_gpus": 8}]}
    job = create(jobs, config=config, project="theirs", **tuned(learning_rate="1e-4", seed=None))
    assert job.config_snapshot.training_option.num_gpus == 1
    assert (job.hyperparameters.learning_rate, job.project) == (1e-4, "theirs")
    first, second = (warning.message for warning in job.warnings)
    assert "Only the name" in first and "no project theirs" in second


def test_a_repeat_makes_no_second_job(served, jobs):
    key = {"extra_headers": {"Idempotency-Key": "once"}}
    job = create(jobs, **key)
    assert served.gs.request("DELETE", "/v1/customization/configs/default/tune").status == 200
    assert [create(jobs, **key).id] == [job.id] == [each.id for each in jobs.list()]


def test_jobs_are_for_their_owners_and_admins(served, jobs):
    job = create(jobs)
    other = customization(served.user("bob")).jobs
    admin = customization(served.user("boss", "--admin")).jobs
    for call in other.retrieve, other.status, other.container_logs, other.cancel:
        with pytest.raises(nemo.PermissionDeniedError):
            call(job.id)
    assert list(other.list()) == [] and [each.id for each in admin.list()] == [job.id]
    admin.container_logs(job.id)
    admin.cancel(job.id)
    actions = {entry["action"] for entry in served.gs.json("audit") if entry["user"] == "boss"}
    assert actions == {"job.container-logs", "job.cancel"}


def test_a_container_needs_a_volume_for_its_output(podman, gs, tmp_path):
    podman.add_image()
    gs("list")
    add_catalog(gs, image=IMAGE, command='cat "$GPUSLICE_JOB_FILE" > /out/file', output_dir="/out")

    def post():
        return json.loads(gs.request("POST", "/v1/customization/jobs", ASKED).body)

    assert "is on no volume" in post()["warnings"][0]["message"]
    (tmp_path / "out").mkdir()
    change_config(gs, "tune", volumes=[f"{tmp_path}/out:/out"])
    job = post()
    gs("wait", job["id"])
    assert job["warnings"] == []
    assert json.loads((tmp_path / "out" / "file").read_text())["output_path"] == f"/out/{job['id']}"


def test_a_plain_preset_tunes_nothing(gs):
    gs("config", "create", "small", "--gpu", "0.25")
    job = {"config": "small", "dataset": "/data"} | tuned()
    answer = gs.request("POST", "/v1/customization/jobs", job)
    assert answer.status == 422 and b"has no target" in answer.body
