# An included file for each node, since a plain loop would go on after a failure.
- name: "{{ step.text }}"
  ansible.builtin.include_tasks: restart-one.yaml
  loop: "{{ step.nodes }}"
  loop_control:
    loop_var: node
