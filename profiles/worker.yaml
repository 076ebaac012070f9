description: The kubelet's kubeconfig, serving certificate and flags, and kube-proxy's kubeconfig
roles: [worker, control-plane]

certificates:
  - name: kubelet
    kubeconfig: kubelet.conf
    server: local-balancer
    ca: cluster
    commonName: system:node:${node}
    groups: ["system:nodes"]
    usages: [client]
    restart: kubelet
  - name: kubelet-serving
    path: pki/kubelet
    ca: cluster
    commonName: system:node:${node}
    groups: ["system:nodes"]
    usages: [server]
    sans: [node-name, node-hostnames, node-ips]
    # It reloads the pair only for clients that send SNI, and the API server dials by address.
    restart: kubelet
  - name: kube-proxy
    kubeconfig: kube-proxy.conf
    server: local-balancer
    ca: cluster
    commonName: system:kube-proxy
    usages: [client]
    restart: kube-proxy

files:
  - {path: pki/ca.crt, trust: cluster}
  - path: kubelet.flags
    restart: kubelet
    flags:
      - kubeconfig: ${dir}/kubelet.conf
        hostname-override: ${node}
        tls-cert-file: ${dir}/pki/kubelet.crt
        tls-private-key-file: ${dir}/pki/kubelet.key
        client-ca-file: ${dir}/pki/ca.crt
        # Without a configuration file a kubelet lets anyone in, and its client CA protects nothing.
        anonymous-auth: "false"
        authorization-mode: Webhook
        # Without this it refuses every token, such as those of metrics-server and Prometheus.
        authentication-token-webhook: "true"
      - when: node-has-ip
        node-ip: ${node.ips}
