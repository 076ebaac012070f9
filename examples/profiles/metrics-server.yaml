# kpki issue metrics-server --profiles examples/profiles
# kpki export cp1 --format secret --profile metrics-server | kubectl apply -f -
description: A serving certificate for metrics-server
roles: [control-plane]

certificates:
  - name: metrics-server
    path: pki/metrics-server
    ca: cluster
    commonName: metrics-server
    usages: [server]
    extraSANs: [metrics-server.kube-system.svc]
    validity: 90d

files:
  - {path: pki/ca.crt, trust: cluster}
