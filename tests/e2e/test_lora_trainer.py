"""examples/lora, with real PyTorch on the CPU and a tiny model.

Opt-in: GPUSLICE_TRAINER_PYTHON names a Python that has examples/lora/requirements.txt.
"""

import json
import os
import subprocess

import pytest

from support import ROOT, eventually
from support.configs import add_config
from support.nemo import customization

PYTHON = os.environ.get("GPUSLICE_TRAINER_PYTHON")
TRAINER = [PYTHON, str(ROOT / "examples" / "lora" / "train_lora.py")]
ENV = ["OMP_NUM_THREADS=1", "HF_HUB_OFFLINE=1", "GLOO_SOCKET_IFNAME=lo"]
COLOURS = [("sky is", "blue"), ("grass is", "green")]
OPTION = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 0, "micro_batch_size": 2}
HYPERPARAMETERS = {"finetuning_type": "lora", "batch_size": 8, "learning_rate": 0.01}

# Not collected otherwise, since under CI only a missing GPU may skip a test.
__test__ = bool(PYTHON)
pytestmark = pytest.mark.timeout(900)


def tiny_model(*arguments):
    command = [PYTHON, ROOT / "tests" / "support" / "tiny_model.py", *arguments]
    env = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny_model("make", folder)
    return {"name": "tiny", "model_path": str(folder), "num_parameters": 21000, "precision": "fp32"}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def test_a_job_learns_and_goes_on_after_a_pause(served, target, tmp_path):
    rows = [{"prompt": prompt, "completion": colour} for prompt, colour in COLOURS]
    write_rows(tmp_path / "default/colours/training/rows.jsonl", rows * 200)
    write_rows(tmp_path / "default/colours/validation.jsonl", rows)
    runs = {"command": TRAINER, "env": [*ENV, f"DATASETS_DIR={tmp_path}"]}
    out = str(tmp_path / "out")
    add_config(served.gs, "tiny", target=target, training_options=[OPTION], output_dir=out, **runs)
    jobs = customization(served.user("ann")).jobs
    hyperparameters = HYPERPARAMETERS | {"epochs": 6}
    job = jobs.create(config="tiny", dataset="colours", hyperparameters=hyperparameters)

    def has_checkpoint():
        assert jobs.status(job.id).status != "failed", served.gs.logs(job.workload)
        return list((tmp_path / "out").glob("*/checkpoints/*/trainer_state.json"))

    eventually(has_checkpoint, 300)
    served.gs("suspend", job.workload)
    served.gs.reach(job.workload, "Suspended")
    served.gs("resume", job.workload)
    served.gs("wait", job.workload, status=None)
    status, log = jobs.status(job.id), served.gs.logs(job.workload)
    assert status.status == "completed", log
    assert log.count("'eval_loss'") < 6 and served.gs.show(job.workload)["attempt"] == 2
    assert (status.steps_completed, status.steps_per_epoch, status.epochs_completed) == (300, 50, 6)
    assert status.train_loss < 0.1 and status.val_loss < 0.1 and 1 <= status.best_epoch <= 6
    assert os.path.exists(f"{job.output_path}/adapter_model.safetensors")
    assert tiny_model("ask", job.output_path, "sky is", "grass is").split() == ["blue", "green"]


def job_file(target, tmp_path, **option):
    return {
        "target": target,
        "dataset": {"files_url": f"file://{tmp_path}/rows.jsonl"},
        "hyperparameters": HYPERPARAMETERS | {"epochs": 4},
        "training_option": OPTION | option,
        "output_path": str(tmp_path / "out"),
        **dict.fromkeys(["precision", "max_seq_length", "prompt_template", "chat_prompt_template"]),
    }


def start(gs, name, file, env=()):
    workload = {"name": name, "command": TRAINER, "env": [*ENV, *env], "job_file": file}
    gs("apply", "-f", "-", input=json.dumps(workload))


def test_two_nodes_train_one_model(gs, target, tmp_path, free_port):
    """Two workloads on loopback stand for the nodes, with the variables that a gang's get."""
    turns = [[("user", prompt), ("assistant", colour)] for prompt, colour in COLOURS]
    rows = [{"messages": [{"role": r, "content": text} for r, text in turn]} for turn in turns]
    write_rows(tmp_path / "rows.jsonl", rows * 40)
    file = job_file(target, tmp_path, finetuning_type="lora_merged", num_nodes=2)
    gang = ["PET_NNODES=2", "PET_MASTER_ADDR=127.0.0.1", f"PET_MASTER_PORT={free_port()}"]
    for rank in 0, 1:
        start(gs, f"node{rank}", file, [*gang, f"PET_NODE_RANK={rank}"])
    assert not gs("wait", "node0", "node1", status=None).returncode, gs.logs("node0")
    assert gs.show("node1")["progress"] is None and "Saved" not in gs.logs("node1")
    progress = gs.show("node0")["progress"]
    assert progress["step"] == progress["total_steps"] == 4 * 72 // 8
    curve = json.loads(gs.request("GET", "workloads/node0/progress").body)["history"]["train_loss"]
    assert curve[-1]["value"] < curve[0]["value"] / 4
    assert (tmp_path / "out" / "model.safetensors").exists()
    prompts = [f"user {prompt} <eos> bot" for prompt, _ in COLOURS]
    assert tiny_model("ask", tmp_path / "out", *prompts).split() == ["blue", "green"]


def test_a_bad_row_is_named(gs, target, tmp_path):
    write_rows(
        tmp_path / "rows.jsonl", [{"text": "sky is blue"}, {"prompt": "sky is", "completion": None}]
    )
    start(gs, "bad", job_file(target, tmp_path))
    gs("wait", "bad", status=1)
    assert "rows.jsonl:2: expected" in gs.show("bad")["progress"]["message"]
    assert "Traceback" not in gs.logs("bad")
