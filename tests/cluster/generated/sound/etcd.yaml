# Sound values for the settings in catalog/programs/etcd.yaml. `Sound` in ../program.rs describes the keys.
base:
  name: cp1
  data-dir: /var/lib/etcd
  # A member logs why it cannot dial another only at this level.
  log-level: debug
  heartbeat-interval: "20"
  election-timeout: "200"
  initial-cluster: cp1=https://192.0.2.11:2380,etcd2=https://192.0.2.12:2380
  initial-cluster-token: test
  listen-client-urls: https://192.0.2.11:2379
  advertise-client-urls: https://192.0.2.11:2379
  listen-peer-urls: https://192.0.2.11:2380
  initial-advertise-peer-urls: https://192.0.2.11:2380
  cert-file: $K/pki/etcd/server.crt
  key-file: $K/pki/etcd/server.key
  trusted-ca-file: $K/pki/etcd/ca.crt
  client-cert-auth: "true"
  peer-cert-file: $K/pki/etcd/peer.crt
  peer-key-file: $K/pki/etcd/peer.key
  peer-trusted-ca-file: $K/pki/etcd/ca.crt
  peer-client-cert-auth: "true"

variants:
  auto-tls-off: {auto-tls: "false", peer-auto-tls: "false"}
  ciphers:
    cipher-suites: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    tls-min-version: TLS1.2
  versions: {tls-min-version: TLS1.2, tls-max-version: TLS1.3}
  crls: {client-crl-file: $K/pki/etcd/revoked.crl, peer-crl-file: $K/pki/etcd/revoked.crl}
  gateway: {client-cert-file: $K/pki/etcd/gateway.crt, client-key-file: $K/pki/etcd/gateway.key}
  peer-client: {peer-client-cert-file: $K/pki/etcd/peer-client.crt, peer-client-key-file: $K/pki/etcd/peer-client.key}
  common-names: {peer-cert-allowed-cn: "cp1,etcd2"}
  host-names: {client-cert-allowed-hostname: etcd.example.test, peer-cert-allowed-hostname: etcd.example.test}
  http-port: {listen-client-http-urls: "https://192.0.2.11:2382"}
  tokens: {auth-token: "jwt,pub-key=$K/pki/sa.pub,priv-key=$K/pki/sa.key,sign-method=ES256"}
fileVariants:
  client-names: {allowed-cn: kube-apiserver-etcd-client}

config: $K/etcd.yaml
documents:
  $K/etcd.yaml: {}

faults:
  trusted-ca-file:
    removed-with-switch: {trusted-ca-file: null, client-cert-auth: null}
  peer-trusted-ca-file:
    removed-with-switch: {peer-trusted-ca-file: null, peer-client-cert-auth: null}
  auto-tls:
    for-the-pair: {auto-tls: "true", cert-file: null, key-file: null}
  peer-auto-tls:
    for-the-pair: {peer-auto-tls: "true", peer-cert-file: null, peer-key-file: null}
  peer-cert-allowed-cn:
    with-host-name: {peer-cert-allowed-hostname: etcd.example.test}
  tls-max-version:
    below-the-minimum: {tls-min-version: TLS1.3, tls-max-version: TLS1.2}

excluded:
  It has nothing to do with TLS: [proxy, discovery]
  etcd 3.5 does not have it yet: [discovery-endpoints, discovery-cacert, discovery-cert, discovery-key]
  It is an option of auth-token, whose cases spoil it: [auth-token-public-key, auth-token-private-key]
