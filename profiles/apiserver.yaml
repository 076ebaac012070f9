description: The API server's serving and client certificates, the service-account key, and its flags
roles: [control-plane]

certificates:
  - name: apiserver
    path: pki/apiserver
    ca: cluster
    commonName: kube-apiserver
    usages: [server]
    sans: [node-name, node-hostnames, node-ips, vips, endpoint, service-ips, kubernetes-names, loopback, extra-sans]
  - name: apiserver-kubelet-client
    path: pki/apiserver-kubelet-client
    ca: cluster
    commonName: kube-apiserver-kubelet-client
    groups: ["kubeadm:cluster-admins"]
    usages: [client]
  - name: apiserver-etcd-client
    when: not external-etcd
    path: pki/apiserver-etcd-client
    ca: etcd
    commonName: kube-apiserver-etcd-client
    usages: [client]
  - name: front-proxy-client
    path: pki/front-proxy-client
    ca: front-proxy
    commonName: front-proxy-client
    usages: [client]

files:
  # It reloads this file as its client CA, but not as the kubelets' CA.
  - {path: pki/ca.crt, trust: cluster, restart: kube-apiserver}
  - {path: pki/front-proxy-ca.crt, trust: front-proxy}
  - {path: pki/etcd/ca.crt, trust: etcd, restart: kube-apiserver, when: not external-etcd}
  - {path: pki/sa.key, signerKey: service-account, restart: kube-apiserver}
  - {path: pki/sa.pub, publicKeys: service-account, restart: kube-apiserver}
  - path: kube-apiserver.flags
    restart: kube-apiserver
    flags:
      - advertise-address: ${node.ip}
        secure-port: ${api.port}
        service-cluster-ip-range: ${service.cidrs}
        tls-cert-file: ${dir}/pki/apiserver.crt
        tls-private-key-file: ${dir}/pki/apiserver.key
        client-ca-file: ${dir}/pki/ca.crt
        kubelet-certificate-authority: ${dir}/pki/ca.crt
        kubelet-client-certificate: ${dir}/pki/apiserver-kubelet-client.crt
        kubelet-client-key: ${dir}/pki/apiserver-kubelet-client.key
        requestheader-client-ca-file: ${dir}/pki/front-proxy-ca.crt
        requestheader-allowed-names: front-proxy-client
        requestheader-username-headers: X-Remote-User
        requestheader-group-headers: X-Remote-Group
        requestheader-extra-headers-prefix: X-Remote-Extra-
        proxy-client-cert-file: ${dir}/pki/front-proxy-client.crt
        proxy-client-key-file: ${dir}/pki/front-proxy-client.key
        service-account-issuer: https://kubernetes.default.svc.${dns.domain}
        service-account-key-file: ${dir}/pki/sa.pub
        service-account-signing-key-file: ${dir}/pki/sa.key
        # Without it a kubelet may label its Node as control-plane. Repeats add up.
        enable-admission-plugins: NodeRestriction
        etcd-servers: ${etcd.endpoints}
      - when: not external-etcd
        etcd-cafile: ${dir}/pki/etcd/ca.crt
        etcd-certfile: ${dir}/pki/apiserver-etcd-client.crt
        etcd-keyfile: ${dir}/pki/apiserver-etcd-client.key
      - when: external-etcd-ca
        etcd-cafile: ${etcd.external.ca}
      - when: external-etcd-cert
        etcd-certfile: ${etcd.external.cert}
        etcd-keyfile: ${etcd.external.key}
