# Sound values for the settings in catalog/programs/kube-apiserver.yaml. `Sound` in ../program.rs describes the keys.
base:
  advertise-address: 192.0.2.11
  service-cluster-ip-range: 10.96.0.0/12
  # These two only make it start sooner.
  watch-cache: "false"
  enable-priority-and-fairness: "false"
  authorization-mode: Node,RBAC
  enable-admission-plugins: NodeRestriction
  tls-cert-file: $K/pki/apiserver.crt
  tls-private-key-file: $K/pki/apiserver.key
  tls-sni-cert-key: $K/pki/sni.crt,$K/pki/sni.key:api.example.test
  client-ca-file: $K/pki/ca.crt
  etcd-servers: https://192.0.2.11:2379
  etcd-cafile: $K/pki/etcd/ca.crt
  etcd-certfile: $K/pki/apiserver-etcd-client.crt
  etcd-keyfile: $K/pki/apiserver-etcd-client.key
  kubelet-certificate-authority: $K/pki/ca.crt
  kubelet-client-certificate: $K/pki/apiserver-kubelet-client.crt
  kubelet-client-key: $K/pki/apiserver-kubelet-client.key
  kubelet-preferred-address-types: InternalIP
  proxy-client-cert-file: $K/pki/front-proxy-client.crt
  proxy-client-key-file: $K/pki/front-proxy-client.key
  requestheader-client-ca-file: $K/pki/front-proxy-ca.crt
  requestheader-allowed-names: front-proxy-client
  requestheader-username-headers: X-Remote-User
  requestheader-group-headers: X-Remote-Group
  service-account-issuer: https://kubernetes.default.svc.cluster.local
  service-account-key-file: $K/pki/sa.pub
  service-account-signing-key-file: $K/pki/sa.key

variants:
  ciphers:
    tls-cipher-suites: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    tls-min-version: VersionTLS12
  switches: {anonymous-auth: "true", enable-bootstrap-token-auth: "true"}
  audiences: {api-audiences: "https://kubernetes.default.svc.cluster.local"}
  events-apart: {etcd-servers-overrides: "/events#https://192.0.2.11:2379"}
  peer-proxy: {feature-gates: UnknownVersionInteroperabilityProxy=true, peer-ca-file: $K/pki/ca.crt}
  token-file: {token-auth-file: $K/tokens.csv}
  token-webhook: {authentication-token-webhook-config-file: $K/webhook.conf}
  oidc: {oidc-issuer-url: "https://127.0.0.1:9443", oidc-client-id: kubernetes, oidc-ca-file: $K/pki/webhook-ca.crt}
  authentication: {authentication-config: $K/authentication.yaml, jwt-issuer-ca: $K/pki/webhook-ca.crt}
  anonymous: {authentication-config: $K/authentication.yaml, anonymous-in-config: "true"}
  jwks: {service-account-jwks-uri: "https://api.example.test/keys"}
  abac: {authorization-mode: "Node,RBAC,ABAC", authorization-policy-file: $K/policy.jsonl}
  authorization-webhook: {authorization-mode: "Node,RBAC,Webhook", authorization-webhook-config-file: $K/webhook.conf}
  authorization: {authorization-mode: null, authorization-config: $K/authorization.yaml, authorizer-kubeconfig: $K/webhook.conf}
  admission-plugin: {admission-control-config-file: $K/admission.yaml, admission-plugin-config: $K/pod-security.yaml}
  admission-webhooks: {admission-control-config-file: $K/admission-webhooks.yaml, admission-webhook-credentials: $K/webhook.conf}
  audit: {audit-policy-file: $K/audit.yaml, audit-webhook-config-file: $K/webhook.conf}
  tracing: {tracing-config-file: $K/tracing.yaml}
  encryption: {encryption-provider-config: $K/encryption.yaml}
  egress:
    egress-selector-config-file: $K/egress.yaml
    egress-url: https://127.0.0.1:9443
    egress-ca-bundle: $K/pki/webhook-ca.crt
    egress-client-cert: $K/pki/webhook-client.crt
    egress-client-key: $K/pki/webhook-client.key

documents:
  $K/authentication.yaml:
    apiVersion: apiserver.config.k8s.io/v1
    kind: AuthenticationConfiguration
    jwt: [{issuer: {url: "https://127.0.0.1:9443", audiences: [kubernetes]}, claimMappings: {username: {claim: sub, prefix: "oidc:"}}}]
  $K/authorization.yaml:
    apiVersion: apiserver.config.k8s.io/v1
    kind: AuthorizationConfiguration
    authorizers:
      - type: Webhook
        name: webhook
        webhook:
          timeout: 1s
          failurePolicy: NoOpinion
          subjectAccessReviewVersion: v1
          matchConditionSubjectAccessReviewVersion: v1
          matchConditions: [{expression: "request.user == 'robot'"}]
          connectionInfo: {type: KubeConfigFile}
      - {type: Node, name: node}
      - {type: RBAC, name: rbac}
  $K/admission.yaml: {apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: PodSecurity}]}
  $K/pod-security.yaml: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration}
  $K/admission-webhooks.yaml:
    apiVersion: apiserver.config.k8s.io/v1
    kind: AdmissionConfiguration
    plugins: [{name: ValidatingAdmissionWebhook, configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration}}]
  $K/audit.yaml: {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}
  $K/tracing.yaml: {apiVersion: apiserver.config.k8s.io/v1, kind: TracingConfiguration}
  $K/encryption.yaml:
    {apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, resources: [{resources: [secrets], providers: [{identity: {}}]}]}
  $K/egress.yaml:
    apiVersion: apiserver.k8s.io/v1beta1
    kind: EgressSelectorConfiguration
    egressSelections: [{name: controlplane, connection: {proxyProtocol: HTTPConnect}}]

faults:
  service-account-key-file:
    removed-with-signer-and-issuer: {service-account-key-file: null, service-account-signing-key-file: null, service-account-issuer: null}
  service-account-signing-key-file:
    beside-an-endpoint: {service-account-signing-endpoint: /run/signer.sock}
  # The range counts only in a new cluster, which another prefix in etcd amounts to.
  service-cluster-ip-range:
    removed: {service-cluster-ip-range: null, etcd-prefix: /default-range}
    other-range: {service-cluster-ip-range: 10.100.0.0/16, etcd-prefix: /other-range}
  kubelet-preferred-address-types:
    unknown: {kubelet-preferred-address-types: Nonsense}
  tls-sni-cert-key:
    without-names: {tls-sni-cert-key: "$K/pki/sni.crt,$K/pki/sni.key"}
    without-key: {tls-sni-cert-key: "$K/pki/sni.crt:api.example.test"}
  authentication-config:
    beside-oidc: {oidc-issuer-url: "https://127.0.0.1:9443", oidc-client-id: kubernetes}
  anonymous-in-config:
    beside-the-flag: {anonymous-auth: "true"}
  authorization-config:
    beside-modes: {authorization-mode: "Node,RBAC"}
  authorization-webhook-config-file:
    without-its-mode: {authorization-mode: "Node,RBAC"}

excluded:
  It encrypts what is stored, and no connection: [aescbc-key, aesgcm-key, secretbox-key]
  It has nothing to do with TLS: [secure-port, enable-aggregator-routing, etcd-prefix, storage-backend, enable-admission-plugins, disable-admission-plugins, admission-control]
  It names a folder that the program fills itself: [cert-dir]
  Kubernetes 1.34 no longer has it: [insecure-port, basic-auth-file]
  It needs an external signer, and none is packaged: [service-account-signing-endpoint]
