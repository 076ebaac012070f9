all:
  vars: {kube_vip_address: 192.0.2.5, ipv6_stack: true}
  children:
    kube_control_plane: &m
      hosts: {cp1: {ip: 192.0.2.11}}
    etcd: {<<: *m}
