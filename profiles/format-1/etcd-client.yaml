description: A client certificate and env file for etcdctl on each etcd member
roles: [etcd]

certificates:
  - name: etcd-healthcheck-client
    path: pki/etcd/healthcheck-client
    ca: etcd
    commonName: kube-etcd-healthcheck-client
    usages: [client]

files:
  - {path: pki/etcd/ca.crt, trust: etcd}
  - path: etcdctl.env
    env:
      ETCDCTL_ENDPOINTS: ${etcd.endpoints}
      ETCDCTL_CACERT: ${dir}/pki/etcd/ca.crt
      ETCDCTL_CERT: ${dir}/pki/etcd/healthcheck-client.crt
      ETCDCTL_KEY: ${dir}/pki/etcd/healthcheck-client.key
