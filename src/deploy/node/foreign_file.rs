//! Another tool's file on a node, in which kpki changes a setting.

use itertools::Itertools;

use super::TIMEOUT;
use crate::paths::NodePath;
use crate::ssh::{Failure, Session};

pub struct ForeignFile {
    pub path: NodePath,
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl ForeignFile {
    /// `None` if there is no such file, or it is too large for a configuration.
    pub fn read(session: &mut Session, path: NodePath) -> Result<Option<Self>, Failure> {
        const MAX_BYTES: usize = 1 << 20;
        let script =
            format!("[ -f {path} ] || exit 0; stat -L -c %a {path}; head -c {MAX_BYTES} {path}");
        let output = session.run(&script, TIMEOUT)?;
        let parts = output.splitn(2, |byte| *byte == b'\n').next_tuple();
        Ok(parts
            .filter(|(_, bytes): &(_, &[u8])| bytes.len() < MAX_BYTES)
            .and_then(|(mode, bytes)| {
                let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
                Some(Self {
                    path,
                    bytes: bytes.to_vec(),
                    mode,
                })
            }))
    }
}
