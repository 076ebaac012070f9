- name: Do this yourself
  ansible.builtin.debug:
    msg: "{{ step.text }}"

- name: Wait until it is done
  ansible.builtin.pause:
    prompt: Press Enter to go on
  when: kpki_pause_for_manual_steps | bool
