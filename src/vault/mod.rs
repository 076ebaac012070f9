//! A client of the transit engine of Vault and OpenBao.

mod client;
mod environment;
mod path;
mod reply;
mod transit;

pub use client::Client;
pub use path::{KeyVersion, Segment, TransitPath};
pub use transit::TransitKey;

/// Reads the bytes as each of Vault's answers, and as its address.
#[cfg(any(fuzzing, test))]
pub fn fuzz(bytes: &[u8]) {
    use environment::Address;
    use reply::{Batch, Errors, Key, Mount, Signed, Success};
    use serde_json::from_slice;

    let _ = from_slice(bytes).map(|errors: Errors| errors.sentence());
    let _ = from_slice(bytes).map(|it: Success<Mount>| it.data.path.parse::<TransitPath>());
    let _ = from_slice(bytes).map(|it: Success<Key>| it.data.public_key(it.data.latest_version));
    if let Ok(Success::<Batch> { data }) = from_slice(bytes) {
        data.batch_results
            .iter()
            .map(Signed::signature)
            .for_each(drop);
    }
    if let Some(address) = Address::parse(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Address::parse(&address.to_string()), Some(address));
    }
}
