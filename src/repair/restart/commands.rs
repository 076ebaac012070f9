//! A restart as commands that an operator can paste.

use super::plan::Restart;
use super::reads::Need;
use crate::invocation::shell_word;
use crate::scan::Supervisor;
use crate::supervisor::STATIC_UID_DIGITS;

impl Restart<'_> {
    /// For a unit that reloads, they are needed only if it is down. There are none for what the kubelet does by itself,
    /// or if nothing shows what starts the program.
    pub fn commands(&self) -> Vec<String> {
        match (&self.daemon.supervisor, self.need) {
            (None, _) | (Some(Supervisor::StaticPod { .. }), Need::Reload | Need::Recreate) => {
                Vec::new()
            }
            (Some(Supervisor::Unit(name)), need) => {
                let reload = (need == Need::RestartWithNewUnit)
                    .then(|| "systemctl daemon-reload".to_owned());
                reload
                    .into_iter()
                    .chain([format!("systemctl restart {}", shell_word(name))])
                    .collect()
            }
            (Some(Supervisor::StaticPod { container, probe }), _) => {
                let mount = shell_word(&format!(
                    "/[0-9a-f]{{{STATIC_UID_DIGITS}}}/containers/{container}/"
                ))
                .to_string();
                let stop = format!(
                    "for p in $(grep -lsE {mount} /proc/[0-9]*/mountinfo | cut -d/ -f3); do kill $p; timeout 30 tail --pid=$p -f /dev/null || kill -9 $p; done"
                );
                let wait = |url: &String| {
                    format!(
                        "timeout 360 sh -c 'until curl -fgks -o /dev/null \"$0\"; do sleep 1; done' {}",
                        shell_word(url)
                    )
                };
                [stop].into_iter().chain(probe.iter().map(wait)).collect()
            }
        }
    }
}
