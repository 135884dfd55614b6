# shellcheck shell=bash
# A node: its settings, namespaces, containerd and kubelet.

write_node_files() {
    local n=$1 home=$RUN/node$1 switches=${GATES//=/: }
    mkdir -p "$home"/{run,lib,log,cni,sysctl}
    cat >"$home/cni/10-pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isGateway": true,
   "ipam": {"type": "host-local", "subnet": "$PODS.$n.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$home/containerd.toml" <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/kube-lab/pause:1"
disable_apparmor = true
# Lowering an OOM score takes CAP_SYS_RESOURCE, which root may lack.
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$home/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$home/nvidia-runtime"}
END
    cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NET.1$n
tlsCertFile: "$PKI/server.crt"
tlsPrivateKeyFile: "$PKI/server.key"
authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: $(</proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
# The lease is renewed four times as often.
nodeLeaseDurationSeconds: 8
# An image that was collected could never be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 200Mi}
featureGates: {${switches//,/, }}
END
}

# Starts in fresh network, mount and UTS namespaces.
node_enter() {
    join_cgroup "$GROUP/node$1"
    exec unshare --cgroup "$SELF" _node_main "$1"
}

node_main() {
    local n=$1 home=$RUN/node$1 root setting m
    hostname "node$n"

    # The node sees its own cgroup as the root of every hierarchy.
    for root in $(hierarchies); do
        mkdir -p "$home/cgroup"
        mount --bind "$root/$GROUP/node$n" "$home/cgroup"
        umount --lazy "$root"
        mount --move "$home/cgroup" "$root"
    done
    join_cgroup daemons
    if unified; then delegate /sys/fs/cgroup; fi

    # The kubelet insists on these machine-wide settings. It is shown plain
    # files that hold the values it wants, so the machine's stay as they are.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 \
        kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"$home/sysctl/$(basename "${setting%=*}")"
        mount --bind "$home/sysctl/$(basename "${setting%=*}")" "/proc/sys/${setting%=*}"
    done

    ip link add eth0 type veth peer name "node$n" netns 1
    nsenter --target 1 --net ip link set "node$n" master lab up
    ip link set lo up
    ip link set eth0 up
    ip address add "$NET.1$n/24" dev eth0
    ip route add "$API_SERVICE" via "$NET.1"
    for ((m = 1; m <= NODES; m++)); do
        ((m == n)) || ip route add "$PODS.$m.0/24" via "$NET.1$m"
    done
    echo 1 >/proc/sys/net/ipv4/ip_forward

    # The kubelet and containerd have paths under these three built in.
    mount --bind "$home/run" /run
    mount --bind "$home/lib" /var/lib
    mount --bind "$home/log" /var/log
    mount --make-rshared /

    containerd --config "$home/containerd.toml" &>"$LOGS/node$n-containerd.log" &
    make_machine "node$n"
    keep "node$n-plugin" "$PYTHON" "$BED/device_plugin.py" "$home/devices.json" &
    await 60 containerd ctr version
    touch "$home/containerd-ready"
    await 180 "the API server" test -f "$RUN/api-ready"
    keep_proxy "node$n" &
    keep "node$n" kubelet --config "$home/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
        --node-ip "$NET.1$n" --node-labels "$(paste -sd, "$home/labels")"
}

# Few tests need it, so it begins as stopped. The zeros leave the machine's conntrack settings alone,
# and with masquerading, two pods on one bridge need no br_netfilter.
keep_proxy() {
    touch "$RUN/parts/$1-proxy"{.stopped,}
    while is_stopped "$1-proxy"; do sleep 0.5; done
    keep "$1-proxy" kube-proxy --kubeconfig "$KUBECONFIG" --masquerade-all \
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
        --conntrack-tcp-timeout-close-wait 0 --oom-score-adj "$(</proc/self/oom_score_adj)"
}

proxy_is_ready() { inside curl --fail --max-time 5 "http://$NET.1${1//[^0-9]/}:10256/healthz"; }

# Its plugin registers with each new kubelet, so the status is not merely the one from before.
node_is_back() {
    local state='{.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}'
    plugin_is_back "$1" && state=$(inside kubectl get node "$1" -o "jsonpath=$state") &&
        [[ $state == True* && $state != *node.kubernetes.io/@(unreachable|not-ready)* ]]
}

runtimes_ready() {
    local n
    for ((n = 1; n <= NODES; n++)); do
        [[ -f $RUN/node$n/containerd-ready ]] || return 1
    done
}
