# Follows a runbook of kpki: copies each node's files, verifies them there, and restarts in order.
#
#   kpki issue --output json > report.json
#   ansible-playbook -i hosts.ini deploy.yaml -e kpki_report="$PWD/report.json" -e kpki_store="$PWD/pki"
#
# Ansible's host names must be the inventory's node names, and kpki must be on each node's PATH.
- name: Follow kpki's runbook
  hosts: localhost
  gather_facts: false
  vars:
    kpki_program: kpki
    kpki_install_dir: /etc/kubernetes
    kpki_become: true
    # It must return only once the component is ready, as it does for a unit of Type=notify.
    kpki_restart: systemctl restart
    kpki_pause_for_manual_steps: true
  tasks:
    - name: Take each step in turn
      ansible.builtin.include_tasks: "{{ step.action }}.yaml"
      loop: "{{ (lookup('ansible.builtin.file', kpki_report) | from_json).runbook }}"
      loop_control:
        loop_var: step
        label: "{{ step.text }}"
