# The script through which Red Hat's package starts flannel. It takes the endpoints from a variable of its own,
# and passes its flags on.
binaries: [flanneld-start]
restart: {order: 80}

clients:
  - service: etcd
    dials: etcd-endpoints
    pair: {certificate: etcd-certfile, key: etcd-keyfile}
    ca: etcd-cafile

settings:
  etcd-endpoints: {variable: FLANNEL_ETCD_ENDPOINTS}
  etcd-cafile: {variable: FLANNELD_ETCD_CAFILE}
  etcd-certfile: {variable: FLANNELD_ETCD_CERTFILE}
  etcd-keyfile: {variable: FLANNELD_ETCD_KEYFILE}
