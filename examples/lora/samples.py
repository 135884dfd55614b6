"""From a job's dataset to tokens and labels."""

from __future__ import annotations

import json
import os
import random
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

DEFAULT_TEMPLATE = "{prompt} {completion}"
NOT_LEARNED = -100  # the label that transformers leaves out of the loss

Sample = dict[str, list[int]]


class JobError(Exception):
    """Something that the job's owner can put right. It needs no traceback."""


def locate(dataset: dict[str, Any]) -> Path:
    url: str = dataset.get("files_url") or ""
    if not url and "DATASETS_DIR" not in os.environ:
        raise JobError("give the dataset a files_url: the config sets no DATASETS_DIR for names.")
    url = url or os.path.join(os.environ["DATASETS_DIR"], dataset["namespace"], dataset["name"])
    if url.startswith("hf://"):
        parts = url.removeprefix("hf://").removeprefix("datasets/").split("/")
        endpoint = dataset.get("hf_endpoint")
        folder = snapshot_download("/".join(parts[:2]), repo_type="dataset", endpoint=endpoint)
        return Path(folder, *parts[2:])
    path = Path(url.removeprefix("file://")).expanduser()
    if not path.exists():
        raise JobError(f"there is no dataset at {url}. Give a path that the job sees, or hf://.")
    return path


def files_of(folder: Path, prefix: str) -> list[Path]:
    """training.jsonl, train-1.jsonl and training/any.jsonl all belong to "train"."""
    return sorted([*folder.glob(f"{prefix}*.jsonl"), *folder.glob(f"{prefix}*/**/*.jsonl")])


def read_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Gives each row with its place."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError as error:
                raise JobError(f"{path}:{number}: expected a line of JSON: {error}") from None
            if not isinstance(row, dict):
                raise JobError(f"{path}:{number}: expected a JSON object.")
            yield f"{path}:{number}", row


def split_text(row: dict[str, Any], tokenizer: Any, template: str) -> tuple[str, str]:
    """Gives what the model is told, and what it is to learn: the template's last field."""
    if row.get("messages"):
        if not tokenizer.chat_template:
            raise JobError(
                "the model has no chat template. Give the config a chat_prompt_template."
            )
        render = tokenizer.apply_chat_template
        told = render(row["messages"][:-1], tokenize=False, add_generation_prompt=True)
        return told, render(row["messages"], tokenize=False).removeprefix(told)
    parts = list(string.Formatter().parse(template))
    fields = [name for _, name, _, _ in parts if name]
    missing = [name for name in fields if row.get(name) is None]
    if missing and row.get("text"):
        return "", f"{row['text']}{tokenizer.eos_token}"
    if missing or not fields:
        raise JobError(f'expected "messages", "text", or the fields of {template!r}.')
    pieces = [
        piece for text, name, _, _ in parts for piece in (text, str(row[name]) if name else "")
    ]
    last = 2 * max(i for i, (_, name, _, _) in enumerate(parts) if name) + 1
    # Tokenizers count a space to the word after it.
    told = "".join(pieces[:last]).rstrip(" ")
    return told, "".join(pieces).removeprefix(told) + tokenizer.eos_token


def encode(files: list[Path], tokenizer: Any, job: dict[str, Any]) -> list[Sample]:
    template, most = job["prompt_template"] or DEFAULT_TEMPLATE, job["max_seq_length"]
    samples, n_too_long = [], 0
    for path in files:
        for place, row in read_rows(path):
            try:
                told, learned = split_text(row, tokenizer, template)
            except JobError as error:
                raise JobError(f"{place}: {error}") from None
            start = tokenizer.encode(told, add_special_tokens=not row.get("messages"))
            rest = tokenizer.encode(learned, add_special_tokens=False)
            labels = [NOT_LEARNED] * len(start) + rest
            if len(start) >= most:
                n_too_long += 1
            else:
                samples.append({"input_ids": (start + rest)[:most], "labels": labels[:most]})
    if n_too_long:
        print(f"Left out {n_too_long} rows whose prompts fill all {most} tokens.")
    return samples


def load(job: dict[str, Any], tokenizer: Any) -> tuple[list[Sample], list[Sample]]:
    """Without files for validation, a tenth of the rows is held out."""
    path = locate(job["dataset"])
    training_files = files_of(path, "train") if path.is_dir() else [path]
    if not training_files:
        raise JobError(f"{path} has no training.jsonl, and no folder training with .jsonl files.")
    training = encode(training_files, tokenizer, job)[: job["dataset"].get("limit")]
    validation = encode(files_of(path, "val"), tokenizer, job) if path.is_dir() else []
    if not validation:
        random.Random(0).shuffle(training)  # the same on every rank
        n_held = max(1, len(training) // 10)
        training, validation = training[n_held:], training[:n_held]
    if not training:
        raise JobError(f"{path} has too few rows to train on.")
    return training, validation
