# Kubernetes the Hard Way: ca.conf and units/ for the layout with openssl, and labs 7 and 8 of its release 1.18.6
# for the one with cfssl.
title: Kubernetes the Hard Way
order: 50
partialCopies: true
markers: [kube-api-server.crt, kubernetes/kubernetes.pem]

files:
  folders: {/var/lib/kubernetes: 2}
  serviceAccountKeys: [service-account.key, service-accounts.key, service-account-key.pem]

tolerates:
  - {finding: ca-shared, files: [ca.pem], because: the guide has one CA for everything}

layouts:
  - program: kube-apiserver
    markers: [kube-api-server.crt]
    optional:
      - {tls-cert-file: kube-api-server.crt, tls-private-key-file: kube-api-server.key}
      - {client-ca-file: ca.crt}
  # The API server's pair is also in /etc/etcd, without these.
  - program: kube-apiserver
    markers: [service-accounts.crt, service-accounts.key]
    optional:
      - {service-account-key-file: service-accounts.crt, service-account-signing-key-file: service-accounts.key}
  - program: kube-apiserver
    markers: [kubernetes/kubernetes.pem]
    optional:
      - {tls-cert-file: kubernetes.pem, tls-private-key-file: kubernetes-key.pem}
      - {client-ca-file: ca.pem}
      - {service-account-key-file: service-account.pem, service-account-signing-key-file: service-account-key.pem}
