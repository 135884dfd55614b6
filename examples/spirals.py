#!/usr/bin/env python3
"""A small pipeline: make a data set, train a network at several rates, and keep the best.

gpuslice run examples/spirals.py main               # on the CPU; it needs NumPy
gpuslice run examples/spirals.py main --gpu 0.25    # a quarter of a GPU each, used through CuPy
"""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpuslice
from gpuslice.io import File

CLASSES, HIDDEN = 3, 64

light = gpuslice.TaskEnvironment("spirals", resources=gpuslice.Resources("500m", "512Mi"))
heavy = light.clone_with(
    "spirals-fit", resources=gpuslice.Resources(1, "2Gi"), env_vars={"OMP_NUM_THREADS": "1"}
)


@dataclass
class Model:
    rate: float
    weights: list[Any]


@dataclass
class Report:
    rate: float
    validation_accuracy: float
    test_accuracy: float


def forward(weights: list[Any], points: Any) -> tuple[Any, Any]:
    hidden = (points @ weights[0] + weights[1]).clip(0, None)
    return hidden, hidden @ weights[2] + weights[3]


def load(data: File[Any], split: str) -> tuple[Any, Any]:
    with np.load(data.download_sync()) as arrays:
        return arrays[f"{split}_points"], arrays[f"{split}_labels"]


@light.task(cache="auto")
def prepare(count: int = 3000, seed: int = 0) -> File[Any]:
    """Draws noisy points on three spirals."""
    random = np.random.default_rng(seed)
    arrays: dict[str, Any] = {}
    for split, size in ("train", count), ("validation", count // 4), ("test", count // 4):
        labels, radii = random.integers(CLASSES, size=size), random.uniform(0.1, 1, size)
        angles = 2 * np.pi * labels / CLASSES + 5 * radii + random.normal(0, 0.25, size)
        arrays[f"{split}_points"] = np.stack([radii * np.sin(angles), radii * np.cos(angles)], 1)
        arrays[f"{split}_labels"] = labels
    data: File[Any] = File.new_remote("spirals.npz")
    np.savez(data.path, allow_pickle=False, **arrays)
    return data


@heavy.task(retries=1, timeout=600)
def train(data: File[Any], rate: float = 0.3, epochs: int = 30) -> Model:
    """Fits a network with one hidden layer, by stochastic gradient descent."""
    gpu_bytes = gpuslice.memory_limit()
    xp: Any = (
        importlib.import_module("cupy") if gpu_bytes and importlib.util.find_spec("cupy") else np
    )
    # A step holds a few arrays of the hidden layer's size. Real models make this bound bite.
    batch = min(64, gpu_bytes // (4 * 8 * HIDDEN)) if gpu_bytes else 64
    points, labels = map(xp.asarray, load(data, "train"))
    random = np.random.default_rng(0)
    shapes = (2, HIDDEN), (1, HIDDEN), (HIDDEN, CLASSES), (1, CLASSES)
    weights = [xp.asarray(random.normal(0, 0.3, shape)) for shape in shapes]
    for _ in range(epochs):
        for start in range(0, len(points), batch):
            inputs, wanted = points[start : start + batch], labels[start : start + batch]
            hidden, scores = forward(weights, inputs)
            odds = xp.exp(scores - scores.max(1, keepdims=True))
            outer = (odds / odds.sum(1, keepdims=True) - xp.eye(CLASSES)[wanted]) / len(inputs)
            inner = outer @ weights[2].T * (hidden > 0)
            slopes = inputs.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)
            weights = [weight - rate * slope for weight, slope in zip(weights, slopes)]
    print(f"Trained at rate {rate} with {xp.__name__}, in batches of {batch}")
    return Model(rate, [np.array(weight.tolist()) for weight in weights])


@light.task
def evaluate(model: Model, data: File[Any], split: str) -> float:
    """The share of a split that a model gets right."""
    points, labels = load(data, split)
    return float((forward(model.weights, points)[1].argmax(1) == labels).mean())


@light.task
async def main(rates: tuple[float, ...] = (0.01, 0.5), epochs: int = 30, gpu: float = 0) -> Report:
    """Trains at each rate side by side, and tests the best model."""
    data = await prepare.aio()
    fit = train.override(resources=gpuslice.Resources(1, "2Gi", gpu))
    models = await asyncio.gather(*(fit.aio(data, rate, epochs) for rate in rates))
    scores = await asyncio.gather(*(evaluate.aio(model, data, "validation") for model in models))
    best = models[scores.index(max(scores))]
    return Report(best.rate, max(scores), await evaluate.aio(best, data, "test"))


if __name__ == "__main__":
    print(gpuslice.run(main).result())
