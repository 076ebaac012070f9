description: flannel's etcd client certificate and env file
roles: [worker, control-plane]
when: flannel

certificates:
  - name: flannel
    path: pki/flannel/etcd-client
    ca: etcd
    commonName: flannel
    usages: [client]
    restart: flannel

files:
  - {path: pki/etcd/ca.crt, trust: etcd, restart: flannel}
  - path: flannel.env
    restart: flannel
    env:
      FLANNELD_ETCD_ENDPOINTS: ${etcd.endpoints}
      FLANNELD_ETCD_CAFILE: ${dir}/pki/etcd/ca.crt
      FLANNELD_ETCD_CERTFILE: ${dir}/pki/flannel/etcd-client.crt
      FLANNELD_ETCD_KEYFILE: ${dir}/pki/flannel/etcd-client.key
