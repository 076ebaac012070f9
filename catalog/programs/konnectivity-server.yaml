# apiserver-network-proxy: Flags and Validate in cmd/server/app/options/options.go, and getTLSConfig in
# cmd/server/app/server.go.
binaries: [konnectivity-server, proxy-server]
restart: {order: 45}

servers:
  # For the API server, unless that comes through a socket.
  - service: konnectivity
    pair: {certificate: server-cert, key: server-key}
    clientCA: server-ca-cert
  - service: konnectivity-tunnel
    pair: {certificate: cluster-cert, key: cluster-key}
    clientCA: cluster-ca-cert

settings:
  kubeconfig: {means: kubeconfig}
  mode: {oneOf: grpc http-connect}
  tls-min-version: {means: min-tls-version, oneOf: VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13}
  uds-name: {}
  agent-service-account: {}

expects:
  - {setting: cluster-cert, unless: cluster-key, otherwise: it cannot listen for agents, fatal: true}
  - {setting: server-cert, unless: [uds-name, server-key], otherwise: it cannot listen for the API server, fatal: true}
  - {setting: server-ca-cert, when: server-cert, unless: uds-name, otherwise: "anyone may tunnel through it, and its recent releases exit"}
  - {setting: cluster-ca-cert, unless: agent-service-account, otherwise: it accepts anyone as an agent}

refuses:
  - {setting: server-cert, when: uds-name, because: it exits if a socket is given a certificate, fatal: true}
  - {setting: server-ca-cert, when: uds-name, unless: server-cert, because: it exits if a socket is given a CA, fatal: true}
  - {setting: cluster-ca-cert, when: agent-service-account, because: it exits if agents are to show both a certificate and a token, fatal: true}
