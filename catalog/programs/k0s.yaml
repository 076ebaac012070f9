# k0s: pkg/config/cli.go for the flags, api.go, network.go and storage.go in pkg/apis/k0s/v1beta1 for the file, and
# generateSANList in cmd/controller/certificates.go for the names that a controller puts in its certificate.
installer: true
binaries: [k0s]
config: {setting: config, default: /etc/k0s/k0s.yaml, kind: ClusterConfig, otherKinds: [Cluster]}

clients:
  - service: etcd
    dials: etcd-endpoints
    pair: {certificate: etcd-client-cert-file, key: etcd-client-key-file}
    ca: etcd-ca-file

settings:
  config: {flags: [c]}
  data-dir: {default: /var/lib/k0s, means: data-folder}
  # BootstrapKubeletClientConfig in pkg/component/worker/utils.go, and needToJoin in cmd/controller/controller.go.
  token-file: {means: packed-kubeconfig, until: [kubelet.conf, kubelet-bootstrap.conf, pki/ca.key]}
  kubelet-extra-args: {becomes: ["kubelet:*"]}
  kube-controller-manager-extra-args: {becomes: ["kube-controller-manager:*"]}

  api-address: {key: spec.api.address, means: api-names}
  api-external-address: {key: spec.api.externalAddress, means: api-names}
  api-sans: {key: spec.api.sans, means: api-names}
  balancer-enabled: {key: spec.network.controlPlaneLoadBalancing.enabled, switch: true}
  virtual-ips:
    key: spec.network.controlPlaneLoadBalancing.keepalived.vrrpInstances[].virtualIPs
    means: api-names
    when: balancer-enabled=true
  service-cidr: {key: spec.network.serviceCIDR, means: service-cidrs, default: 10.96.0.0/12}
  cluster-domain: {key: spec.network.clusterDomain, means: cluster-domain, default: cluster.local}

  storage-type: {key: spec.storage.type, oneOf: etcd kine}
  etcd-peer-address: {key: spec.storage.etcd.peerAddress, means: etcd-peer-names}
  etcd-endpoints: {key: spec.storage.etcd.externalCluster.endpoints}
  etcd-ca-file: {key: spec.storage.etcd.externalCluster.caFile}
  etcd-client-cert-file: {key: spec.storage.etcd.externalCluster.clientCertFile}
  etcd-client-key-file: {key: spec.storage.etcd.externalCluster.clientKeyFile}

  api-extra-args: {key: spec.api.extraArgs, becomes: ["kube-apiserver:*"]}
  api-raw-args: {key: spec.api.rawArgs, becomes: ["kube-apiserver:*"]}
  controller-manager-extra-args: {key: spec.controllerManager.extraArgs, becomes: ["kube-controller-manager:*"]}
  scheduler-extra-args: {key: spec.scheduler.extraArgs, becomes: ["kube-scheduler:*"]}
  etcd-extra-args: {key: spec.storage.etcd.extraArgs, becomes: ["etcd:*"]}

expects:
  # validateOptionalTLSProperties in storage.go.
  - {setting: etcd-ca-file, when: etcd-client-cert-file, otherwise: it refuses its configuration, fatal: true}
  - {setting: etcd-client-cert-file, when: etcd-ca-file, unless: etcd-client-key-file, otherwise: it refuses its configuration, fatal: true}
