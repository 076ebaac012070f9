apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
spec:
  hosts:
    - {role: controller, hostname: CP1, privateAddress: 192.0.2.11, ssh: {address: 203.0.113.1}}
    - role: controller
      installFlags: [--enable-worker, '--kubelet-extra-args="--v=2 --hostname-override=cp2"']
      openSSH: {address: 192.0.2.12}
    - {role: worker, ssh: {address: 192.0.2.21}}
    - {role: worker, reset: true, ssh: {address: 192.0.2.22}}
  k0s:
    config:
      spec:
        api: {externalAddress: api.example.test, port: 8443, sans: [extra.example.test]}
        network:
          dualStack: {enabled: true, IPv6serviceCIDR: "fd00:10::/112"}
          nodeLocalLoadBalancing: {enabled: true}
          controlPlaneLoadBalancing:
            enabled: true
            keepalived: {vrrpInstances: [{virtualIPs: [192.0.2.5/24], authPass: secret}]}
