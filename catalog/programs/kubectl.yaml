# People run it, so no unit is read as its configuration. A distribution says which kubeconfigs are for it.
files:
  folders: {/root/.kube/config: 1, /home/*/.kube/config: 1}
