#!/usr/bin/env bash
# A worker's two kubeconfigs, for each of $1 workers. kubeadm cannot make the serving certificate.
set -euo pipefail

for ((n = 1; n <= $1; n++)); do
    mkdir -p "out/w$n"
    kubeadm kubeconfig user --config kubeadm.yaml --client-name "system:node:w$n" --org system:nodes >"out/w$n/kubelet.conf"
    kubeadm kubeconfig user --config kubeadm.yaml --client-name system:kube-proxy >"out/w$n/kube-proxy.conf"
done
