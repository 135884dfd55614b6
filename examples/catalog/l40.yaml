# The sizes that NVIDIA recommends for NeMo Customizer on the L40. They need targets.yaml.
# Give `image` and `command` below for your trainer: see docs/configs.md.
- x-shared: &shared
    kind: Config
    resources: {gpu: L40}
    max_seq_length: 4096
    # image: registry.example.org/trainer
    # command: [python, /opt/trainer.py]

- <<: *shared
  name: meta/llama-3.2-1b+L40
  target: meta/llama-3.2-1b
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 1}
    - {training_type: sft, finetuning_type: all_weights, num_gpus: 1}

- <<: *shared
  name: meta/llama-3.2-1b-instruct+L40
  target: meta/llama-3.2-1b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 1}
    - {training_type: sft, finetuning_type: all_weights, num_gpus: 1}
    - {training_type: dpo, finetuning_type: all_weights, num_gpus: 2,
       tensor_parallel_size: 2}

- <<: *shared
  name: meta/llama-3.2-3b-instruct+L40
  target: meta/llama-3.2-3b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 1}

- <<: *shared
  name: meta/llama-3.1-8b-instruct+L40
  target: meta/llama-3.1-8b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 2,
       tensor_parallel_size: 2}
    - {training_type: sft, finetuning_type: all_weights, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}
    - {training_type: dpo, finetuning_type: all_weights, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 8}

- <<: *shared
  name: meta/llama-3-70b-instruct+L40
  target: meta/llama-3-70b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}

- <<: *shared
  name: meta/llama-3.1-70b-instruct+L40
  target: meta/llama-3.1-70b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}

- <<: *shared
  name: meta/llama-3.3-70b-instruct+L40
  target: meta/llama-3.3-70b-instruct
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}

- <<: *shared
  name: nvidia/nemotron-nano-8b+L40
  target: nvidia/nemotron-nano-8b
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 2,
       tensor_parallel_size: 2}
    - {training_type: sft, finetuning_type: all_weights, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}

- <<: *shared
  name: nvidia/nemotron-super-49b+L40
  target: nvidia/nemotron-super-49b
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 4,
       num_nodes: 2, tensor_parallel_size: 4, pipeline_parallel_size: 2}

- <<: *shared
  name: microsoft/phi-4+L40
  target: microsoft/phi-4
  training_options:
    - {training_type: sft, finetuning_type: lora, num_gpus: 2}

- <<: *shared
  name: nvidia/nv-embedqa-1b+L40
  target: nvidia/nv-embedqa-1b
  max_seq_length: 2048
  training_options:
    - {training_type: sft, finetuning_type: all_weights, num_gpus: 1}
