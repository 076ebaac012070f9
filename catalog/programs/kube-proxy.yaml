# Kubernetes: cmd/kube-proxy/app/options.go.
binaries: [kube-proxy]
restart: {order: 60}
identity: {commonName: "system:kube-proxy", onWorkers: true}
config: {setting: config, kind: KubeProxyConfiguration}

files:
  folders: {/var/lib/kube-proxy: 1}

settings:
  kubeconfig: {means: kubeconfig, key: clientConnection.kubeconfig, ignoredWithFile: true}
  master: {means: api-server}
