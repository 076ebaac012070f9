#!/usr/bin/env bash
# A worker's three keys and certificates and its two kubeconfigs, for each of $1 workers, with OpenSSL.
set -euo pipefail
# shellcheck source=benches/peers/kubeconfig.sh
. "$(dirname "$0")/kubeconfig.sh"

pair() {
    openssl req -x509 -CA ca.crt -CAkey ca.key -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -keyout "$1.key" -out "$1.crt" -subj "$2" -addext basicConstraints=CA:FALSE "${@:3}" 2>/dev/null
}

for ((n = 1; n <= $1; n++)); do
    mkdir -p "out/w$n"
    pair "out/w$n/kubelet" "/O=system:nodes/CN=system:node:w$n" -addext extendedKeyUsage=clientAuth
    pair "out/w$n/kube-proxy" /CN=system:kube-proxy -addext extendedKeyUsage=clientAuth
    pair "out/w$n/serving" "/O=system:nodes/CN=system:node:w$n" -addext extendedKeyUsage=serverAuth \
        -addext "subjectAltName=DNS:w$n,IP:2001:db8::$n"
    kubeconfig kubelet.crt kubelet.key >"out/w$n/kubelet.conf"
    kubeconfig kube-proxy.crt kube-proxy.key >"out/w$n/kube-proxy.conf"
done
