# Kubernetes: cmd/kube-controller-manager/app/options, and `Validate` in csrsigningcontroller.go there.
binaries: [kube-controller-manager, controller-manager]
flagStyle: pflag
role: control-plane
restart:
  order: 30
  controlPlane: true
  health: {url: "https://127.0.0.1:10257/healthz", address: bind-address, port: secure-port}
identity: {commonName: "system:kube-controller-manager", dialsOwnNode: true}

pairs:
  - {certificate: tls-cert-file, key: tls-private-key-file}
certificateFolder: {setting: cert-dir, generated: kube-controller-manager}

csrSigners:
  - {certificate: cluster-signing-cert-file, key: cluster-signing-key-file, signsFor: api-client}
  - {certificate: cluster-signing-kubelet-client-cert-file, key: cluster-signing-kubelet-client-key-file, signsFor: api-client}
  - {certificate: cluster-signing-kubelet-serving-cert-file, key: cluster-signing-kubelet-serving-key-file, signsFor: kubelet-server}
  - {certificate: cluster-signing-kube-apiserver-client-cert-file, key: cluster-signing-kube-apiserver-client-key-file, signsFor: api-client}
  - {certificate: cluster-signing-legacy-unknown-cert-file, key: cluster-signing-legacy-unknown-key-file}

settings:
  kubeconfig: {means: kubeconfig}
  authentication-kubeconfig: {means: kubeconfig}
  authorization-kubeconfig: {means: kubeconfig}
  master: {means: api-server}
  client-ca-file: {means: certificates}
  requestheader-client-ca-file: {means: certificates}
  tls-sni-cert-key: {means: sni-pairs, repeats: true}
  tls-min-version: {means: min-tls-version, valuesOf: kube-apiserver}
  tls-cipher-suites: {means: cipher-suites, repeats: true, valuesOf: kube-apiserver}
  service-account-private-key-file: {means: token-signing-key}
  root-ca-file: {means: pod-ca}

expects:
  - {setting: kubeconfig, unless: master, otherwise: it has no API server to dial, fatal: true}
  - setting: cluster-signing-cert-file
    when: kubelet:rotate-certificates=true
    unless: &other-signers
      - cluster-signing-key-file
      - cluster-signing-kubelet-client-cert-file
      - cluster-signing-kubelet-serving-cert-file
      - cluster-signing-kube-apiserver-client-cert-file
      - cluster-signing-legacy-unknown-cert-file
    otherwise: only kpki approve can sign the requests of kubelets that renew their certificates
    fix: &signer >-
      Set --cluster-signing-cert-file and --cluster-signing-key-file to the cluster CA and its key.
      To keep that key off the nodes instead, leave them unset, and run kpki approve --watch beside the cluster's store.
  - setting: cluster-signing-cert-file
    when: kubelet:bootstrap-kubeconfig
    unless: *other-signers
    otherwise: only kpki approve can sign the requests of kubelets that join
    fix: *signer
  - setting: cluster-signing-cert-file
    when: kubelet:rotate-server-certificates=true
    unless: *other-signers
    otherwise: only kpki approve can sign the requests of kubelets for serving certificates
    fix: *signer
  # Beside another signer's own flags, only this one can be added.
  - setting: cluster-signing-kubelet-client-cert-file
    when: ["kubelet:rotate-certificates=true", cluster-signing-kubelet-serving-cert-file]
    unless: cluster-signing-cert-file
    otherwise: only kpki approve can sign the requests of kubelets that renew their certificates
    fix: &client-signer >-
      Set --cluster-signing-kubelet-client-cert-file and --cluster-signing-kubelet-client-key-file to the cluster CA and its key.
      To keep that key off the nodes instead, leave them unset, and run kpki approve --watch beside the cluster's store.
  - setting: cluster-signing-kubelet-client-cert-file
    when: ["kubelet:rotate-certificates=true", cluster-signing-kube-apiserver-client-cert-file]
    unless: cluster-signing-cert-file
    otherwise: only kpki approve can sign the requests of kubelets that renew their certificates
    fix: *client-signer
  - setting: cluster-signing-kubelet-client-cert-file
    when: ["kubelet:rotate-certificates=true", cluster-signing-legacy-unknown-cert-file]
    unless: cluster-signing-cert-file
    otherwise: only kpki approve can sign the requests of kubelets that renew their certificates
    fix: *client-signer
  - setting: service-account-private-key-file
    when: kube-apiserver:service-account-key-file
    otherwise: it fills no Secret with a service-account token

refuses:
  - {setting: cluster-signing-kubelet-client-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-kubelet-serving-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-kube-apiserver-client-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}
  - {setting: cluster-signing-legacy-unknown-cert-file, when: cluster-signing-cert-file, because: it exits, fatal: true,
     fix: Use either --cluster-signing-cert-file and its key or the flags for each signer.}

