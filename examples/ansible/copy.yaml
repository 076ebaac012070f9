- name: Make a private folder for the archives
  ansible.builtin.tempfile:
    state: directory
  register: archives

- name: Deliver
  block:
    - name: Export each node's folder, with its owners and modes
      ansible.builtin.command:
        argv: ["{{ kpki_program }}", export, "{{ item }}", --dir, "{{ kpki_store }}", --out, "{{ archives.path }}/{{ item }}.tar"]
      loop: "{{ step.nodes }}"
      changed_when: false

    - name: Unpack it on the node
      ansible.builtin.unarchive:
        src: "{{ archives.path }}/{{ item }}.tar"
        dest: /
      loop: "{{ step.nodes }}"
      delegate_to: "{{ item }}"
      become: "{{ kpki_become }}"
  always:
    - name: Delete the archives
      ansible.builtin.file:
        path: "{{ archives.path }}"
        state: absent

- name: Verify on the node, before anything restarts
  ansible.builtin.command:
    argv: ["{{ kpki_program }}", verify, "{{ kpki_install_dir }}"]
  loop: "{{ step.nodes }}"
  delegate_to: "{{ item }}"
  become: "{{ kpki_become }}"
  changed_when: false
