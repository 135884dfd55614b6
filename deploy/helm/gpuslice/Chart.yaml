apiVersion: v2
name: gpuslice
description: Gives every AI job exactly the GPU, CPU and memory that it needs
type: application
version: 0.1.0
appVersion: 0.1.0
# The suffix admits providers' versions, such as 1.31.2-gke.100.
kubeVersion: ">=1.27.0-0"
keywords: [gpu, scheduler, fractions, fine-tuning]
