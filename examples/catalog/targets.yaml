# The models of the starter catalog. Nothing is downloaded: a trainer gets model_uri, or model_path
# if you add one. Most of Meta's need an accepted licence.
kind: Target
name: meta/llama-3.2-1b
num_parameters: 1_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.2-1B
---
kind: Target
name: meta/llama-3.2-1b-instruct
num_parameters: 1_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.2-1B-Instruct
---
kind: Target
name: meta/llama-3.2-3b-instruct
num_parameters: 3_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.2-3B-Instruct
---
kind: Target
name: meta/llama-3.1-8b-instruct
num_parameters: 8_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.1-8B-Instruct
---
kind: Target
name: meta/llama-3-70b-instruct
num_parameters: 70_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Meta-Llama-3-70B-Instruct
---
kind: Target
name: meta/llama-3.1-70b-instruct
num_parameters: 70_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.1-70B-Instruct
---
kind: Target
name: meta/llama-3.3-70b-instruct
num_parameters: 70_000_000_000
precision: bf16-mixed
model_uri: hf://meta-llama/Llama-3.3-70B-Instruct
---
kind: Target
name: nvidia/nemotron-nano-8b
num_parameters: 8_000_000_000
precision: bf16-mixed
model_uri: hf://nvidia/Llama-3.1-Nemotron-Nano-8B-v1
---
kind: Target
name: nvidia/nemotron-super-49b
num_parameters: 49_000_000_000
precision: bf16-mixed
model_uri: hf://nvidia/Llama-3_3-Nemotron-Super-49B-v1
---
kind: Target
name: microsoft/phi-4
num_parameters: 14_000_000_000
precision: bf16-mixed
model_uri: hf://microsoft/phi-4
---
kind: Target
name: nvidia/nv-embedqa-1b
num_parameters: 1_000_000_000
precision: bf16-mixed
model_uri: hf://nvidia/llama-nemotron-embed-1b-v2  # the present name of llama-3.2-nv-embedqa-1b-v2
