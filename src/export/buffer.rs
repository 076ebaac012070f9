//! The bytes of an export, which contain keys.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use super::files::File;

/// Wiped when dropped, since it holds keys.
pub type Output = Zeroizing<Vec<u8>>;

/// Sized once, so that growing leaves no copy of a key in freed memory.
pub fn buffer_for(files: &[File]) -> Output {
    let sizes = files.iter().map(|file| 4 * file.bytes.len() + 4096);
    Zeroizing::new(Vec::with_capacity(sizes.sum()))
}

/// Appends `head`, then `bytes` in base64, then `tail`.
pub fn push_base64(text: &mut Vec<u8>, head: &str, bytes: &[u8], tail: &str) {
    for part in [head, &Zeroizing::new(STANDARD.encode(bytes)), tail] {
        text.extend_from_slice(part.as_bytes());
    }
}
