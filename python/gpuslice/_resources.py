"""What a task asks for. Only shapes are checked here: the server has the rules for quantities."""

from __future__ import annotations

from typing import Any, Union

from ._record import Record, switch, wrong_type

Quantity = Union[int, float, str]
Bounds = Union[Quantity, tuple[Quantity, Quantity]]


def _quantity(name: str, value: Any, example: str) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        wrong_type(name, value, f"a number or a string, such as {example}")
    if not 0 <= value < float("inf"):
        raise ValueError(f"{name}={value!r}: expected a number from 0 up, such as {example}.")
    # NumPy's numbers and fractions are neither int nor float, and JSON takes nothing else.
    return int(value) if hasattr(value, "__index__") else float(value)


def _bounds(name: str, value: Any, example: str) -> Any:
    if not isinstance(value, (tuple, list)):
        return _quantity(name, value, example)
    if len(value) != 2:
        raise ValueError(f"{name}={value!r}: expected one value, or a pair (request, limit).")
    return tuple(_quantity(name, each, example) for each in value)


def _name(name: str, value: object, example: str) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    wrong_type(name, value, f"a name, such as {example}")


def _gpu_pair(pair: tuple[Quantity, Quantity], model: str = "") -> dict[str, Any]:
    document: dict[str, Any] = {}
    for bound, value in zip(("request", "limit"), pair):
        named, _, amount = str(value).rpartition(":")
        if named and model and named != model:
            raise ValueError(f"gpu={pair!r}: a request and its limit are of one model.")
        model = named or model
        document[f"{'memory' if amount.strip()[-1:].isalpha() else 'portion'}_{bound}"] = amount
    return {**document, "model": model or None}


class GPU(Record):
    """GPUs of one model: a count, a fraction, a (request, limit) pair, or a MIG partition."""

    def __init__(self, device: str, quantity: Bounds = 1, partition: str | None = None) -> None:
        if not isinstance(device, str) or not device:
            wrong_type("device", device, "a model's name, such as 'A100'")
        if partition is not None and not isinstance(partition, str):
            wrong_type("partition", partition, "a MIG profile, such as '1g.5gb'")
        self.device = device
        self.quantity: Bounds = _bounds("quantity", quantity, "2 or 0.5")
        self.partition = partition
        if partition is not None and not isinstance(self.quantity, int):
            wrong_type("quantity", quantity, "1, as a partition has a fixed size")

    def _document(self) -> str | dict[str, Any]:
        if self.partition is not None:
            return {"model": self.device, "count": self.quantity, "mig_profile": self.partition}
        if isinstance(self.quantity, tuple):
            return _gpu_pair(self.quantity, self.device)
        return f"{self.device}:{self.quantity}"


class Resources(Record):
    """A single value is both request and limit, and a pair is (request, limit).

    `config` names one of the server's configs, which gives all that is not stated here.
    """

    def __init__(
        self,
        cpu: Bounds | None = None,
        memory: Bounds | None = None,
        gpu: Bounds | GPU | None = None,
        disk: Quantity | None = None,
        shm: Quantity | None = None,
        *,
        auto_size: bool | None = None,
        config: str | None = None,
        config_option: str | None = None,
    ) -> None:
        self.cpu: Bounds | None = None if cpu is None else _bounds("cpu", cpu, "2 or '500m'")
        self.memory: Bounds | None = None if memory is None else _bounds("memory", memory, "'4Gi'")
        self.gpu: Bounds | GPU | None = (
            gpu if gpu is None or isinstance(gpu, GPU) else _bounds("gpu", gpu, "0.25 or 'A100:2'")
        )
        self.disk: Quantity | None = None if disk is None else _quantity("disk", disk, "'50Gi'")
        self.shm: Quantity | None = None if shm is None else _quantity("shm", shm, "'auto'")
        self.auto_size = None if auto_size is None else switch("auto_size", auto_size)
        self.config = _name("config", config, "'small'")
        self.config_option = _name("config_option", config_option, "'sft/lora'")

    def _document(self, auto_size: bool) -> dict[str, Any]:
        # The server would otherwise give it the GPU of an earlier run.
        gpu = 0 if self.gpu is None and auto_size and not self.config else self.gpu
        document: dict[str, Any] = {"gpu": gpu, "disk": self.disk, "shm": self.shm}
        if isinstance(self.gpu, GPU):
            document["gpu"] = self.gpu._document()
        elif isinstance(self.gpu, tuple):
            document["gpu"] = _gpu_pair(self.gpu)
        for name, value in ("cpu", self.cpu), ("memory", self.memory):
            if value is not None:
                request, limit = value if isinstance(value, tuple) else (value, value)
                document[name] = {"request": request, "limit": limit}
        return document
