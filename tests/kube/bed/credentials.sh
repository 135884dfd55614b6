# shellcheck shell=bash
# The certificate authority, and what it signs.

# certificate NAME SUBJECT EXTENSION
certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -keyout "$PKI/$1.key" -out "$PKI/$1.crt" \
        -subj "$2" -addext basicConstraints=CA:FALSE -addext "$3"
}

make_credentials() {
    local n names="IP:$NET.1,IP:$API_SERVICE,IP:127.0.0.1,DNS:kubernetes.default.svc"
    for ((n = 1; n <= NODES; n++)); do names+=",IP:$NET.1$n"; done
    mkdir -m 700 "$PKI"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj /CN=kube-lab -addext keyUsage=keyCertSign -keyout "$PKI/ca.key" -out "$PKI/ca.crt"
    certificate server /CN=kube-lab-server "subjectAltName=$names"
    certificate client /O=system:masters/CN=apiserver extendedKeyUsage=clientAuth
    openssl genrsa -out "$PKI/accounts.key" 2048
    openssl rand -hex 24 | tr -d '\n' >"$PKI/token"
    echo "$(<"$PKI/token"),admin,admin,system:masters" >"$PKI/tokens.csv"
    kubeconfig admin "tokenFile: \"$PKI/token\"" >"$KUBECONFIG"
}

# kubeconfig USER CREDENTIALS
kubeconfig() {
    cat <<END
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "$SERVER", certificate-authority: "$PKI/ca.crt"}}]
users: [{name: "$1", user: {$2}}]
contexts: [{name: lab, context: {cluster: lab, user: "$1"}}]
END
}
