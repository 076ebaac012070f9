description: The keys of etcd's and the front proxy's CAs, for a cluster that kubeadm goes on managing
roles: [control-plane]
when: kubeadm

# Without them `kubeadm init phase upload-certs` fails, and `kubeadm certs renew all` skips what they sign.
# The cluster CA's key comes with csrSigner.
files:
  - {path: pki/front-proxy-ca.key, signerKey: front-proxy}
  - {path: pki/etcd/ca.key, signerKey: etcd, when: not external-etcd}
