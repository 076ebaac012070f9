# MicroK8s: microk8s-resources/certs/csr.conf.template, from which produce_certs in
# microk8s-resources/actions/common/utils.sh issues server.crt.
installer: true
config: {default: /var/snap/microk8s/current/certs/csr.conf.template, format: openssl}

settings:
  dns-names: {key: "DNS.*", means: api-names, repeats: true}
  addresses: {key: "IP.*", means: api-names, repeats: true}
