//! A server that a test started, with its log.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::seal::logs;
use super::wait::wait_for;

pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    /// Where this run's lines begin: a restart appends to the same file.
    log_start: u64,
}

impl Process {
    pub fn start(name: &str, command: &mut Command) -> Self {
        let log = logs().join(format!("{name}.log"));
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let log_start = file.metadata().unwrap().len();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Self {
            name: name.to_owned(),
            child,
            log,
            log_start,
        }
    }

    /// All that it has printed since it started.
    pub fn log(&self) -> String {
        let (mut file, mut bytes) = (File::open(&self.log).unwrap(), Vec::new());
        file.seek(SeekFrom::Start(self.log_start)).unwrap();
        file.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Leaves what it has printed so far out of [`Self::log`].
    pub fn forget_log(&mut self) {
        self.log_start = self.log.metadata().unwrap().len();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until `check` passes, and fails at once if the process exits first.
    pub fn wait_until(&mut self, mut check: impl FnMut() -> Result<String, String>) {
        wait_for(&format!("{} to be ready", self.name), || {
            assert!(!self.has_exited(), "{} exited", self.name);
            check()
        });
    }

    /// Asks it to end, as a service manager would, and waits until it has.
    pub fn stop(mut self) {
        if !self.has_exited() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        }
        wait_for(&format!("{} to stop", self.name), || {
            self.has_exited()
                .then_some(())
                .ok_or_else(|| "still running".to_owned())
        });
    }

    /// Ends it at once, as a power cut would.
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
