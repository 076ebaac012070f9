# A kubelet whose configuration was not found probably serves the pair in its certificate folder.
# Kubernetes: InitializeTLS in cmd/kubelet/app/server.go for kubelet.crt, and NewKubeletServerCertificateManager in
# pkg/kubelet/certificate/kubelet.go for kubelet-server-current.pem.
title: the kubelet
order: 20
partialCopies: true

layouts:
  - program: kubelet
    markers: [kubelet-server-current.pem]
    optional: [{tls-cert-file: kubelet-server-current.pem, tls-private-key-file: kubelet-server-current.pem}]
  - program: kubelet
    markers: [kubelet.crt]
    optional: [{tls-cert-file: kubelet.crt, tls-private-key-file: kubelet.key}]
