# A small model that train_lora.py tunes on a quarter of a GPU, or on the CPU.
# Change the two paths in the command to where you have installed it. See docs/fine-tuning.md.
kind: Target
name: smollm2-135m
base_model: HuggingFaceTB/SmolLM2-135M-Instruct
model_uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
num_parameters: 135_000_000
precision: bf16-mixed
---
kind: Config
name: smollm2
target: smollm2-135m
max_seq_length: 1024
command: &trainer [/opt/lora/venv/bin/python, /opt/lora/train_lora.py]
resources: {gpu: 0.25, cpu: 2, memory: 4Gi}
training_options:
  - {training_type: sft, finetuning_type: lora, micro_batch_size: 2}
  - {training_type: sft, finetuning_type: lora_merged, micro_batch_size: 2}
---
kind: Config
name: smollm2-cpu
target: smollm2-135m
max_seq_length: 256
command: *trainer
resources: {cpu: 2, memory: 4Gi}
training_options:
  - {training_type: sft, finetuning_type: lora, num_gpus: 0, micro_batch_size: 2}
