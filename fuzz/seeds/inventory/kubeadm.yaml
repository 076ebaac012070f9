apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.11, bindPort: 1}
nodeRegistration: {name: a, kubeletExtraArgs: [{name: node-ip, value: "::2"}]}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
controlPlaneEndpoint: "[2001:db8::5]:443"
networking: {serviceSubnet: 10.96.0.0/12}
etcd: {external: {endpoints: [a.test], caFile: /a, certFile: /b, keyFile: /c}}
