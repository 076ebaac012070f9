//! PEM in the cluster's objects.

use crate::x509::{Certificate, Container, Material};

/// Only the blocks that a Go program finds.
pub fn as_go_reads(bytes: &[u8]) -> Material {
    let mut material = Material::read(bytes);
    let is_pem = material.container == Container::Pem;
    material
        .blocks
        .retain(|block| is_pem && block.hidden.is_none());
    material
}

pub fn certificates(bytes: &[u8]) -> Vec<Certificate> {
    as_go_reads(bytes).certificates()
}
