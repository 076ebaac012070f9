#!/usr/bin/env bash
# The same as openssl.sh, with cfssl.
set -euo pipefail
# shellcheck source=benches/peers/kubeconfig.sh
. "$(dirname "$0")/kubeconfig.sh"

pair() {
    cfssl gencert -loglevel 4 -ca ca.crt -ca-key ca.key "${@:3}" - \
        <<<"{\"CN\": \"$2\", \"key\": {\"algo\": \"ecdsa\", \"size\": 256}, \"names\": [{\"O\": \"system:nodes\"}]}" |
        cfssljson -bare "$1"
}

for ((n = 1; n <= $1; n++)); do
    mkdir -p "out/w$n"
    pair "out/w$n/kubelet" "system:node:w$n"
    pair "out/w$n/kube-proxy" system:kube-proxy
    pair "out/w$n/serving" "system:node:w$n" -hostname "w$n,2001:db8::$n"
    kubeconfig kubelet.pem kubelet-key.pem >"out/w$n/kubelet.conf"
    kubeconfig kube-proxy.pem kube-proxy-key.pem >"out/w$n/kube-proxy.conf"
done
