//! kpki's files in the hands of the real programs that read them. Run with `scripts/test`.

#[path = "../support/forge.rs"]
pub mod forge;
#[path = "../support/pages.rs"]
pub mod pages;
#[path = "../support/programs.rs"]
pub mod programs;
#[path = "../support/raised.rs"]
pub mod raised;
#[path = "../support/sandbox.rs"]
pub mod sandbox;
#[path = "../support/softhsm.rs"]
pub mod softhsm;
#[path = "../support/vault.rs"]
pub mod vault_server;

mod ansible;
mod audit_page;
mod browser;
mod clock;
mod delivery;
#[cfg(target_os = "linux")]
mod faults;
mod key_custody;
mod kubeadm;
mod logs;
mod openssl;
#[cfg(target_os = "linux")]
mod ownership;
mod pkilint;
mod settings;
mod token;
mod vault;

use sandbox::Sandbox;

impl Sandbox {
    /// To the usual inventory, which has `w1` and `w2`.
    fn add_workers(&self, count: usize) {
        let line = |n| format!("  - {{name: w{n}, roles: [worker], ips: ['2001:db8::{n:x}']}}\n");
        let workers = String::from_iter((3..count + 3).map(line));
        self.edit("nodes.yaml", "users:", &format!("{workers}users:"));
    }

    /// Runs a program here, and gives what it printed or else why it failed. The line is split as a shell would.
    fn try_program(&self, line: &str) -> Result<String, String> {
        let words = shlex::split(line).unwrap();
        programs::try_stdout(
            programs::command(&words[0])
                .args(&words[1..])
                .current_dir(self.path(""))
                .env("SOFTHSM2_CONF", self.path("softhsm2.conf")),
        )
    }

    #[track_caller]
    fn program(&self, line: &str) -> String {
        self.try_program(line)
            .unwrap_or_else(|failure| panic!("{line}: {failure}"))
    }
}
