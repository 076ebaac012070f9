# apiserver-network-proxy: cmd/agent/app/options/options.go.
binaries: [konnectivity-agent, proxy-agent]
restart: {order: 90}

clients:
  - service: konnectivity-tunnel
    dials: proxy-server-host
    pair: {certificate: agent-cert, key: agent-key}
    ca: ca-cert

settings:
  proxy-server-host: {default: 127.0.0.1}
  kubeconfig: {means: kubeconfig}
  service-account-token-path: {means: secret-file}
