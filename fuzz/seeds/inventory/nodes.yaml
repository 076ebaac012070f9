cluster: {name: a, endpoint: "https://a.test:1/", vips: 192.0.2.5, validity: 1y, installDir: /k, etcdClients: calico}
etcd: {owner: etcd}
nodes: [{name: a, roles: [master, etcd], ips: 192.0.2.1, hostnames: "*.a.test", keys: external}]
users: {name: u, groups: [g], validity: 1h}
