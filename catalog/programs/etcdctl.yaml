# etcd: etcdctl/ctlv3/ctl.go. Each global flag has a variable with the prefix ETCDCTL_.
binaries: [etcdctl]
variables: {containing: ETCDCTL, conflictWithFlags: true}
envFile:
  variables: [ETCDCTL_]
  # Kubespray keeps these variables in the env file of etcd's unit.
  inOtherUnits: true

clients:
  - service: etcd
    dials: endpoints
    pair: {certificate: cert, key: key}
    ca: cacert

settings:
  endpoints: {variable: ETCDCTL_ENDPOINTS}
  # The other flags are those of its version 2 commands.
  cacert: {variable: ETCDCTL_CACERT, flags: [ca-file]}
  cert: {variable: ETCDCTL_CERT, flags: [cert-file]}
  key: {variable: ETCDCTL_KEY, flags: [key-file]}
