description: The scheduler's kubeconfig and flags
roles: [control-plane]

certificates:
  - name: scheduler
    kubeconfig: scheduler.conf
    server: local
    ca: cluster
    commonName: system:kube-scheduler
    usages: [client]
    restart: kube-scheduler

files:
  - {path: pki/ca.crt, trust: cluster}
  - path: kube-scheduler.flags
    restart: kube-scheduler
    flags:
      kubeconfig: ${dir}/scheduler.conf
      authentication-kubeconfig: ${dir}/scheduler.conf
      authorization-kubeconfig: ${dir}/scheduler.conf
      client-ca-file: ${dir}/pki/ca.crt
