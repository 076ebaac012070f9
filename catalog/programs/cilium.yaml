# Cilium: newConfig in pkg/kvstore/etcd.go, which reads the file of etcd's client/v3/yaml and also takes `ca-file`.
binaries: [cilium-agent, cilium-operator]
restart: {order: 70}

files:
  folders: {/etc/cilium: 2, /var/lib/etcd-config: 1, /var/lib/etcd-secrets: 1}
  subfolder: cilium

config:
  setting: kvstore-opt
  prefix: etcd.config=
  allMarkers: [endpoints, cert-file]
  flagsAsKeys: true

clients:
  - service: etcd
    dials: endpoints
    pair: {certificate: cert-file, key: key-file}
    ca: trusted-ca-file

settings:
  kvstore-opt: {repeats: true}
  trusted-ca-file: {flags: [ca-file]}
  k8s-kubeconfig-path: {means: kubeconfig}
