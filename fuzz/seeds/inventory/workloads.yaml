ssh: {user: ops, port: 22, sudo: true}
nodes: [{name: a, roles: [control-plane, etcd], ips: [192.0.2.1], ssh: "root@[2001:db8::1]:2"}]
workloads: [{name: h, namespace: ops, services: [h], extraSANs: [a.test], usages: [server, client], validity: 90d}]
