"""Targets and configs, through NVIDIA's own client."""

import pytest

from support.nemo import customization

LORA = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1, "micro_batch_size": 1}
FULL = LORA | {"finetuning_type": "all_weights", "num_gpus": 8, "tensor_parallel_size": 4}


@pytest.fixture
def admin(served):
    return customization(served.user("boss", "--admin"))


def test_a_target_and_its_config_outlive_a_restart(served, admin):
    target = admin.targets.create(
        name="llama@2.0", namespace="meta", num_parameters=8_000_000_000, precision="bf16-mixed"
    )
    assert (target.base_model, target.enabled, target.status) == ("llama@2.0", True, "ready")
    made = admin.configs.create(
        name="llama@v1.0.0+A100",
        namespace="meta",
        target="meta/llama@2.0",
        max_seq_length=4096,
        training_options=[LORA, FULL],
    )
    assert "sft/all_weights cannot run here" in made.warning_message
    served.gs("server", "stop")
    served.process.wait()
    served.start()
    config = admin.configs.retrieve("llama@v1.0.0+A100", namespace="meta")
    assert config.target == target
    assert [(o.data_parallel_size, o.runnable) for o in config.training_options] == [
        (1, True),
        (2, False),
    ]
    assert list(admin.configs.list()) == [config]
