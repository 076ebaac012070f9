# kOps: cmd/kube-apiserver-healthcheck/main.go. This sidecar makes the API server's health checks, so the kubelet
# restarts an API server that refuses it.
binaries: [kube-apiserver-healthcheck]

clients:
  - service: api
    dials: server
    pair: {certificate: client-cert, key: client-key}
    ca: ca-cert

settings:
  # It has no such flag: the address is in its source.
  server: {default: "https://127.0.0.1"}
