description: The administrators' and users' kubeconfigs, and the bindings that give them rights
roles: [control-plane]

certificates:
  - name: admin
    kubeconfig: admin.conf
    ca: cluster
    commonName: kubernetes-admin
    groups: ["kubeadm:cluster-admins"]
    usages: [client]
  - name: super-admin
    when: super-admin
    kubeconfig: super-admin.conf
    ca: cluster
    commonName: kubernetes-super-admin
    groups: ["system:masters"]
    usages: [client]
  - name: super-admin
    when: not super-admin
    user: super-admin
    kubeconfig: kubeconfig
    ca: cluster
    commonName: kubernetes-super-admin
    groups: ["system:masters"]
    usages: [client]
  - name: user
    user: "*"
    kubeconfig: kubeconfig
    ca: cluster
    commonName: ${user}
    usages: [client]

files:
  - path: rbac.yaml
    text:
      - text: |
          # Apply once, with the system:masters kubeconfig. Until then admin.conf has
          # no rights, and the API server cannot call kubelets.
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata:
            name: kubeadm:cluster-admins
          roleRef:
            apiGroup: rbac.authorization.k8s.io
            kind: ClusterRole
            name: cluster-admin
          subjects:
          - apiGroup: rbac.authorization.k8s.io
            kind: Group
            name: kubeadm:cluster-admins
      - when: csr-signer
        text: |
          ---
          # Lets a kubelet renew its own client certificate.
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata:
            name: kubeadm:node-autoapprove-certificate-rotation
          roleRef:
            apiGroup: rbac.authorization.k8s.io
            kind: ClusterRole
            name: system:certificates.k8s.io:certificatesigningrequests:selfnodeclient
          subjects:
          - apiGroup: rbac.authorization.k8s.io
            kind: Group
            name: system:nodes
