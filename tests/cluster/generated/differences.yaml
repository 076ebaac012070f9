# Where `verify` differs from the real programs on purpose. docs/coverage.md gives the same table.
# stricter: it gives an error, and the program works. milder: it gives no error, and the program fails.
# Every case that a pattern names must differ in that way.

- verify: stricter
  because: An expired or unfit certificate is an error even where the peer that would refuse it is not part of the test.
  cases:
    - kube-apiserver/flag/{authentication-token-webhook-config-file,authorization-webhook-config-file,authorizer-kubeconfig,audit-webhook-config-file}/expired
    - kube-apiserver/flag/{oidc-ca-file,jwt-issuer-ca,peer-ca-file,egress-ca-bundle,egress-client-cert}/expired
    - kube-apiserver/flag/egress-client-cert/other-role
    - kube-controller-manager/flag/{tls-cert-file,tls-sni-cert-key,client-ca-file,requestheader-client-ca-file}/expired
    - kube-controller-manager/flag/cluster-signing-legacy-unknown-cert-file/{expired,leaf}

- verify: stricter
  because: An empty file is never what was meant, although the program starts and does without it.
  cases:
    - kube-apiserver/flag/{oidc-ca-file,peer-ca-file,admission-plugin-config,admission-webhook-credentials,tracing-config-file}/empty
    - etcd/flag/auth-token/{empty,key-empty}

- verify: stricter
  because: A variable that etcd does not read is an error, even where another setting happens to cover for it.
  cases:
    - etcd/variable/peer-client-cert-auth/named-peer-cert-auth

- verify: milder
  because: These are a kubelet's own defaults, which installers leave in place behind a firewall. They give a warning.
  cases:
    - kubelet/flag/anonymous-auth/removed-with-mode
    - kubelet/flag/read-only-port/removed
    - kubelet/*/read-only-port/open

- verify: milder
  because: A cluster can do without aggregated APIs, a CSR signer and token Secrets. These give a warning.
  cases:
    - kube-apiserver/flag/{requestheader-client-ca-file,requestheader-username-headers}/removed
    - kube-apiserver/flag/proxy-client-cert-file/removed-with-key
    - kube-controller-manager/flag/cluster-signing-{cert,kubelet-client-cert}-file/removed-with-key
    - kube-controller-manager/flag/service-account-private-key-file/removed

- verify: milder
  because: etcd reads these only when a member is new, and no file shows whether it is.
  cases:
    - etcd/*/{initial-cluster,initial-cluster-token,initial-advertise-peer-urls}/removed

- verify: milder
  because: No file shows who answers at an address that belongs to no node.
  cases:
    - kube-apiserver/flag/etcd-servers{,-overrides}/other-address

- verify: milder
  because: Who may do what depends on bindings and webhooks, which are not in a node's files.
  cases:
    - kube-apiserver/flag/authorization-mode/is-{AlwaysDeny,Node,RBAC}

- verify: milder
  because: Of a file that holds no TLS material, only that it is there and what it names is checked.
  cases:
    - kube-apiserver/flag/{token-auth-file,authorization-policy-file}/{garbage,wrong-kind}
    - kube-apiserver/flag/{admission-webhook-credentials,authorizer-kubeconfig}/removed

- verify: milder
  because: An etcd with no settings at all is a sound one on localhost, and nothing shows that more was meant.
  cases:
    - etcd/file/config-file/removed

- verify: milder
  because: A port number or an address type is no TLS value, and its spelling is not checked.
  cases:
    - kubelet/*/read-only-port/unknown
    - kube-apiserver/flag/kubelet-preferred-address-types/unknown
