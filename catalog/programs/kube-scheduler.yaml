# Kubernetes: cmd/kube-scheduler/app/options.
binaries: [kube-scheduler, scheduler]
restart: {order: 40, controlPlane: true}
identity: {commonName: "system:kube-scheduler", dialsOwnNode: true}
config: {setting: config, kind: KubeSchedulerConfiguration}

pairs:
  - {certificate: tls-cert-file, key: tls-private-key-file}
certificateFolder: {setting: cert-dir, generated: kube-scheduler}

settings:
  kubeconfig: {means: kubeconfig, key: clientConnection.kubeconfig, ignoredWithFile: true}
  authentication-kubeconfig: {means: kubeconfig}
  authorization-kubeconfig: {means: kubeconfig}
  master: {means: api-server}
  client-ca-file: {means: certificates}
  requestheader-client-ca-file: {means: certificates}
  tls-sni-cert-key: {means: sni-pairs, repeats: true}
  tls-min-version: {means: min-tls-version, valuesOf: kube-apiserver}
  tls-cipher-suites: {means: cipher-suites, repeats: true, valuesOf: kube-apiserver}

expects:
  - {setting: kubeconfig, unless: master, otherwise: it has no API server to dial, fatal: true}
