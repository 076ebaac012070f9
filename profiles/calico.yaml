description: Calico's etcd client certificate, its env file, and the etcd keys of its CNI config
roles: [worker, control-plane]
when: calico

certificates:
  - name: calico
    path: pki/calico/etcd-client
    ca: etcd
    commonName: calico
    usages: [client]
    restart: calico

files:
  - {path: pki/etcd/ca.crt, trust: etcd, restart: calico}
  - path: calico.env
    restart: calico
    env:
      ETCD_ENDPOINTS: ${etcd.endpoints}
      ETCD_CA_CERT_FILE: ${dir}/pki/etcd/ca.crt
      ETCD_CERT_FILE: ${dir}/pki/calico/etcd-client.crt
      ETCD_KEY_FILE: ${dir}/pki/calico/etcd-client.key
  - path: calico-cni.json
    text: |
      {
        "type": "calico",
        "etcd_endpoints": "${etcd.endpoints}",
        "etcd_ca_cert_file": "${dir}/pki/etcd/ca.crt",
        "etcd_cert_file": "${dir}/pki/calico/etcd-client.crt",
        "etcd_key_file": "${dir}/pki/calico/etcd-client.key"
      }
