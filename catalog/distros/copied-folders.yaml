# Files whose names are so telling that a copy of their folder is known by them, whatever the copy is called.
title: copied folders

files:
  copiedFolders:
    - /var/lib/kubelet/pki
    - /var/lib/rancher/k3s/agent
    - /var/lib/rancher/k3s/server
    - /var/lib/rancher/k3s/server/tls
  landmarks:
    - /etc/hostname
    - /etc/os-release
    - /etc/passwd
    - /etc/kubernetes/admin.conf
    - /etc/kubernetes/controller-manager.conf
    - /etc/kubernetes/kubelet.conf
    - /etc/kubernetes/scheduler.conf
    - /etc/kubernetes/manifests/etcd.yaml
    - /etc/kubernetes/manifests/kube-apiserver.yaml
    - /etc/kubernetes/manifests/kube-controller-manager.yaml
    - /etc/kubernetes/manifests/kube-scheduler.yaml
    - /etc/kubernetes/pki/apiserver.crt
    - /etc/kubernetes/pki/apiserver-etcd-client.crt
    - /etc/kubernetes/pki/sa.pub
    - /etc/kubernetes/pki/etcd/healthcheck-client.crt
    - /etc/kubernetes/pki/etcd/peer.crt
    - /etc/kubernetes/ssl/kube-ca.pem
    - /etc/kubernetes/ssl/kubecfg-kube-node.yaml
    - /var/lib/kubelet/cpu_manager_state
    - /var/lib/kubelet/kubeadm-flags.env
    - /var/lib/kubelet/pki/kubelet.crt
    - /var/lib/kubelet/pki/kubelet-client-current.pem
    - /var/lib/kubelet/pki/kubelet-server-current.pem
    - /var/lib/rancher/k3s/agent/k3scontroller.kubeconfig
    - /var/lib/rancher/k3s/agent/serving-kubelet.crt
    - /var/lib/rancher/k3s/server/tls/serving-kube-apiserver.crt
    - /var/lib/rancher/rke2/agent/rke2controller.kubeconfig
    - /var/lib/rancher/rke2/agent/serving-kubelet.crt
    - /var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml
    - /var/lib/rancher/rke2/server/tls/serving-kube-apiserver.crt
    - /var/lib/k0s/pki/ccm.conf
    - /var/lib/k0s/pki/k0s-api.crt
    - /var/lib/k0s/worker-profile.yaml
    - /var/lib/minikube/certs/proxy-client-ca.crt
    - /var/snap/microk8s/current/args/kube-apiserver
    - /var/snap/microk8s/current/args/kubelet
    - /var/snap/microk8s/current/certs/csr.conf
    - /srv/kubernetes/kube-apiserver/server.crt
    - /srv/kubernetes/kubelet-server.crt
