# Sound values for the settings in catalog/programs/kube-controller-manager.yaml. `Sound` in ../program.rs describes the keys.
base:
  controllers: serviceaccount-token,csrsigning,csrapproving
  # So long that a slow machine never loses the lease.
  leader-elect-lease-duration: 20m
  leader-elect-renew-deadline: 10m
  flex-volume-plugin-dir: /var/lib/volume-plugins
  use-service-account-credentials: "true"
  kubeconfig: $K/controller-manager.conf
  authentication-kubeconfig: $K/controller-manager.conf
  authorization-kubeconfig: $K/controller-manager.conf
  tls-cert-file: $K/pki/controller-manager.crt
  tls-private-key-file: $K/pki/controller-manager.key
  client-ca-file: $K/pki/ca.crt
  requestheader-client-ca-file: $K/pki/front-proxy-ca.crt
  root-ca-file: $K/pki/ca.crt
  service-account-private-key-file: $K/pki/sa.key
  cluster-signing-cert-file: $K/pki/ca.crt
  cluster-signing-key-file: $K/pki/ca.key

variants:
  master: {master: "https://192.0.2.11:6443"}
  sni: {tls-sni-cert-key: "$K/pki/sni.crt,$K/pki/sni.key:api.example.test"}
  ciphers:
    tls-cipher-suites: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    tls-min-version: VersionTLS12
  signers:
    cluster-signing-cert-file: null
    cluster-signing-key-file: null
    cluster-signing-kubelet-client-cert-file: $K/pki/ca.crt
    cluster-signing-kubelet-client-key-file: $K/pki/ca.key
    cluster-signing-kubelet-serving-cert-file: $K/pki/ca.crt
    cluster-signing-kubelet-serving-key-file: $K/pki/ca.key
    cluster-signing-kube-apiserver-client-cert-file: $K/pki/ca.crt
    cluster-signing-kube-apiserver-client-key-file: $K/pki/ca.key
    cluster-signing-legacy-unknown-cert-file: $K/pki/ca.crt
    cluster-signing-legacy-unknown-key-file: $K/pki/ca.key

faults:
  cluster-signing-cert-file:
    beside-one-signer: {cluster-signing-kubelet-client-cert-file: $K/pki/ca.crt, cluster-signing-kubelet-client-key-file: $K/pki/ca.key}

excluded:
  It names a folder that the program fills itself: [cert-dir]
