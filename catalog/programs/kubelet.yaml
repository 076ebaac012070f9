# Kubernetes: cmd/kubelet/app/options/options.go, and pkg/kubelet/apis/config/types.go.
binaries: [kubelet]
role: worker
essential: true
restart: {order: 50}
identity: {commonName: "system:node:{node}", group: "system:nodes", userEntry: kubelet, onWorkers: true}
# Relative paths: resolveRelativePaths in pkg/kubelet/kubeletconfig/configfiles/configfiles.go.
config:
  setting: config
  kind: KubeletConfiguration
  pathsFromFile: true
  namedAfter: kubelet
  dropIns: {setting: config-dir, extensions: [conf]}
flagFiles: [kubeadm-flags.env]

files:
  folders: {/var/lib/kubelet: 1, /var/lib/kubelet/pki: 1}
  copiedFolders: [/var/lib/kubelet]
  hints: [kube]
  # The dated files are certificates that the kubelet has since replaced.
  ignore: [kubelet-client-2*, kubelet-server-2*]
  volumes: {folders: [pods, plugins], below: kubelet, beside: [config.yaml, kubeadm-flags.env]}
  # client-go names the CA of a self-signed pair HOST-ca@TIME (util/cert/cert.go).
  selfSignedCAs: ["-ca@"]

servers:
  - service: kubelet
    pair: {certificate: tls-cert-file, key: tls-private-key-file}
    clientCA: client-ca-file
    advertises: node-ip
    cipherSuites: tls-cipher-suites

# `InitializeTLS` in cmd/kubelet/app/server.go, and pkg/kubelet/certificate/kubelet.go.
certificateFolder:
  setting: cert-dir
  generated: kubelet
  rotatedServer: {file: kubelet-server-current.pem, when: rotate-server-certificates}
  rotatedClient: {file: kubelet-client-current.pem, when: rotate-certificates}

# The flags keep their old defaults: `applyLegacyDefaults` in cmd/kubelet/app/options/options.go.
settings:
  kubeconfig: {means: kubeconfig}
  bootstrap-kubeconfig: {means: bootstrap-kubeconfig}
  api-servers: {means: api-server, flags: [master]}
  hostname-override: {means: node-name}
  cluster-domain: {means: cluster-domain, key: clusterDomain}
  pod-manifest-path: {means: manifest-folder, key: staticPodPath}
  cert-dir: {default: /var/lib/kubelet/pki}
  rotate-certificates: {switch: true, key: rotateCertificates}
  rotate-server-certificates: {switch: true, key: serverTLSBootstrap}
  tls-cert-file: {key: tlsCertFile}
  tls-private-key-file: {key: tlsPrivateKeyFile}
  client-ca-file: {key: authentication.x509.clientCAFile}
  tls-cipher-suites: {key: tlsCipherSuites, repeats: true, valuesOf: kube-apiserver}
  tls-min-version: {means: min-tls-version, key: tlsMinVersion, valuesOf: kube-apiserver}
  anonymous-auth: {switch: true, key: authentication.anonymous.enabled, default: "true", fileDefault: "false"}
  authentication-token-webhook: {switch: true, key: authentication.webhook.enabled, default: "false", fileDefault: "true"}
  authorization-mode: {key: authorization.mode, oneOf: AlwaysAllow Webhook, default: AlwaysAllow, fileDefault: Webhook}
  read-only-port: {key: readOnlyPort}

expects:
  - {setting: kubeconfig, unless: api-servers, otherwise: it runs standalone and never registers}
  - setting: client-ca-file
    when: [anonymous-auth=false, "kube-apiserver:kubelet-client-certificate"]
    otherwise: it refuses the API server, and kubectl logs and exec fail
    fatal: true
  - {setting: client-ca-file, when: tls-cert-file, otherwise: it cannot authenticate the API server}
  - setting: tls-cert-file
    when: kube-apiserver:kubelet-certificate-authority
    unless: [tls-private-key-file, rotate-server-certificates=true]
    otherwise: it serves a self-signed certificate, which the API server refuses
    fatal: true

refuses:
  - setting: anonymous-auth
    is: "true"
    when: authorization-mode=AlwaysAllow
    because: anyone who reaches its port can run commands in its pods
    opens: true
    fix: Turn anonymous authentication off, and set the authorization mode to Webhook.
    fatal: true
  - setting: authentication-token-webhook
    is: "false"
    when: [anonymous-auth=false, authorization-mode=Webhook]
    because: it refuses every token, such as those of metrics-server and Prometheus
    fix: Turn webhook authentication on.
  - setting: read-only-port
    unless: read-only-port=0
    because: it shows every pod on the node over plain http, with no authentication
    opens: true
    fix: Set it to 0.
