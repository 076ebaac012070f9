description: The controller manager's kubeconfig and flags, and with csrSigner the cluster CA's key
roles: [control-plane]

certificates:
  - name: controller-manager
    kubeconfig: controller-manager.conf
    server: local
    ca: cluster
    commonName: system:kube-controller-manager
    usages: [client]
    restart: kube-controller-manager

files:
  - {path: pki/ca.crt, trust: cluster, restart: kube-controller-manager}
  - {path: pki/sa.key, signerKey: service-account, restart: kube-controller-manager}
  # It exits if its signer file holds two certificates, as ca.crt does during a rotation.
  - {path: pki/ca-signer.crt, signerCertificate: cluster, when: csr-signer}
  - {path: pki/ca.key, signerKey: cluster, when: csr-signer}
  - path: kube-controller-manager.flags
    restart: kube-controller-manager
    flags:
      - kubeconfig: ${dir}/controller-manager.conf
        authentication-kubeconfig: ${dir}/controller-manager.conf
        authorization-kubeconfig: ${dir}/controller-manager.conf
        client-ca-file: ${dir}/pki/ca.crt
        root-ca-file: ${dir}/pki/ca.crt
        service-account-private-key-file: ${dir}/pki/sa.key
        use-service-account-credentials: "true"
      - when: csr-signer
        cluster-signing-cert-file: ${dir}/pki/ca-signer.crt
        cluster-signing-key-file: ${dir}/pki/ca.key
