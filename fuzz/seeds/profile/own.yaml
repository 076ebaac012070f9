roles: worker
when: not calico
certificates: {name: a, path: a, ca: etcd, commonName: "${node}", usages: server, sans: node-ips}
files:
- {path: e, env: [{A: "${dir}", when: csr-signer}]}
- {path: t, text: "$${x}"}
