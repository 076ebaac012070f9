# minikube: pkg/minikube/bootstrapper/certs.go. On the node, kubeadm makes what minikube has not, so kubeadm's
# layouts apply to /var/lib/minikube/certs.
title: minikube
order: 45
partialCopies: true

files:
  folders: {/var/lib/minikube: 1, /var/lib/minikube/certs: 2}
  nodeMarkers: [proxy-client-ca.crt]
  # The SSH key of a machine.
  ignore: [id_rsa, id_rsa.pub]

layouts:
  # The default profile in ~/.minikube.
  - program: kube-apiserver
    markers: [profiles/minikube/apiserver.crt]
    optional:
      - {tls-cert-file: apiserver.crt, tls-private-key-file: apiserver.key}
      - {client-ca-file: ../../ca.crt}
      - {requestheader-client-ca-file: ../../proxy-client-ca.crt}
      - {proxy-client-cert-file: proxy-client.crt, proxy-client-key-file: proxy-client.key}
