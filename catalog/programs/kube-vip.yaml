# kube-vip: cmd/kube-vip.go for the flags, pkg/kubevip/config_envvar.go for the variables, and New in
# pkg/manager/manager.go for the kubeconfig.
binaries: [kube-vip]
restart: {order: 45}

clients:
  - service: etcd
    dials: etcdEndpoints
    pair: {certificate: etcdCert, key: etcdKey}
    ca: etcdCACert

settings:
  controlplane: {variable: cp_enable, switch: true}
  # Without cp_enable it announces only Services.
  address: {variable: address, means: api-names, when: controlplane=true}
  vip: {variable: vip_address, means: api-names, when: controlplane=true, unless: address}
  leaderElectionType: {}
  k8sConfigPath:
    variable: k8s_config_file
    means: kubeconfig
    default: /etc/kubernetes/admin.conf
    unless: leaderElectionType=etcd
  controlPlaneHealthCheckCAPath: {variable: control_plane_health_check_ca_path, means: certificates}
