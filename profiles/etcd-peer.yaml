description: An etcd member's server and peer certificates, and the env file that it starts from
roles: [etcd]

certificates:
  # Both need the client usage: the HTTP gateway dials the server, and peers dial each other.
  - name: etcd-server
    path: pki/etcd/server
    ca: etcd
    commonName: ${node}
    usages: [server, client]
    sans: &member [node-name, node-hostnames, node-ips, loopback, etcd-extra-sans]
    owner: etcd
  - name: etcd-peer
    path: pki/etcd/peer
    ca: etcd
    commonName: ${node}
    usages: [server, client]
    sans: *member
    owner: etcd

files:
  - {path: pki/etcd/ca.crt, trust: etcd, restart: etcd}
  # etcd reads the list for each new connection; the restart ends those that are open.
  - {path: pki/etcd/ca.crl, crl: etcd, restart: etcd, when: etcd-crl}
  - path: etcd.env
    restart: etcd
    firstStartOnly: [ETCD_INITIAL_CLUSTER, ETCD_INITIAL_CLUSTER_STATE]
    env:
      - ETCD_NAME: ${node}
        ETCD_LISTEN_CLIENT_URLS: ${etcd.listen-client-urls}
        ETCD_ADVERTISE_CLIENT_URLS: ${etcd.client-url}
        ETCD_LISTEN_PEER_URLS: ${etcd.peer-url}
        ETCD_INITIAL_ADVERTISE_PEER_URLS: ${etcd.peer-url}
        ETCD_INITIAL_CLUSTER: ${etcd.initial-cluster}
        ETCD_INITIAL_CLUSTER_STATE: ${etcd.state}
        ETCD_CERT_FILE: ${dir}/pki/etcd/server.crt
        ETCD_KEY_FILE: ${dir}/pki/etcd/server.key
        ETCD_TRUSTED_CA_FILE: ${dir}/pki/etcd/ca.crt
        ETCD_CLIENT_CERT_AUTH: "true"
        ETCD_PEER_CERT_FILE: ${dir}/pki/etcd/peer.crt
        ETCD_PEER_KEY_FILE: ${dir}/pki/etcd/peer.key
        ETCD_PEER_TRUSTED_CA_FILE: ${dir}/pki/etcd/ca.crt
        ETCD_PEER_CLIENT_CERT_AUTH: "true"
      - when: etcd-crl
        ETCD_CLIENT_CRL_FILE: ${dir}/pki/etcd/ca.crl
        ETCD_PEER_CRL_FILE: ${dir}/pki/etcd/ca.crl
