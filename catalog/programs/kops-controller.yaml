# kOps: cmd/kops-controller/pkg/server. It issues the certificates of new nodes. It runs as a DaemonSet, so only
# its files are on the node, and kOps's layout gives these settings.
pairs:
  - {certificate: server-certificate, key: server-key}

csrSigners:
  - {certificate: signing-certificate, key: signing-key, signsFor: api-client}
