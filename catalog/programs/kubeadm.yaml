# Kubernetes: cmd/kubeadm/app/apis/kubeadm/v1beta4/types.go and defaults.go, and GetAPIServerAltNames and
# getAltNames in cmd/kubeadm/app/util/pkiutil/pki_helpers.go. One file is often copied to every node, so the
# address and name of a single node are not taken from it.
installer: true
config: {kind: ClusterConfiguration, otherKinds: [InitConfiguration, JoinConfiguration]}

files:
  folders:
    /etc/kubeadm: 1
    /root/kubeadm*: 1
    /home/*/kubeadm*: 1
    # Cluster API and kind put it here.
    /run/kubeadm: 1
    /kind/kubeadm.conf: 1

clients:
  - {service: api, dials: discovery-endpoint, optional: true}

settings:
  kind: {key: kind, repeats: true}
  control-plane-endpoint: {key: controlPlaneEndpoint, means: api-names}
  apiserver-cert-extra-sans: {key: apiServer.certSANs, means: api-names}
  # A JoinConfiguration alone does not say what the cluster has.
  service-cidr: {key: networking.serviceSubnet, means: service-cidrs, default: 10.96.0.0/12, when: kind=ClusterConfiguration}
  service-dns-domain: {key: networking.dnsDomain, means: cluster-domain, default: cluster.local, when: kind=ClusterConfiguration}
  etcd-server-sans: {key: etcd.local.serverCertSANs, means: etcd-names}
  etcd-peer-sans: {key: etcd.local.peerCertSANs, means: etcd-peer-names}
  etcd-endpoints: {key: etcd.external.endpoints, becomes: ["kube-apiserver:etcd-servers"]}
  etcd-ca: {key: etcd.external.caFile, becomes: ["kube-apiserver:etcd-cafile"]}
  etcd-certificate: {key: etcd.external.certFile, becomes: ["kube-apiserver:etcd-certfile"]}
  etcd-key: {key: etcd.external.keyFile, becomes: ["kube-apiserver:etcd-keyfile"]}
  discovery-endpoint: {key: discovery.bootstrapToken.apiServerEndpoint}
  discovery-token-ca-cert-hash: {key: discovery.bootstrapToken.caCertHashes, means: ca-hashes}