# With these, the file lists every setting of Kubernetes 1.17 to 1.34, hidden flags included.
unrelated:
  flags: >-
    allocate-node-cidrs allow-metric-labels allow-metric-labels-manifest allow-untagged-cloud
    attach-detach-reconcile-sync-period authentication-skip-lookup authentication-token-webhook-cache-ttl
    authentication-tolerate-lookup-failure authorization-always-allow-paths authorization-webhook-cache-authorized-ttl
    authorization-webhook-cache-unauthorized-ttl bind-address cidr-allocator-type cloud-config cloud-provider
    cluster-cidr cluster-name cluster-signing-duration concurrent-cron-job-syncs concurrent-daemonset-syncs
    concurrent-deployment-syncs concurrent-device-taint-eviction-syncs concurrent-endpoint-syncs
    concurrent-ephemeralvolume-syncs concurrent-gc-syncs concurrent-horizontal-pod-autoscaler-syncs concurrent-job-syncs
    concurrent-namespace-syncs concurrent-rc-syncs concurrent-replicaset-syncs concurrent-resource-quota-syncs
    concurrent-resourceclaim-syncs concurrent-service-endpoint-syncs concurrent-service-syncs
    concurrent-serviceaccount-token-syncs concurrent-statefulset-syncs concurrent-ttl-after-finished-syncs
    concurrent-validating-admission-policy-status-syncs configure-cloud-routes contention-profiling
    controller-start-interval controllers disable-attach-detach-reconcile-sync disable-force-detach-on-timeout
    disable-http2-serving disabled-metrics emulated-version enable-dynamic-provisioning enable-garbage-collector
    enable-hostpath-provisioner enable-leader-migration endpoint-updates-batch-period endpointslice-updates-batch-period
    external-cloud-volume-plugin feature-gates flex-volume-plugin-dir help
    horizontal-pod-autoscaler-cpu-initialization-period horizontal-pod-autoscaler-downscale-stabilization
    horizontal-pod-autoscaler-initial-readiness-delay horizontal-pod-autoscaler-sync-period
    horizontal-pod-autoscaler-tolerance http2-max-streams-per-connection kube-api-burst kube-api-content-type
    kube-api-qps large-cluster-size-threshold leader-elect leader-elect-lease-duration leader-elect-renew-deadline
    leader-elect-resource-lock leader-elect-resource-name leader-elect-resource-namespace leader-elect-retry-period
    leader-migration-config legacy-service-account-token-clean-up-period log-flush-frequency log-json-info-buffer-size
    log-json-split-stream log-text-info-buffer-size log-text-split-stream logging-format max-endpoints-per-slice
    min-compatibility-version min-resync-period mirroring-concurrent-service-endpoint-syncs
    mirroring-endpointslice-updates-batch-period mirroring-max-endpoints-per-subset namespace-sync-period
    node-cidr-mask-size node-cidr-mask-size-ipv4 node-cidr-mask-size-ipv6 node-eviction-rate node-monitor-grace-period
    node-monitor-period node-startup-grace-period node-sync-period permit-address-sharing permit-port-sharing profiling
    pv-recycler-increment-timeout-nfs pv-recycler-minimum-timeout-hostpath pv-recycler-minimum-timeout-nfs
    pv-recycler-pod-template-filepath-hostpath pv-recycler-pod-template-filepath-nfs
    pv-recycler-timeout-increment-hostpath pvclaimbinder-sync-period requestheader-allowed-names
    requestheader-extra-headers-prefix requestheader-group-headers requestheader-uid-headers
    requestheader-username-headers resource-quota-sync-period route-reconciliation-period secondary-node-eviction-rate
    secure-port service-cluster-ip-range show-hidden-metrics-for-version terminated-pod-gc-threshold
    tls-curve-preferences unhealthy-zone-threshold use-service-account-credentials v version vmodule

# A flag under 1.17, 1.20 or 1.29 may have gone earlier: that is the first release that was seen to refuse it.
removed:
  "1.22": horizontal-pod-autoscaler-use-rest-clients
  "1.24": address deployment-controller-sync-period experimental-logging-sanitization port
  "1.25": deleting-pods-burst deleting-pods-qps experimental-cluster-signing-duration register-retry-count
  "1.26": >-
    add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
    skip-headers skip-log-headers stderrthreshold
  "1.27": enable-taint-manager pod-eviction-timeout
  "1.31": >-
    cloud-provider-gce-lb-src-cidrs horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay
    volume-host-allow-local-loopback volume-host-cidr-denylist
