#!/usr/bin/env python3
"""A trainer for gpuslice's fine-tuning jobs: supervised tuning of a causal language model.

It reads the job from $GPUSLICE_JOB_FILE, and starts itself under torchrun if the job has several
GPUs or nodes. docs/fine-tuning.md says what it takes and makes.
"""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import peft
import samples
import torch
import transformers
from progress import Reporter
from samples import JobError

# NeMo's names for layers, in Llama and the many models that are laid out like it.
NEMO_MODULES = {
    "linear_qkv": ["q_proj", "k_proj", "v_proj"],
    "linear_proj": ["o_proj"],
    "linear_fc1": ["gate_proj", "up_proj"],
    "linear_fc2": ["down_proj"],
}

UNDERSTOOD = {
    *("training_type", "finetuning_type", "lora", "epochs", "max_steps", "batch_size", "seed"),
    *("optimizer", "learning_rate", "min_learning_rate", "warmup_steps", "weight_decay"),
    *("adam_beta1", "adam_beta2", "log_every_n_steps", "val_check_interval"),
}


class Reports(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, reporter: Reporter, steps_per_epoch: int) -> None:
        self.reporter, self.steps_per_epoch = reporter, steps_per_epoch

    def send(self, state: Any, metrics: dict[str, float], message: str = "Training") -> None:
        best = state.best_global_step
        self.reporter.report(
            metrics,
            message=message,
            step=state.global_step,
            total_steps=state.max_steps,
            steps_per_epoch=self.steps_per_epoch,
            epochs_completed=state.global_step // self.steps_per_epoch,
            best_epoch=math.ceil(best / self.steps_per_epoch) if best else None,
        )

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.send(state, {})

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        names = {"loss": "train_loss", "eval_loss": "val_loss"}
        self.send(state, {ours: float(logs[name]) for name, ours in names.items() if name in logs})


def check(job: dict[str, Any]) -> None:
    option = job["training_option"]
    if option["training_type"] != "sft":
        raise JobError(f"this trainer does sft, and not {option['training_type']}.")
    for size in "tensor_parallel_size", "pipeline_parallel_size":
        if (option.get(size) or 1) > 1:
            raise JobError(f"this trainer keeps the whole model on each GPU, so {size} must be 1.")
    for name, value in job["hyperparameters"].items():
        if value and name not in UNDERSTOOD:
            print(f"This trainer passes over the hyperparameter {name}.")


def model_source(target: dict[str, Any]) -> str:
    path, uri = target.get("model_path") or "", target.get("model_uri") or ""
    if os.path.isdir(path):
        return path
    if uri.startswith(("hf://", "file://")):
        return uri.partition("://")[2]
    if uri or not target.get("base_model"):
        raise JobError("the target needs a model_path that the job sees, or a model_uri of hf://.")
    return str(target["base_model"])


def weight_type(job: dict[str, Any]) -> Any:
    """Weights that are trained stay in 32 bits; peft sees to that for adapters."""
    frozen = job["training_option"]["finetuning_type"] != "all_weights"
    return half_type(job) if frozen and half_type(job) else torch.float32


def half_type(job: dict[str, Any]) -> Any:
    if not torch.cuda.is_available() or job["precision"] == "fp32":
        return None
    fits_bf16 = job["precision"] != "fp16" and torch.cuda.get_device_capability()[0] >= 8
    return torch.bfloat16 if fits_bf16 else torch.float16


def add_adapter(model: Any, lora: dict[str, Any]) -> Any:
    names = lora.get("target_modules") or []
    modules = [module for name in names for module in NEMO_MODULES.get(name, [name])]
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.get("adapter_dim", 8),
        lora_alpha=lora.get("alpha", 16),
        lora_dropout=lora.get("adapter_dropout", 0.0),
        target_modules=modules or "all-linear",
    )
    return peft.get_peft_model(model, config)


