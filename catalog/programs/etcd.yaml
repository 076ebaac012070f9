# etcd: AddFlags for the flags and configYAML for the YAML file, both in server/embed/config.go.
binaries: [etcd, etcd2, etcd3, etcd-member]
role: etcd
essential: true
restart:
  order: 10
  controlPlane: true
  pace: one member at a time, waiting until each is healthy

files:
  folders: {/etc/etcd: 3}
  subfolder: etcd

variables: {prefix: ETCD_, conflictWithFlags: true}
envFile:
  variables: [ETCD_NAME, ETCD_LISTEN_, ETCD_DATA_DIR, ETCD_INITIAL_, ETCD_ADVERTISE_, ETCD_PEER_, ETCD_CLIENT_CERT_AUTH, ETCD_CONFIG_FILE]
  fallbackPath: etcd
  # A member's own file says where it listens. Without that, flags may say the rest.
  completeWith: ETCD_LISTEN_CLIENT_URLS
config:
  setting: config-file
  replacesFlags: true
  namedAfter: etcd
  markers: [client-transport-security, peer-transport-security, listen-client-urls]
  sections: {client-transport-security: "", peer-transport-security: peer-}

servers:
  - service: etcd
    pair: {certificate: cert-file, key: key-file}
    clientCA: trusted-ca-file
    clientAuth: client-cert-auth
    autoTLS: auto-tls
    crl: client-crl-file
    allowedHosts: client-cert-allowed-hostname
    listens: listen-client-urls
    alsoListens: listen-client-http-urls
    advertises: advertise-client-urls
    port: 2379
    cipherSuites: cipher-suites
    gatewayCertificate: client-cert-file
  - service: etcd-peer
    pair: {certificate: peer-cert-file, key: peer-key-file}
    clientCA: peer-trusted-ca-file
    clientAuth: peer-client-cert-auth
    autoTLS: peer-auto-tls
    crl: peer-crl-file
    allowedNames: peer-cert-allowed-cn
    allowedHosts: peer-cert-allowed-hostname
    listens: listen-peer-urls
    advertises: initial-advertise-peer-urls
    port: 2380

clients:
  - service: etcd-peer
    dials: initial-cluster
    pair: {certificate: peer-cert-file, key: peer-key-file}
    preferredPair: {certificate: peer-client-cert-file, key: peer-client-key-file}
    ca: peer-trusted-ca-file

# The gateway presents this pair to the server itself.
pairs:
  - {certificate: client-cert-file, key: client-key-file}

settings:
  name: {means: member-name, default: default}
  initial-cluster: {means: members}
  initial-cluster-token: {agree: value}
  listen-client-urls: {default: "http://localhost:2379"}
  listen-peer-urls: {default: "http://localhost:2380"}
  tls-min-version: {means: min-tls-version, oneOf: TLS1.2 TLS1.3}
  tls-max-version: {oneOf: TLS1.2 TLS1.3}
  cipher-suites:
    oneOf: >-
      TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 TLS_CHACHA20_POLY1305_SHA256
      TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256
      TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA
      TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305
      TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 TLS_ECDHE_ECDSA_WITH_RC4_128_SHA
      TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256
      TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
      TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 TLS_ECDHE_RSA_WITH_RC4_128_SHA
      TLS_RSA_WITH_3DES_EDE_CBC_SHA TLS_RSA_WITH_AES_128_CBC_SHA TLS_RSA_WITH_AES_128_CBC_SHA256
      TLS_RSA_WITH_AES_128_GCM_SHA256 TLS_RSA_WITH_AES_256_CBC_SHA TLS_RSA_WITH_AES_256_GCM_SHA384 TLS_RSA_WITH_RC4_128_SHA
  client-crl-file: {notInFile: true, mistakes: [crl-file]}
  peer-crl-file: {notInFile: true}
  peer-cert-allowed-cn: {key: peer-transport-security.allowed-cn}
  peer-cert-allowed-hostname: {key: peer-transport-security.allowed-hostname}
  client-cert-allowed-hostname: {key: client-transport-security.allowed-hostname}
  auth-token: {options: {pub-key: auth-token-public-key, priv-key: auth-token-private-key}}
  auth-token-public-key: {means: file}
  auth-token-private-key: {means: private-key}
  cert-file: {key: client-transport-security.cert-file, mistakes: [cert]}
  key-file: {key: client-transport-security.key-file, mistakes: [key]}
  trusted-ca-file: {key: client-transport-security.trusted-ca-file, obsolete: [ca-file], mistakes: [ca-cert-file, cacert, ca-cert, ca]}
  client-cert-auth: {switch: true, key: client-transport-security.client-cert-auth}
  auto-tls: {switch: true, key: client-transport-security.auto-tls}
  client-cert-file: {key: client-transport-security.client-cert-file}
  client-key-file: {key: client-transport-security.client-key-file}
  peer-cert-file: {key: peer-transport-security.cert-file}
  peer-key-file: {key: peer-transport-security.key-file}
  peer-trusted-ca-file: {key: peer-transport-security.trusted-ca-file, obsolete: [peer-ca-file], mistakes: [peer-ca-cert-file, peer-cacert]}
  peer-client-cert-auth: {switch: true, key: peer-transport-security.client-cert-auth, mistakes: [peer-cert-auth]}
  peer-auto-tls: {switch: true, key: peer-transport-security.auto-tls}
  peer-client-cert-file: {key: peer-transport-security.client-cert-file}
  peer-client-key-file: {key: peer-transport-security.client-key-file}
  # These are listed so that they are not taken for misspellings of the others.
  listen-metrics-urls: {}
  initial-cluster-state: {}

# `Validate` in server/embed/config.go, and `baseConfig` in client/pkg/transport/listener.go.
refuses:
  - {setting: cipher-suites, when: tls-min-version=TLS1.3, because: it exits, fatal: true}
  - {setting: tls-max-version, is: TLS1.2, when: tls-min-version=TLS1.3, because: it exits, fatal: true}
  - {setting: peer-cert-allowed-hostname, when: peer-cert-allowed-cn, because: it exits, fatal: true}
