# RKE2 takes its flags and its file from k3s: pkg/cli/cmds/server.go and agent.go list those that it keeps.
installer: true
binaries: [rke2]
config:
  setting: config
  default: /etc/rancher/rke2/config.yaml
  dropIns: {suffix: .d, extensions: [yaml, yml]}
  flagsAsKeys: true

clients:
  # The endpoint may also be an SQL database or NATS.
  - service: etcd
    optional: true
    dials: datastore-endpoint
    pair: {certificate: datastore-certfile, key: datastore-keyfile}
    ca: datastore-cafile

settings:
  command: {}
  config: {flags: [c], variable: RKE2_CONFIG_FILE}
  data-dir: {flags: [d], variable: RKE2_DATA_DIR, default: /var/lib/rancher/rke2, means: data-folder}

  # An agent reaches this address through its own balancer, and so verifies only 127.0.0.1.
  server: {flags: [s], variable: RKE2_URL, means: api-server, when: command=server}
  token: {flags: [t], variable: RKE2_TOKEN, means: join-token}
  token-file: {variable: RKE2_TOKEN_FILE, means: join-token-file}
  agent-token-file: {variable: RKE2_AGENT_TOKEN_FILE, means: secret-file}

  private-registry: {means: config-file, default: /etc/rancher/rke2/registries.yaml}

  tls-san: {means: api-names, repeats: true}
  advertise-address: {means: api-names}
  node-ip: {flags: [i], means: api-names, repeats: true, becomes: ["kubelet:node-ip"]}
  # It is advertised only in place of advertise-address, and only the first of a dual-stack pair is.
  node-external-ip: {means: api-names, repeats: true, unless: [advertise-address, "node-external-ip=*:*"]}
  node-name: {variable: RKE2_NODE_NAME, means: node-name, unless: with-node-id}
  with-node-id: {switch: true}
  service-cidr: {means: service-cidrs, default: 10.43.0.0/16, repeats: true}
  cluster-domain: {means: cluster-domain, default: cluster.local}

  datastore-endpoint: {variable: RKE2_DATASTORE_ENDPOINT}
  datastore-cafile: {variable: RKE2_DATASTORE_CAFILE}
  datastore-certfile: {variable: RKE2_DATASTORE_CERTFILE}
  datastore-keyfile: {variable: RKE2_DATASTORE_KEYFILE}

  kube-apiserver-arg: {repeats: true, becomes: ["kube-apiserver:*"]}
  kube-controller-manager-arg: {repeats: true, becomes: ["kube-controller-manager:*"]}
  kube-scheduler-arg: {repeats: true, becomes: ["kube-scheduler:*"]}
  kubelet-arg: {repeats: true, becomes: ["kubelet:*"]}
  kube-proxy-arg: {repeats: true, becomes: ["kube-proxy:*"]}