def plan(job: dict[str, Any], n_samples: int) -> tuple[Any, int]:
    """Gives the Trainer's arguments, and the steps in an epoch."""
    given = job["hyperparameters"]
    n_ranks = int(os.environ.get("WORLD_SIZE", 1))
    micro = job["training_option"].get("micro_batch_size") or 1
    batch = given.get("batch_size", math.lcm(8, micro * n_ranks))
    if batch % (micro * n_ranks):
        raise JobError(f"batch_size must be a multiple of {micro * n_ranks}: {micro} on each rank.")
    steps_per_epoch = math.ceil(n_samples / batch)
    interval = given.get("val_check_interval") or 1.0
    every = min(
        math.ceil(interval * steps_per_epoch if interval <= 1 else interval), steps_per_epoch
    )
    rate = given.get("learning_rate", 1e-4)
    flat = given.get("optimizer", "").endswith("flat_lr")
    arguments = transformers.TrainingArguments(
        output_dir=os.path.join(job["output_path"], "checkpoints"),
        num_train_epochs=given.get("epochs", 1),
        max_steps=given.get("max_steps") or -1,
        per_device_train_batch_size=micro,
        per_device_eval_batch_size=micro,
        gradient_accumulation_steps=batch // (micro * n_ranks),
        learning_rate=rate,
        lr_scheduler_type="constant_with_warmup" if flat else "cosine_with_min_lr",
        lr_scheduler_kwargs={} if flat else {"min_lr": given.get("min_learning_rate") or rate / 10},
        warmup_steps=given.get("warmup_steps", 0),
        weight_decay=given.get("weight_decay", 0.0),
        adam_beta1=given.get("adam_beta1", 0.9),
        adam_beta2=given.get("adam_beta2", 0.999),
        seed=given.get("seed", 42),
        bf16=half_type(job) == torch.bfloat16,
        fp16=half_type(job) == torch.float16,
        use_cpu=not torch.cuda.is_available(),
        logging_steps=given.get("log_every_n_steps") or 10,
        logging_first_step=True,
        eval_strategy="steps",
        eval_steps=every,
        save_steps=every,
        save_total_limit=1,
        load_best_model_at_end=True,
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to=[],
    )
    return arguments, steps_per_epoch


def last_checkpoint(folder: str) -> str | None:
    """For a job that was preempted. The state is written last, so it marks a whole checkpoint."""
    whole = [state.parent for state in Path(folder).glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.split("-")[1]))) if whole else None


def train(job: dict[str, Any], reporter: Reporter) -> None:
    kind, source = job["training_option"]["finetuning_type"], model_source(job["target"])
    reporter.report(message="Loading the dataset and the model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.chat_template = job["chat_prompt_template"] or tokenizer.chat_template
    job["max_seq_length"] = job["max_seq_length"] or min(tokenizer.model_max_length, 2048)
    training, validation = samples.load(job, tokenizer)
    arguments, steps_per_epoch = plan(job, len(training))
    transformers.set_seed(arguments.seed)
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=weight_type(job))
    if kind != "all_weights":
        model = add_adapter(model, job["hyperparameters"].get("lora", {}))
    reports = Reports(reporter, steps_per_epoch)
    trainer = transformers.Trainer(
        model,
        arguments,
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        train_dataset=training,
        eval_dataset=validation,
        callbacks=[reports],
    )
    trainer.train(resume_from_checkpoint=last_checkpoint(arguments.output_dir))
    trainer.accelerator.wait_for_everyone()
    if trainer.is_world_process_zero():
        result = model.merge_and_unload() if kind == "lora_merged" else model
        result.save_pretrained(job["output_path"])
        tokenizer.save_pretrained(job["output_path"])
        shutil.rmtree(arguments.output_dir)
        print(f"Saved the model in {os.path.abspath(job['output_path'])}")
        reports.send(trainer.state, {}, "Saved the model")


def spread() -> None:
    """torchrun finds the other nodes in the PET_* variables."""
    n_nodes, n_gpus = int(os.environ.get("PET_NNODES", 1)), torch.cuda.device_count()
    if "LOCAL_RANK" in os.environ or (n_nodes == 1 and n_gpus <= 1):
        return
    # --standalone picks a free port, so that jobs on one machine do not meet.
    flags = [f"--nproc-per-node={max(n_gpus, 1)}", *(["--standalone"] if n_nodes == 1 else [])]
    os.execv(sys.executable, [sys.executable, "-m", "torch.distributed.run", *flags, *sys.argv])


def main() -> None:
    spread()
    job = json.loads(Path(os.environ["GPUSLICE_JOB_FILE"]).read_bytes())
    reporter = Reporter(enabled=os.environ.get("RANK", "0") == "0")
    try:
        check(job)
        train(job, reporter)
    except JobError as error:
        reporter.report(message=str(error).encode()[:500].decode(errors="ignore"))
        sys.exit(f"Cannot train: {error}")
    finally:
        reporter.close()
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
