# shellcheck shell=bash
# A node's simulated cards, and what NVIDIA's GPU Operator would set up for them.

# make_gpus NODE_NUMBER makes the machine that src/abi/sim.h describes, and the runtime that mounts it.
make_gpus() {
    local home=$RUN/node$1 i
    # The first process to use the driver makes its state file, whoever that is.
    mkdir -m 777 "$home/gpus"
    mkdir "$home/gpus/dev"
    for ((i = 0; i < GPUS; i++)); do
        printf 'GPU-%s\tNVIDIA A100-SXM4-40GB\t40960\t517\t0\t0\n' \
            "$(</proc/sys/kernel/random/uuid)" >>"$home/gpus/cards"
        mknod -m 444 "$home/gpus/dev/nvidia$i" c 195 "$i"
    done
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$PYTHON" -IS \
        "$BED/nvidia_runtime.py" "$home/gpus" "$BUILD/lib/gpuslice/sim")" >"$home/nvidia-runtime"
    chmod +x "$home/nvidia-runtime"
}

# As GPU feature discovery writes them, joined by commas.
gpu_labels() {
    local version labels
    version=$(sed -n 's/^#define SIM_\(DRIVER_VERSION\|VERSION_SUFFIX\) "\(.*\)"/\2/p' \
        "$ROOT/src/simgpu/machine/card.h" "$ROOT/src/abi/sim.h" | tr -d '\n')
    labels=$(printf 'nvidia.com/%s,' gpu.present=true "gpu.count=$GPUS" \
        gpu.product=NVIDIA-A100-SXM4-40GB gpu.memory=40960 gpu.family=ampere \
        gpu.compute.major=8 gpu.compute.minor=0 gpu.replicas=1 gpu.sharing-strategy=none \
        mig.capable=true mig.strategy=single "cuda.driver-version.full=$version")
    echo "${labels%,}"
}

add_runtime_class() {
    inside kubectl create --validate=false -f - >/dev/null <<END
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"},
 "handler": "nvidia"}
END
}
