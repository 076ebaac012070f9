# Kubespray runs kubeadm for the control plane, so kubeadm's layouts apply too. etcd's files come from roles/etcd.
title: Kubespray
order: 30
partialCopies: true
units: [k8s-certs-renew]
# The local balancers, which pass TLS through.
programs: [nginx-proxy, haproxy]

files:
  folders: {/etc/ssl/etcd: 3}
  copiedFolders: [/etc/kubernetes/ssl]
  nodeMarkers: [ssl]
  serviceAccountKeys: [sa-key.pem]

layouts:
  - program: etcd
    markers: ["member-{node}.pem"]
    optional:
      - {cert-file: "member-{node}.pem", key-file: "member-{node}-key.pem", trusted-ca-file: ca.pem}
      - {peer-cert-file: "member-{node}.pem", peer-key-file: "member-{node}-key.pem", peer-trusted-ca-file: ca.pem}
  # etcdctl stands in for the node's clients of etcd. Its own pair, admin-{node}.pem, is named in etcd.env.
  - program: etcdctl
    markers: ["node-{node}.pem"]
    optional:
      - {cert: "node-{node}.pem", key: "node-{node}-key.pem", cacert: ca.pem}
  # The files are named after the inventory's hosts, which may not be the nodes' own names.
  - program: etcdctl
    markers: [ssl/etcd/ssl/ca.pem]
    optional: [{cacert: ca.pem}]
  # These run as DaemonSets, with hard links to the node's pair (tasks/install.yml of their roles in network_plugin).
  - program: calico
    markers: [calico/certs/ca_cert.crt]
    optional:
      - {etcd-cert-file: cert.crt, etcd-key-file: key.pem, etcd-ca-cert-file: ca_cert.crt}
  - program: cilium
    markers: [cilium/certs/ca_cert.crt]
    optional:
      - {cert-file: cert.crt, key-file: key.pem, trusted-ca-file: ca_cert.crt}
