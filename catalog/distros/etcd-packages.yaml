# etcd as Linux distributions package it. Their units say where the variables are: /etc/default/etcd (Debian and
# Ubuntu), /etc/etcd/etcd.conf (Fedora and Red Hat) or /etc/sysconfig/etcd (SUSE). Alpine has /etc/etcd/conf.yml.
title: Red Hat's package of etcd
order: 70
markers: [etc/etcd/etcd.conf]

files:
  folders: {/etc/pki/etcd: 2}

tolerates:
  - finding: setting-conflict
    files: [etcd.conf]
    because: its unit for etcd 3.3 repeats variables as flags, which etcd refuses only from 3.4
