#!/usr/bin/env bash
# Names its files and embeds nothing, which costs a peer no process.
kubeconfig() {
    printf 'clusters: [{name: c, cluster: {server: "https://192.0.2.5:6443", certificate-authority: ca.crt}}]\n'
    printf 'users: [{name: u, user: {client-certificate: %s, client-key: %s}}]\n' "$1" "$2"
    printf 'contexts: [{name: x, context: {cluster: c, user: u}}]\ncurrent-context: x\n'
}
