# shellcheck shell=bash
# A node's simulated cards, and what NVIDIA's GPU Operator would set up for them.

# make_machine NODE [STRATEGY CARD...]
make_machine() {
    local layout=("${@:2}") left
    if (($# == 1)); then
        layout=(single)
        for ((left = $(<"$RUN/cards-per-node"); left > 0; left--)); do layout+=(whole); done
    fi
    LD_LIBRARY_PATH=$BUILD/lib/gpuslice/sim "$PYTHON" "$BED/machine.py" "$RUN/$1" "${layout[@]}"
}

write_runtime() {
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$PYTHON" -IS \
        "$BED/nvidia_runtime.py" "$RUN/$1" "$BUILD/lib/gpuslice/sim")" >"$RUN/$1/nvidia-runtime"
    chmod +x "$RUN/$1/nvidia-runtime"
}

add_runtime_class() {
    inside kubectl create --validate=false -f - >/dev/null <<END
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"},
 "handler": "nvidia"}
END
}

# Succeeds once the node's allocatable GPU resources are those that its plugin offers.
offer_is_known() {
    # shellcheck disable=SC2016 # Go's variables
    local each='{{range $name, $n := .status.allocatable}}{{println $name $n}}{{end}}'
    [[ $(inside kubectl get node "$1" -o "go-template=$each" | grep '^nvidia.* [1-9]' | sort) == \
        "$(sort "$RUN/$1/offer")" ]]
}

plugin_is_back() {
    is_stopped "$1" || is_stopped "$1-plugin" ||
        { [[ -f $RUN/$1/registered ]] && offer_is_known "$1"; }
}

cmd_gpus() {
    local former labels gone
    check_parts "${1:-}-plugin"
    former=$(cut -d= -f1 "$RUN/$1/labels")
    make_machine "$@"
    cmd_stop "$1-plugin"
    mapfile -t labels <"$RUN/$1/labels"
    mapfile -t gone < <(grep -vxFf <(cut -d= -f1 "$RUN/$1/labels") <<<"$former")
    inside kubectl label --overwrite node "$1" "${labels[@]}" "${gone[@]/%/-}" >/dev/null
    cmd_start "$1-plugin"
}
