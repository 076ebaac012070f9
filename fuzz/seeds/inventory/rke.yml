nodes:
  - {address: 203.0.113.1, internal_address: 192.0.2.11, hostname_override: CP1, user: ops, role: [controlplane, etcd]}
  - {address: 192.0.2.31, internal_address: "", hostname_override: "", role: [etcd]}
  - {address: w1.example.test, internal_address: 192.0.2.21, role: [worker]}
services:
  etcd: {external_urls: [], ca_cert: ""}
  kubelet: {cluster_domain: corp.test}
authentication: {strategy: x509, sans: [api.example.test]}
