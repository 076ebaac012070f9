# Kubernetes: cmd/kube-controller-manager/app/options, and `Validate` in csrsigningcontroller.go there.
binaries: [kube-controller-manager, controller-manager]
role: control-plane
restart: {order: 30, controlPlane: true}
identity: {commonName: "system:kube-controller-manager", dialsOwnNode: true}

pairs:
  - {certificate: tls-cert-file, key: tls-private-key-file}
certificateFolder: {setting: cert-dir, generated: kube-controller-manager}

csrSigners:
  - {certificate: cluster-signing-cert-file, key: cluster-signing-key-file, signsFor: api-client}
  - {certificate: cluster-signing-kubelet-client-cert-file, key: cluster-signing-kubelet-client-key-file, signsFor: api-client}
  - {certificate: cluster-signing-kubelet-serving-cert-file, key: cluster-signing-kubelet-serving-key-file, signsFor: kubelet-server}
  - {certificate: cluster-signing-kube-apiserver-client-cert-file, key: cluster-signing-kube-apiserver-client-key-file, signsFor: api-client}
  - {certificate: cluster-signing-legacy-unknown-cert-file, key: cluster-signing-legacy-unknown-key-file}

settings:
  kubeconfig: {means: kubeconfig}
  authentication-kubeconfig: {means: kubeconfig}
  authorization-kubeconfig: {means: kubeconfig}
  master: {means: api-server}
  client-ca-file: {means: certificates}
  requestheader-client-ca-file: {means: certificates}
  tls-sni-cert-key: {means: sni-pairs, repeats: true}
  tls-min-version: {means: min-tls-version, valuesOf: kube-apiserver}
  tls-cipher-suites: {means: cipher-suites, repeats: true, valuesOf: kube-apiserver}
  service-account-private-key-file: {means: token-signing-key}
  root-ca-file: {means: pod-ca}

expects:
  - {setting: kubeconfig, unless: master, otherwise: it has no API server to dial, fatal: true}
  - setting: cluster-signing-cert-file
    when: kubelet:rotate-certificates=true
    unless: [cluster-signing-key-file, cluster-signing-kubelet-client-cert-file]
    otherwise: nothing signs the requests of kubelets that renew their certificates

refuses:
  - {setting: cluster-signing-kubelet-client-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-kubelet-serving-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-kube-apiserver-client-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-legacy-unknown-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
