#!/bin/sh
# After an uninstall: deletes the pods and Services that the server made in the namespaces that are
# named, and its Lease.
set -eu
account=/var/run/secrets/kubernetes.io/serviceaccount
host=$KUBERNETES_SERVICE_HOST
case $host in *:*) host="[$host]" ;; esac

delete() {
    status=$(curl --silent --show-error --globoff --noproxy '*' --max-time 60 --retry 3 \
        --cacert $account/ca.crt --oauth2-bearer "$(cat $account/token)" \
        --request DELETE --output /dev/null --write-out '%{http_code}' \
        "https://$host:$KUBERNETES_SERVICE_PORT/$1")
    echo "DELETE $1: $status"
    case $status in 2?? | 404) ;; *) exit 1 ;; esac
}

for namespace; do
    delete "api/v1/namespaces/$namespace/pods?labelSelector=gpuslice/server"
    delete "api/v1/namespaces/$namespace/services?labelSelector=gpuslice/server"
done
delete apis/coordination.k8s.io/v1/namespaces/kube-system/leases/gpuslice
