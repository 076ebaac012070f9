//! The options of `probe --kubeconfig`.

use std::path::Path;
use std::time::Duration;

use crate::address::San;
use crate::probe::{Clock, Trust};

pub struct Request<'a> {
    pub kubeconfig: &'a Path,
    pub context: Option<&'a str>,
    pub allows_exec: bool,
    /// This and `server_name` take the place of the kubeconfig's.
    pub trust: Option<Trust>,
    pub server_name: Option<San>,
    pub timeout: Duration,
    pub clock: Clock,
}
