# shellcheck shell=bash
# The control plane.

# Quicker to start than kubectl, which matters while it is asked five times a second.
API_IS_READY=(curl --fail --silent --max-time 5 --cacert "$PKI/ca.crt" "$SERVER/readyz")

inside_api_is_ready() { inside "${API_IS_READY[@]}"; }

# True once the API server, kept by process $1, is ready or has given up.
api_settled() { "${API_IS_READY[@]}" || ! kill -0 "$1"; }

# Without TaintNodesByCondition, a bare Node object is usable with no controller to lift its taint.
keep_api_server() {
    keep apiserver kube-apiserver --etcd-servers "$ETCD" --feature-gates "$GATES" \
        --disable-admission-plugins TaintNodesByCondition \
        --advertise-address "$NET.1" --secure-port 443 \
        --service-cluster-ip-range "${API_SERVICE%.*}.0/24" \
        --tls-cert-file "$PKI/server.crt" --tls-private-key-file "$PKI/server.key" \
        --client-ca-file "$PKI/ca.crt" --token-auth-file "$PKI/tokens.csv" \
        --authorization-mode RBAC --allow-privileged \
        --kubelet-client-certificate "$PKI/client.crt" --kubelet-client-key "$PKI/client.key" \
        --kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
        --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$PKI/accounts.key" \
        --service-account-signing-key-file "$PKI/accounts.key"
}

start_controllers() {
    local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
        --feature-gates "$GATES")
    keep scheduler kube-scheduler "${common[@]}" &
    keep controllers kube-controller-manager "${common[@]}" --root-ca-file "$PKI/ca.crt" \
        --service-account-private-key-file "$PKI/accounts.key" \
        --node-monitor-period 2s --node-monitor-grace-period "${GRACE_SECONDS}s" \
        --flex-volume-plugin-dir "$RUN/volume-plugins" &
}

# Process 1 of the cluster: when it dies the kernel ends all the others, and
# their mounts and network devices go with them.
cluster_main() {
    local n
    join_cgroup "$GROUP/control"
    ip link set lo up
    ip link add lab type bridge
    ip link set lab up
    ip address add "$NET.1/24" dev lab
    # Owning the address of the "kubernetes" Service stands in for kube-proxy.
    ip address add "$API_SERVICE/32" dev lab

    etcd --data-dir "$RUN/etcd" --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls "$ETCD" --advertise-client-urls "$ETCD" &>"$LOGS/etcd.log" &
    keep_api_server &
    local apiserver=$!

    for ((n = 1; n <= NODES; n++)); do
        write_node_files "$n"
        write_runtime "node$n"
        ip route add "$PODS.$n.0/24" via "$NET.1$n"
        unshare --net --mount --uts "$SELF" _node_enter "$n" &>"$LOGS/node$n-setup.log" &
    done

    await 180 "the API server" api_settled "$apiserver"
    kill -0 "$apiserver" 2>/dev/null || die "the API server exited"
    touch "$RUN/api-ready"
    start_controllers
    while :; do sleep 3600 & wait $! || :; done
}

cluster_ready() {
    local ready state='{.status.conditions[?(@.type=="Ready")].status}{.spec.taints}'
    ready=$(inside kubectl --request-timeout=5s get nodes -o \
        "jsonpath={range .items[*]}$state {.status.allocatable.nvidia\.com/gpu}{\"\n\"}{end}" |
        grep -cx "True $GPUS") || return 1
    ((ready == NODES)) && inside kubectl get serviceaccount/default configmap/kube-root-ca.crt
}
