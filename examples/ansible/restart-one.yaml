- name: Restart {{ step.component }} on {{ node }}
  ansible.builtin.command: "{{ kpki_restart }} {{ step.component }}"
  delegate_to: "{{ node }}"
  become: "{{ kpki_become }}"
  changed_when: true
