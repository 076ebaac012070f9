//! Kubeconfig files.

pub mod edit;
mod embedded;
mod indent;
mod read;
mod separator;
mod stray;

pub use embedded::{ClientKey, Embedded, UserEntry};
pub use read::{Cluster, Fault, FaultKind, Kubeconfig, Source, User, is_kubeconfig};

/// Most of a kubeconfig is base64. The library has vector code for these two architectures.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static BASE64: std::sync::LazyLock<base64::engine::Simd> = std::sync::LazyLock::new(|| {
    base64::engine::Simd::standard(base64::engine::general_purpose::PAD)
});
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
use base64::engine::general_purpose::STANDARD as BASE64;
