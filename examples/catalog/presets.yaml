# Plain presets, for any card: gpuslice submit NAME --config small -- COMMAND
kind: Config
name: small
description: A quarter of a GPU, for notebooks and small models
resources: {gpu: 0.25, cpu: 2, memory: 8Gi}
---
kind: Config
name: medium
description: Half of a GPU
resources: {gpu: 0.5, cpu: 4, memory: 16Gi}
---
kind: Config
name: large
description: A whole GPU
resources: {gpu: 1, cpu: 8, memory: 32Gi}
