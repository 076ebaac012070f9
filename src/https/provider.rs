//! The cryptography of every TLS connection.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and no CA key crosses these connections"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
