//! The example inventory that `init` writes.

/// The commented inventory that `init` writes.
pub const STARTER: &str = include_str!("starter.yaml");

/// Whether a file is as `init` wrote it, in this release or in one that had no workloads.
pub fn is_starter(bytes: &[u8]) -> bool {
    let (earlier, _) = STARTER.split_once("\n# workloads:").unwrap_or_default();
    bytes == STARTER.as_bytes() || bytes == earlier.as_bytes()
}
