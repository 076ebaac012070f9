# minikube: ClientCert in pkg/minikube/localpath/localpath.go. It reaches a profile's API server with the user's
# pair, which minikube's layout gives.
clients:
  - service: api
    pair: {certificate: client-certificate, key: client-key}
    ca: certificate-authority
